"""A run's history without the items of its large maps, which no browser could draw."""

from temporalio.api.history.v1 import History

from perdure.core import headers, ids
from perdure.core.errors import InvalidArgument, NotFound
from perdure.core.workflow import compact, events, history
from perdure.core.workflow.compact import (
    ActivityCompleted,
    ActivityScheduled,
    ActivityStarted,
    Event,
    TaskCompleted,
    TaskScheduled,
    TaskStarted,
)
from perdure.core.workflow.state import Workflow
from perdure.engine.batch import Batch
from perdure.engine.operations import Operation
from perdure.protocol import insight

_MOST_SCANNED = 10_000
_PAGE_BYTES = 2 * 1024 * 1024
_ITEM = headers.MAP_ITEM.encode()


def get_outline(request: insight.GetOutline) -> Operation:
    if not ids.check_run_id(request.run_id) or request.from_id < 1:
        raise InvalidArgument("an outline needs a run id, and an event to begin at")
    key = ids.key_of(request.run_id)

    def step(batch: Batch) -> insight.Outline:
        run = batch.get(Workflow, key)
        if run is None or (run.namespace, run.run_id) != (request.namespace, request.run_id):
            raise NotFound(f"workflow not found for run ID: {request.run_id}")
        page, open, room = History(), set(request.open), _PAGE_BYTES
        next_id, task = request.from_id, None
        for event in history.scan(batch, run, next_id, run.next_event_id):
            is_enough = room < 0 or next_id - request.from_id > _MOST_SCANNED
            if is_enough and type(event) is TaskScheduled:
                break
            next_id = event.id + 1
            if type(event) in (TaskScheduled, TaskStarted, TaskCompleted):
                task = event if type(event) is TaskCompleted else None
            elif _is_shown(event, open):
                event = history.with_values(batch, run, event, whole=False)
                for shown in filter(None, (task, event)):  # a reset goes back to a task
                    compact.to_proto(shown, page.events.add())
                task, room = None, room - len(event.values())
        has_more = next_id < run.next_event_id
        return insight.Outline(
            page, next_id, sorted(open), has_more, bool(run.closed_at) and not has_more
        )

    return Operation(step, (Workflow, key))


def _is_shown(event: Event, open: set[int]) -> bool:
    if isinstance(event, ActivityScheduled):
        name, cause, is_item = "activity_task_scheduled", 0, _ITEM in event.options
    elif isinstance(event, ActivityStarted | ActivityCompleted):
        name = "activity_task_" + ("started" if type(event) is ActivityStarted else "completed")
        cause, is_item = event.scheduled_id, False
    else:
        proto = compact.to_proto(event)
        name, cause = events.name_of(proto), events.cause_of(proto)
        header = getattr(events.attributes_of(proto), "header", None)
        is_item = (
            bool(header and headers.MAP_ITEM in header.fields)
            and name != "workflow_execution_started"
        )
    if not name.startswith(("activity_", "child_", "start_child_")):
        return not is_item
    if not cause:
        open.update([event.id] * (not is_item))
        return not is_item
    is_shown = cause in open
    if not name.endswith(("_started", "_requested")):
        open.discard(cause)
    return is_shown
