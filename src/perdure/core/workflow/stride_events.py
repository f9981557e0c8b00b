"""The events that a stride stands for. They are built only when they are read."""

from temporalio.api.common.v1 import Payloads
from temporalio.api.history.v1 import History

from perdure.core.time import Instant
from perdure.core.workflow import events, task_fields
from perdure.core.workflow.state import Stride, Workflow


def build(workflow: Workflow, first_id: int, stride: Stride) -> History:
    history = History()
    activity, task, worker = first_id - 1, first_id + 2, stride.worker

    def write(offset: int, at: Instant, name: str, **fields: object) -> None:
        events.add(history, first_id + offset, at, name, fields)

    about = {"scheduled_event_id": activity, "identity": worker}
    write(
        0, stride.started_at, "activity_task_started", **about, request_id=stride.run_id, attempt=1
    )
    result = Payloads.FromString(stride.result) if stride.result else None
    woken_at = stride.woken_at
    write(1, woken_at, "activity_task_completed", **about, started_event_id=first_id, result=result)
    fields = task_fields.scheduled(workflow, stride.sticky, workflow.task_timeout, 1)
    write(2, woken_at, "workflow_task_scheduled", **fields)
    fields = task_fields.started(
        workflow, task, worker, stride.pickup, stride.history_bytes, stride.reasons_to_continue
    )
    write(3, woken_at, "workflow_task_started", **fields)
    fields = {"scheduled_event_id": task, "started_event_id": task + 1, "identity": worker}
    write(4, stride.answered_at, "workflow_task_completed", **fields)
    fields = {"activity_id": stride.next_id, "workflow_task_completed_event_id": task + 2}
    write(5, stride.answered_at, "activity_task_scheduled", **fields)
    scheduled = history.events[-1].activity_task_scheduled_event_attributes
    scheduled.MergeFromString(stride.scheduled)
    if stride.input:
        scheduled.input.MergeFromString(stride.input)
    return history
