"""Operations and callbacks as Temporal's messages show them."""

from typing import Any

import msgspec
from temporalio.api.common.v1 import Callback, SearchAttributes
from temporalio.api.failure.v1 import Failure
from temporalio.api.sdk.v1 import UserMetadata

from perdure.core import links
from perdure.core.nexus import deliveries, operations
from perdure.core.nexus.state import Delivery, Operation, Stage
from perdure.core.time import NEVER, duration, timestamp
from perdure.engine import Batch


def _attempts(batch: Batch, delivery: Delivery) -> tuple[str, dict[str, Any]]:
    """The end of the name of its state, and the fields that all kinds have."""
    is_backing_off, state = delivery.is_backing_off(), "SCHEDULED"
    fields: dict[str, Any] = {
        "attempt": delivery.attempts,
        "last_attempt_complete_time": timestamp(delivery.ended_at),
        "last_attempt_failure": Failure.FromString(delivery.last_failure)
        if delivery.last_failure
        else None,
        "next_attempt_schedule_time": timestamp(delivery.due_at) if is_backing_off else None,
    }
    if is_backing_off:
        state = "BACKING_OFF"
    elif delivery.is_over() or delivery.stage is Stage.STANDBY:
        state = delivery.stage.name
    elif reason := deliveries.why_waiting(delivery, batch.get, batch.now):
        state, fields["blocked_reason"] = "BLOCKED", reason
    return state, fields


def callbacks(batch: Batch, first_run: int, run: Any) -> list[tuple[Delivery, dict[str, Any]]]:
    """Each with the fields of its CallbackInfo, as they stand for one run of its execution."""
    found = []
    for one in batch.callbacks_of(first_run) if run.callbacks else ():
        state, fields = _attempts(batch, one)
        if one.run not in (0, run.key):  # it has told of another run's end
            if one.update_id or not (getattr(run, "next_run_id", "") or _was_cut_short(run)):
                continue
            state, fields = "STANDBY", {}
        elif not one.run and run.closed_at and one.created_at > run.closed_at:
            continue
        fields["callback"], fields["request_id"] = Callback.FromString(one.request), one.request_id
        fields["registration_time"] = timestamp(one.created_at)
        found.append((one, fields | {"state": f"CALLBACK_STATE_{state}"}))
    return found


def _was_cut_short(run: Any) -> bool:
    return bool(getattr(run, "reset_run_id", "")) and run.status.name == "TERMINATED"


def _progress(batch: Batch, operation: Operation) -> dict[str, Any]:
    """What a workflow's operations and standalone ones have in common."""
    start = operations.start_of(batch, operation)
    state, fields = _attempts(batch, start)
    fields["attempt"] = max(start.attempts + (state in ("SCHEDULED", "BLOCKED")), 1)
    state = "UNSPECIFIED" if operation.closed_at else "STARTED" if operation.started_at else state
    fields["state"] = f"PENDING_NEXUS_OPERATION_STATE_{state.replace('STANDBY', 'SCHEDULED')}"
    for name in operation.timeouts.__struct_fields__:
        if span := getattr(operation.timeouts, name):
            fields[f"{name}_timeout"] = duration(span)
    if (asked := operation.cancellation) is not None:
        delivery = operations.cancel_of(batch, operation)
        state, about = _attempts(batch, delivery) if delivery else ("UNSPECIFIED", {})
        about["state"] = f"NEXUS_OPERATION_CANCELLATION_STATE_{state}"
        about |= {"reason": asked.reason} if asked.reason else {}
        fields["cancellation_info"] = about | {"requested_time": timestamp(asked.at)}
    return fields | _names(operation) | {"operation_token": operation.token}


def _names(operation: Operation) -> dict[str, Any]:
    return {
        "endpoint": operation.endpoint,
        "service": operation.service,
        "operation": operation.type,
    }


def pending(batch: Batch, operation: Operation) -> dict[str, Any]:
    """The fields of a PendingNexusOperationInfo."""
    return _progress(batch, operation) | {
        "operation_id": operation.token,
        "scheduled_time": timestamp(operation.created_at),
        "scheduled_event_id": operation.generation,
    }


def listed(operation: Operation) -> dict[str, Any]:
    """The fields of a NexusOperationExecutionListInfo."""
    closed_at = operation.closed_at
    return _names(operation) | {
        "operation_id": operation.id,
        "run_id": operation.run_id,
        "status": int(operation.status),
        "schedule_time": timestamp(operation.created_at),
        "close_time": timestamp(closed_at),
        "execution_duration": duration(closed_at - operation.created_at) if closed_at else None,
        "search_attributes": SearchAttributes.FromString(operation.search_attributes),
        "state_transition_count": operation.version,
    }


def info(batch: Batch, operation: Operation) -> dict[str, Any]:
    """The fields of a NexusOperationExecutionInfo."""
    metadata = operation.user_metadata
    return (
        listed(operation)
        | _progress(batch, operation)
        | {
            "expiration_time": timestamp(operation.deadline() % NEVER),
            "execution_duration": duration(
                max((operation.closed_at or batch.now) - operation.created_at, 0)
            ),
            "request_id": operation.request_id,
            "state_size_bytes": len(msgspec.msgpack.encode(operation)),
            "identity": operation.identity,
            "links": links.decode(operation.links),
            "user_metadata": UserMetadata.FromString(metadata) if metadata else None,
        }
    )
