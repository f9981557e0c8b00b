"""The events that a stride stands for. They are built only when they are read."""

from temporalio.api.common.v1 import Payloads
from temporalio.api.history.v1 import History, HistoryEvent

from perdure.core.time import Instant
from perdure.core.workflow import events, task_fields
from perdure.core.workflow.state import Stride, Workflow


def build(workflow: Workflow, first_id: int, stride: Stride) -> History:
    history, activity, task, worker = History(), first_id - 1, first_id + 2, stride.worker

    def write(name: str, at: Instant, **fields: object) -> HistoryEvent:
        return events.add(history, first_id + len(history.events), at, name, fields)

    about, woken_at = {"scheduled_event_id": activity, "identity": worker}, stride.woken_at
    write("activity_task_started", stride.started_at, **about, request_id=stride.run_id, attempt=1)
    result = Payloads.FromString(stride.result) if stride.result else None
    write("activity_task_completed", woken_at, **about, started_event_id=first_id, result=result)
    fields = task_fields.scheduled(workflow, stride.sticky, workflow.task_timeout, 1)
    write("workflow_task_scheduled", woken_at, **fields)
    fields = task_fields.started(
        workflow, task, worker, stride.pickup, stride.history_bytes, stride.reasons_to_continue
    )
    write("workflow_task_started", woken_at, **fields)
    fields = {"scheduled_event_id": task, "started_event_id": task + 1, "identity": worker}
    write("workflow_task_completed", stride.answered_at, **fields)
    fields = {"activity_id": stride.next_id, "workflow_task_completed_event_id": task + 2}
    last = write("activity_task_scheduled", stride.answered_at, **fields)
    scheduled = last.activity_task_scheduled_event_attributes
    scheduled.MergeFromString(stride.scheduled)
    if stride.input:
        scheduled.input.MergeFromString(stride.input)
    return history
