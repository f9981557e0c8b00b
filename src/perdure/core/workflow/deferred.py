"""Commands whose events are in the history, and whose steps are yet to be begun or cancelled.

A wide task's commands are checked and recorded in one commit, and carried out in slices after it.
So are the steps that a reset finds pending. The run gets no task until that is done.
"""

import functools

from google.protobuf.duration_pb2 import Duration
from msgspec.structs import replace
from temporalio.api.history.v1 import ActivityTaskScheduledEventAttributes, HistoryEvent

from perdure.core.activity.state import Activity, ActivityInput
from perdure.core.options import Options, Priority, read_options
from perdure.core.time import MILLISECOND
from perdure.core.workflow import events, history, operations, queries, slices, steps
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Child, Timer

MOST_AT_ONCE = slices.EFFORT_OF_A_SLICE // slices.EFFORT_OF_A_ROW


def carry_out(run: Run) -> None:
    """One slice of them."""
    state, records = run.state, run.records
    due = dict(state.deferred[:MOST_AT_ONCE])
    found = list(slices.one_slice(history.chosen(records, state, due), slices.EFFORT_OF_A_ROW - 1))
    records.preload(Activity, filter(None, due.values()))
    if state.children:
        records.preload(Child, [Child.key_for(state.key, id) for id in due])
    for event in found:
        name = events.name_of(event)
        if name.endswith("external_workflow_execution_initiated"):
            reach_out(run, event)
        elif name == "nexus_operation_cancel_requested":
            operations.cancel(run, event)
        elif state.closed_at:
            continue
        elif name == "nexus_operation_scheduled":
            operations.schedule(run, event, has_started=bool(due[event.event_id]))
        elif name == "activity_task_scheduled":
            _schedule(run, event)
        elif name == "activity_task_cancel_requested":
            cancel_activity(run, event, due[event.event_id], state.deferred_by)
        elif name == "timer_started":
            start_timer(run, event)
        elif child := records.get(Child, Child.key_for(state.key, event.event_id)):
            run.cause(event.event_id, child=child, adopts=True)
        else:
            start_child(run, event)
    state.deferred = state.deferred[len(found) :]
    if state.owes_task:
        run.schedule_task()
    queries.release(run)


def _schedule(run: Run, event: HistoryEvent) -> None:
    about = event.activity_task_scheduled_event_attributes
    id, input = (
        about.activity_id,
        ActivityInput(about.input.SerializeToString(), about.header.SerializeToString()),
    )
    for name in ("activity_id", "input", "header", "workflow_task_completed_event_id"):
        about.ClearField(name)
    options = _options(about.SerializeToString(), run.state.priority)
    shape = steps.Shape(about.activity_type.name, "", options, b"", b"")
    steps.schedule(run, event.event_id, id, shape, input)


@functools.lru_cache(maxsize=64)
def _options(scheduled: bytes, inherited: Priority) -> Options:
    options = read_options(ActivityTaskScheduledEventAttributes.FromString(scheduled), Duration())
    return replace(options, priority=options.priority.over(inherited))


def cancel_activity(run: Run, event: HistoryEvent, key: int, identity: str) -> None:
    """`key` is 0 if the same task scheduled the activity."""
    records, about = run.records, event.activity_task_cancel_requested_event_attributes
    if key:
        activity = records.get(Activity, key)
    else:
        found = records.activities_of(
            run.state.key, only_open=True, event_id=about.scheduled_event_id
        )
        activity = found[0] if found else None
    if activity is not None and not activity.closed_at:
        steps.cancel(run, activity, event.event_id, identity)


def start_timer(run: Run, event: HistoryEvent) -> None:
    about = event.timer_started_event_attributes
    span = max(about.start_to_fire_timeout.ToMicroseconds(), MILLISECOND)
    key = Timer.key_for(run.state.key, about.timer_id)
    run.records.put(Timer(key, event.event_id, event.event_time.ToMicroseconds() + span))


def start_child(run: Run, event: HistoryEvent) -> None:
    run.records.put(child_of(run, event))
    run.cause(event.event_id)


def child_of(run: Run, initiated: HistoryEvent) -> Child:
    about = initiated.start_child_workflow_execution_initiated_event_attributes
    key = Child.key_for(run.state.key, initiated.event_id)
    return Child(key, about.workflow_id, about.workflow_type.name, about.parent_close_policy)


def reach_out(run: Run, event: HistoryEvent) -> None:
    run.cause(event.event_id, event=event.SerializeToString())
