"""The fields of the events that begin a workflow task."""

from collections.abc import Sequence
from typing import Any

from temporalio.api.enums.v1 import TaskQueueKind

from perdure.core.time import Span, time_fields
from perdure.core.workflow.state import Workflow

NORMAL = TaskQueueKind.TASK_QUEUE_KIND_NORMAL
_STICKY = TaskQueueKind.TASK_QUEUE_KIND_STICKY


def scheduled(workflow: Workflow, sticky: str, timeout: Span, attempt: int) -> dict[str, Any]:
    queue = {"name": workflow.queue, "kind": NORMAL}
    if sticky:
        queue = {"name": sticky, "kind": _STICKY, "normal_name": workflow.queue}
    return {"task_queue": queue, "start_to_close_timeout": time_fields(timeout), "attempt": attempt}


def started(
    workflow: Workflow,
    scheduled_id: int,
    identity: str,
    pickup: int,
    history_bytes: int,
    reasons_to_continue: Sequence[int],
) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "scheduled_event_id": scheduled_id,
        "identity": identity,
        "request_id": f"{workflow.run_id[:24]}{pickup:012x}",
        "history_size_bytes": history_bytes,
    }
    if reasons_to_continue:
        fields["suggest_continue_as_new"] = True
        fields["suggest_continue_as_new_reasons"] = reasons_to_continue
    return fields
