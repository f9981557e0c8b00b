"""An operation's lifecycle. Each rule gives its next record, and keeps its deliveries in step.

scheduled ── the handler answers ──────────────────────────────> closed
    └─────── it starts work ──> started ── a callback comes ───> closed
"""

import hmac
from typing import Any

from msgspec.structs import replace
from temporalio.api.common.v1 import Link
from temporalio.api.failure.v1 import Failure
from temporalio.api.nexus import v1 as nexus

from perdure.core import failures, ids, limits, links
from perdure.core.errors import WrongState
from perdure.core.nexus import addresses, deliveries, errors
from perdure.core.nexus.state import (
    STATUS_NAMES,
    Cancellation,
    Delivery,
    Endpoint,
    Operation,
    Outcome,
    Purpose,
    Stage,
    Status,
    Timeouts,
)
from perdure.core.records import Records
from perdure.core.time import Instant, Span, read_span

TOKEN_BYTES = 4096


def read_call(asked: Any, most: Span = 0) -> Timeouts:
    """Checks a command or a request, and gives its timeouts, cut to `most` if that is set."""
    for name in ("endpoint", "service", "operation"):
        limits.check_name(name, getattr(asked, name))
    limits.check_size("the operation's input", asked.input.ByteSize())
    overall, waiting, running = (
        read_span(getattr(asked, f"{name}_timeout"), f"{name.replace('_', '-')} timeout")
        for name in Timeouts.__struct_fields__
    )
    overall = min(overall or most, most or overall)
    return Timeouts(overall, min(waiting, overall or waiting), min(running, overall or running))


def begin(
    records: Records,
    endpoint: Endpoint,
    asked: Any,
    caller: Link,
    namespace: str,
    id: str,
    run_id: str,
    generation: int,
    request_id: str = "",
    **more: Any,
) -> Operation:
    """`asked` is a checked request, or the event that scheduled it."""
    key, now = ids.key_of(run_id), records.now
    secret = hmac.new(endpoint.secret, run_id.encode(), "sha256").hexdigest()[:32]
    request = nexus.Request(header=addresses.checked_headers(asked.nexus_header))
    start = request.start_operation
    # Handlers take a repeated request id for a retry, so it must be this operation's alone.
    start.service, start.operation, start.request_id = asked.service, asked.operation, run_id
    start.callback = addresses.INTERNAL
    start.callback_header[addresses.TOKEN_HEADER] = f"{run_id}.{secret}"
    start.links.append(links.to_nexus(caller))
    if asked.HasField("input"):
        start.payload.CopyFrom(asked.input)
    target = endpoint.key[2], endpoint.id
    delivery = deliveries.make(
        records, namespace, Purpose.START, key, request.SerializeToString(), endpoint=target
    )
    records.put(deliveries.scheduled(records, delivery))
    names = request_id or run_id, asked.endpoint, asked.service, asked.operation
    about = *names, read_call(asked), secret, delivery.key, now, now
    return Operation(key, namespace, id, run_id, generation, *about, **more)


def start_of(records: Records, operation: Operation) -> Delivery:
    if (delivery := records.get(Delivery, operation.start)) is None:
        raise LookupError(f"the request of operation {operation.id!r} is missing")
    return delivery


def cancel_of(records: Records, operation: Operation) -> Delivery | None:
    key = operation.cancellation.delivery if operation.cancellation else 0
    return records.get(Delivery, key) if key else None


def answered(
    records: Records, operation: Operation, reply: nexus.StartOperationResponse
) -> Operation:
    """By its handler."""
    if reply.HasField("async_success"):
        told = reply.async_success
        return started(records, operation, told.operation_token, links.from_nexus(told.links))
    if reply.HasField("sync_success"):
        result, linked = reply.sync_success.payload, links.from_nexus(reply.sync_success.links)
        outcome = Outcome(Status.COMPLETED, result.SerializeToString())
        return finished(records, replace(operation, links=operation.links + linked), outcome)
    status = Status.CANCELED if reply.failure.HasField("canceled_failure_info") else Status.FAILED
    return finished(records, operation, Outcome(status, reply.failure.SerializeToString()))


def started(
    records: Records, operation: Operation, token: str, linked: tuple[bytes, ...], at: Instant = 0
) -> Operation:
    _end_start(records, operation)
    after = operation.next(
        records.now,
        started_at=min(at or records.now, records.now),
        token=token,
        links=operation.links + linked,
    )
    return _send_cancellation(records, after) if after.cancellation else after


