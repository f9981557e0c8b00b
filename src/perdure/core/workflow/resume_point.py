"""Where a closed run went wrong, read from its history."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent

from perdure.core.workflow import slices
from perdure.core.workflow.events import attributes_of, cause_of, name_of
from perdure.core.workflow.slices import Sliced

_ACTIVITY = "activity_task_scheduled"
_CHILD = "start_child_workflow_execution_initiated"
_OPERATION = "nexus_operation_scheduled"
_SIGNAL = "signal_external_workflow_execution_initiated"
_CANCELS = (
    "activity_task_cancel_requested",
    "nexus_operation_cancel_requested",
    "request_cancel_external_workflow_execution_initiated",
)
_TASK = "workflow_task_completed"
_BAD_ENDS = ("_failed", "_timed_out", "_canceled", "_terminated")

Events = Sequence[HistoryEvent]


class Point(NamedTuple):
    shared: Events  # the new run begins with these
    later: Events
    blamed: HistoryEvent
    undone_from: int  # failures before this event were handled, and stand
    begun_since: list[str]  # the names of steps that the failure may have led to


def find(history: Iterable[HistoryEvent]) -> Sliced[Point]:
    events: list[HistoryEvent] = []
    bad_ends: list[HistoryEvent] = []
    unanswered: list[HistoryEvent] = []  # bad ends after which it began nothing, as in a gather
    for event in history:
        events.append(event)
        if has_ended_badly(event):
            bad_ends.append(event)
            unanswered.append(event)
        elif _is_beginning(event):
            unanswered.clear()
        yield slices.effort_of(event)
    blamed = yield from _blamed(events, bad_ends)
    has_failed = name_of(events[-1]) == "workflow_execution_failed"
    first = min([blamed, *unanswered[:has_failed]], key=lambda event: event.event_id)
    end = first.event_id - 1 if _is_local(first) else _end_of_task_before(events, first.event_id)
    last_task = _last(events, _TASK)
    is_closed_by_task = last_task is not None and is_command(events[-1])
    # What the closing task asked for never began.
    begun_until = last_task.event_id if last_task and is_closed_by_task else len(events)
    # A failure of its own making may follow from a step's, and from undoing what came before.
    is_own = has_failed and bad_ends and not has_ended_badly(blamed)
    begun = []
    for event in events[min(end, bad_ends[-1].event_id) if is_own else end :]:
        if (
            (name_of(event) in (_ACTIVITY, _CHILD, _OPERATION) and event.event_id < begun_until)
            or name_of(event) == _SIGNAL
            or (_is_local(event) and event is not blamed and not has_ended_badly(event))
        ):
            begun.append(_step_name(event))
        yield 1
    undone_from = end + 1
    if not begun:
        end = _before_scheduling(events, bad_ends, end)
    return Point(events[:end], events[end:], blamed, undone_from, begun)


def is_command(event: HistoryEvent) -> bool:
    is_of_update = name_of(event).endswith(("update_accepted", "update_completed"))
    return is_of_update or bool(getattr(attributes_of(event), f"{_TASK}_event_id", 0))


def has_ended_badly(event: HistoryEvent) -> bool:
    name = name_of(event)
    if _is_local(event):
        return event.marker_recorded_event_attributes.HasField("failure")
    is_of_step = name.startswith(("activity_", "child_", "start_child_", "nexus_"))
    return is_of_step and name.endswith(_BAD_ENDS) and "_cancel_request_" not in name


def _is_local(event: HistoryEvent) -> bool:
    """Each SDK has its own name for a local activity's marker."""
    return "local" in event.marker_recorded_event_attributes.marker_name.lower()


def _step_name(event: HistoryEvent) -> str:
    name, about = name_of(event), attributes_of(event)
    if name == _SIGNAL:
        return f"the signal {about.signal_name}"
    if name == _OPERATION:
        return str(about.operation)
    if _is_local(event):
        return "a local activity"
    return str((about.activity_type if name == _ACTIVITY else about.workflow_type).name)


def _last(events: Events, name: str) -> HistoryEvent | None:
    return next((event for event in reversed(events) if name_of(event) == name), None)


def _end_of_task_before(events: Events, id: int) -> int:
    """How many events there are, up to the last command of that task."""
    task = _last(events[: id - 1], _TASK)
    end = task.event_id if task else 1
    while is_command(events[end]):
        end += 1
    return end


def _before_scheduling(events: Events, bad_ends: Events, end: int) -> int:
    """A task that only scheduled failed activities is redone, so a fix to their calls applies."""
    task = _last(events[:end], _TASK)
    if task is None:
        return end
    failed = {cause_of(event) for event in bad_ends if event.event_id > end}
    commands = events[task.event_id : end]
    calls = (one for one in commands if name_of(one) in (_ACTIVITY, _OPERATION))
    if commands and sum(one.event_id in failed for one in calls) == len(commands):
        return _end_of_task_before(events, task.event_id)
    return end


def _blamed(events: Events, bad_ends: Events) -> Sliced[HistoryEvent]:
    close = events[-1]
    if name_of(close) == "workflow_execution_canceled":
        return _last(events, "workflow_execution_cancel_requested") or _last_decision(events)
    if name_of(close) != "workflow_execution_failed":
        return close
    links = list(_chain(attributes_of(close).failure))
    for link, end in itertools.product(links, reversed(bad_ends)):
        if _tells_of(link, end, events):
            return end
        yield 1
    is_timeout = any(link.application_failure_info.type == "TimeoutError" for link in links)
    return (_last(events, "timer_fired") if is_timeout else None) or _last_decision(events)


def _last_decision(events: Events) -> HistoryEvent:
    """Only as much of the last task is undone as lets the code decide again."""
    task = events[attributes_of(events[-1]).workflow_task_completed_event_id - 1 :]
    if local := next((event for event in reversed(task) if _is_local(event)), None):
        return local
    decision = task[0]
    # A TaskGroup or a map first stops its other steps, and raises only once they have ended.
    for event in reversed(events[: decision.event_id - 1]):
        if _is_beginning(event):
            break
        if name_of(event) in _CANCELS:
            decision = events[attributes_of(event).workflow_task_completed_event_id - 1]
    return decision


def _is_beginning(event: HistoryEvent) -> bool:
    begins = _ACTIVITY, _CHILD, _OPERATION, _SIGNAL, "timer_started"
    return name_of(event) in begins or _is_local(event)


def _chain(failure: Failure) -> Iterator[Failure]:
    yield failure
    if failure.HasField("cause"):
        yield from _chain(failure.cause)


def _tells_of(link: Failure, end: HistoryEvent, events: Events) -> bool:
    if _is_local(end):
        own: Failure = attributes_of(end).failure
        return own.message == link.message or own == link.cause
    began = attributes_of(events[cause_of(end) - 1])
    if name_of(end).startswith("activity_"):
        step = link.activity_failure_info
        return (step.activity_id, step.activity_type) == (began.activity_id, began.activity_type)
    if name_of(end).startswith("nexus_"):
        return link.nexus_operation_execution_failure_info.scheduled_event_id == cause_of(end)
    child = link.child_workflow_execution_failure_info.workflow_execution
    return bool(child.workflow_id == began.workflow_id)
