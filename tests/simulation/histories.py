"""What makes a history well formed."""

from collections import Counter

from perdure.core.workflow.events import attributes_of, name_of

_CLOSES = {
    f"workflow_execution_{how}"
    for how in ("completed", "failed", "canceled", "terminated", "timed_out", "continued_as_new")
}
# For a family of events, the field that names the event which began it, and that event.
_CAUSES = {
    "workflow_task": ("scheduled_event_id", "workflow_task_scheduled"),
    "activity_task": ("scheduled_event_id", "activity_task_scheduled"),
    "nexus_operation": ("scheduled_event_id", "nexus_operation_scheduled"),
    "timer": ("started_event_id", "timer_started"),
    "child_workflow": ("initiated_event_id", "start_child_workflow_execution_initiated"),
    "workflow_execution_update": ("accepted_event_id", "workflow_execution_update_accepted"),
}


def named(events, name):
    return [attributes_of(event) for event in events if name_of(event) == name]


def check(events):
    """A whole history, or the beginning of one."""
    names = [name_of(event) for event in events]
    assert [event.event_id for event in events] == list(range(1, len(events) + 1)), names
    assert names[0] == "workflow_execution_started" and names[0] not in names[1:], names
    assert not _CLOSES.intersection(names[:-1]), f"events follow the close: {names}"
    stages = Counter()
    for event, name, previous in zip(events[1:], names[1:], names, strict=False):
        if previous == "workflow_task_started":
            assert name.startswith("workflow_task_"), f"{name} came during a task: {names}"
        family = next((family for family in _CAUSES if name.startswith(family)), None)
        if family and name != _CAUSES[family][1]:
            field, first = _CAUSES[family]
            cause = getattr(attributes_of(event), field)
            assert 0 < cause < event.event_id and names[cause - 1] == first, (name, cause, names)
            assert not stages[cause, "end"], f"{name} follows the end of event {cause}: {names}"
            stage = "start" if name.endswith("_started") else "end"
            stages[cause, stage] += 1
            assert stages[cause, stage] == 1, f"event {cause} started twice: {names}"


def is_closed(events):
    return name_of(events[-1]) in _CLOSES