def finished(records: Records, operation: Operation, outcome: Outcome) -> Operation:
    if outcome.status is not Status.COMPLETED:
        failure = Failure.FromString(outcome.value)
        is_canceled = outcome.status is Status.CANCELED
        return close(
            records,
            operation,
            outcome.status,
            errors.as_canceled(failure) if is_canceled else failure,
        )
    if len(outcome.value) > limits.PAYLOAD_BYTES:
        return close(records, operation, Status.FAILED, errors.too_large("the operation's result"))
    return _close(records, operation, Status.COMPLETED, outcome.value)


def timed_out(records: Records, operation: Operation) -> Operation:
    kind = failures.START_TO_CLOSE if operation.started_at else failures.SCHEDULE_TO_START
    if operation.deadline() <= operation.stage_deadline():
        kind = failures.SCHEDULE_TO_CLOSE
    failure = failures.timeout(kind, "operation timed out")
    # A standalone one's caller can read the last failure in its description.
    if operation.owner and (last_failure := start_of(records, operation).last_failure):
        failure.cause.MergeFromString(last_failure)
    return close(records, operation, Status.TIMED_OUT, failure)


def cancel(records: Records, operation: Operation, asked: Cancellation) -> Operation:
    """A handler is told once it has started the work, since only then is there a name for it."""
    if earlier := cancel_of(records, operation):
        records.remove(earlier)
    after = operation.next(records.now, cancellation=asked)
    return _send_cancellation(records, after) if after.started_at else after


def _send_cancellation(records: Records, operation: Operation) -> Operation:
    assert operation.cancellation is not None
    start = start_of(records, operation)
    request = nexus.Request(header=nexus.Request.FromString(start.request).header)
    asked = request.cancel_operation
    asked.service, asked.operation = operation.service, operation.type
    asked.operation_token = asked.operation_id = operation.token
    about = operation.namespace, Purpose.CANCEL, operation.key, request.SerializeToString()
    delivery = deliveries.make(records, *about, endpoint=start.endpoint)
    records.put(deliveries.scheduled(records, delivery))
    return replace(operation, cancellation=replace(operation.cancellation, delivery=delivery.key))


def check_open(operation: Operation, action: str) -> None:
    if operation.closed_at:
        status = STATUS_NAMES[operation.status]
        raise WrongState(f"cannot {action} operation {operation.id!r}: its status is {status}")


def close(records: Records, operation: Operation, status: Status, failure: Failure) -> Operation:
    return _close(records, operation, status, failures.condensed(failure).SerializeToString())


def _close(records: Records, operation: Operation, status: Status, outcome: bytes) -> Operation:
    _end_start(records, operation)
    canceling = cancel_of(records, operation)
    # If only the caller has given up, the work goes on, and its handler must still be told.
    is_work_over = status not in (Status.TERMINATED, Status.TIMED_OUT)
    if canceling is not None and not canceling.is_over() and is_work_over:
        records.put(deliveries.over(canceling, Stage.SUCCEEDED))
    now = max(records.now, operation.updated_at)
    return operation.next(now, status=status, outcome=outcome, closed_at=now)


def _end_start(records: Records, operation: Operation) -> None:
    start = start_of(records, operation)
    request = nexus.Request.FromString(start.request)
    if operation.owner:  # the history has it
        request.start_operation.ClearField("payload")
    ended = start if start.is_over() else deliveries.over(start, Stage.SUCCEEDED)
    records.put(replace(ended, request=request.SerializeToString()))


def abandon(records: Records, operation: Operation) -> Operation:
    """Its workflow has closed. Work that has started goes on, and none is started for it now."""
    if (start := start_of(records, operation)).stage is Stage.SCHEDULED:
        records.put(deliveries.on_standby(start))
    return operation.next(records.now, abandoned_at=records.now)


def take_up(records: Records, operation: Operation) -> Operation:
    if (start := start_of(records, operation)).stage is Stage.STANDBY:
        records.put(deliveries.scheduled(records, start))
    return operation.next(records.now, abandoned_at=0)


def delete(records: Records, operation: Operation) -> None:
    for delivery in (records.get(Delivery, operation.start), cancel_of(records, operation)):
        if delivery is not None:
            records.remove(delivery)
    if operation.owner:
        records.remove(operation)
    else:
        records.remove_run(operation)
