"""What the end of a delivery's attempt does to its operation, and to that operation's workflow."""

import hmac
from contextlib import suppress

from msgspec.structs import replace
from temporalio.api.common.v1 import Callback
from temporalio.api.failure.v1 import Failure
from temporalio.api.nexus import v1 as nexus

from perdure.core import failures, ids, links
from perdure.core.activity.state import Activity
from perdure.core.errors import InvalidArgument, NotFound
from perdure.core.nexus import addresses, callbacks, deliveries, errors, operations
from perdure.core.nexus.state import Delivery, Operation, Outcome, Purpose, Release, Stage, Status
from perdure.core.time import SECOND
from perdure.core.workflow import operations as steps
from perdure.core.workflow import outside
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Workflow
from perdure.engine import timers
from perdure.engine.batch import Batch

_TOKEN_HEADER = "nexus-operation-token"


def save(batch: Batch, operation: Operation) -> None:
    """For one that was open."""
    if run := _caller(batch, operation):
        steps.record(run, operation)
        outside.save(run)
        return
    batch.put(operation)
    if operation.closed_at and operation.callbacks:
        told = (
            callbacks.failure(Failure.FromString(operation.outcome))
            if operation.status is not Status.COMPLETED
            else Outcome(Status.COMPLETED, operation.outcome)
        )
        link = links.to_execution("nexus_operation", operation)
        callbacks.release(batch, callbacks.waiting(batch, operation.key), operation, link, told)


def _caller(batch: Batch, operation: Operation) -> Run | None:
    workflow = batch.get(Workflow, operation.owner.key) if operation.owner else None
    return Run(batch, workflow) if workflow and not workflow.closed_at else None


def end_attempt(batch: Batch, delivery: Delivery, answer: nexus.Response | Failure) -> None:
    failure = answer if isinstance(answer, Failure) else None
    after = deliveries.attempted(delivery, failure, batch.now)
    if delivery.purpose is Purpose.CALLBACK:
        _end_callback_attempt(batch, after)
    elif delivery.purpose is Purpose.RELAY:
        batch.put(replace(after, response=b"" if failure else answer.SerializeToString()))
    elif (operation := batch.get(Operation, delivery.subject)) is None:
        batch.remove(delivery)
    elif delivery.purpose is Purpose.CANCEL:
        batch.put(after)
        batch.put(operation.next(batch.now))
        if after.is_over() and not operation.closed_at and (run := _caller(batch, operation)):
            steps.record_cancel_request(run, operation, failure and failures.condensed(failure))
            outside.save(run)
    else:
        is_unwanted = operation.abandoned_at and not after.is_over()
        batch.put(deliveries.on_standby(after) if is_unwanted else after)
        if isinstance(answer, nexus.Response):
            save(batch, operations.answered(batch, operation, answer.start_operation))
        elif after.is_over():
            save(batch, operations.close(batch, operation, Status.FAILED, answer))
        else:
            batch.put(operation.next(batch.now))


def _end_callback_attempt(batch: Batch, callback: Delivery) -> None:
    kinds = Workflow, Activity, Operation
    if callback.is_over() and not any(batch.get(kind, callback.run) for kind in kinds):
        batch.remove(callback)  # its run has been deleted, and with it all who could ask
    else:
        batch.put(callback)
    if callback.stage is Stage.FAILED and callback.queue is not None:
        why = failures.headline(Failure.FromString(callback.last_failure))
        batch.errors.append(f"{callback.queue[1]} has refused a callback for good: {why!r:.300}")


def complete(batch: Batch, callback_token: str, token: str, outcome: Outcome) -> NotFound | None:
    """A callback has come. It can overtake the handler's own word that the work has started."""
    operation = None
    with suppress(InvalidArgument):
        if run_id := ids.check_run_id(callback_token.partition(".")[0]):
            operation = batch.get(Operation, ids.key_of(run_id))
    expected = operation.callback_token().encode() if operation else b""
    if operation is None or not hmac.compare_digest(expected, callback_token.encode()):
        return NotFound("operation not found")
    if operation.closed_at:
        return NotFound("operation not found: it has already ended")
    if not operation.started_at:
        operation = operations.started(batch, operation, token, outcome.links, outcome.started_at)
    save(batch, operations.finished(batch, operation, outcome))
    # The outcome is kept all the same, for a reset of that workflow.
    return NotFound("workflow execution already completed") if operation.abandoned_at else None


@timers.wakes(Delivery)
def _wake_delivery(batch: Batch, delivery: Delivery) -> None:
    if delivery.purpose is Purpose.RELAY:
        batch.remove(delivery)
    elif delivery.stage is Stage.RUNNING:
        seconds = deliveries.ATTEMPT_TIME // SECOND
        late = errors.of_handler("UPSTREAM_TIMEOUT", f"the handler did not answer in {seconds} s")
        end_attempt(batch, delivery, late)
    elif (waiting := deliveries.waiting(batch, delivery)).queue is not None:
        batch.put(waiting)
    elif delivery.outcome is None:
        end_attempt(batch, delivery, errors.of_handler("NOT_FOUND", "endpoint not registered"))
    else:
        header = Callback.FromString(delivery.request).nexus.header
        tokens = header.get(addresses.TOKEN_HEADER, ""), header.get(_TOKEN_HEADER, "")
        refusal = complete(batch, *tokens, delivery.outcome)
        answer = errors.of_handler("NOT_FOUND", str(refusal)) if refusal else nexus.Response()
        end_attempt(batch, delivery, answer)


@timers.wakes(Operation)
def _time_out(batch: Batch, operation: Operation) -> None:
    save(batch, operations.timed_out(batch, operation))


timers.wakes(Release)(callbacks.send_some)
