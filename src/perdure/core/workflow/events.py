"""History events by name: "timer_fired" is the type TIMER_FIRED, with its attributes."""

from typing import Any

from google.protobuf.message import Message
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent

from perdure.core.time import Instant, time_fields

_SUFFIX = "_event_attributes"


def _letters(name: str) -> str:
    return name.lower().replace("_", "")


_TYPES = {_letters(name.removeprefix("EVENT_TYPE_")): number for name, number in EventType.items()}
_KINDS = {
    name: (_TYPES[_letters(name)], field.name)
    for field in HistoryEvent.DESCRIPTOR.oneofs_by_name["attributes"].fields
    if _letters(name := field.name.removesuffix(_SUFFIX)) in _TYPES
}
_NAMES = {number: name for name, (number, _) in _KINDS.items()}
_OPTIONAL = {f"workflow_execution_{how}" for how in ("paused", "unpaused", "options_updated")}
_OPTIONAL |= {f"nexus_operation_cancel_request_{how}" for how in ("completed", "failed")}
_LINKED = {
    _KINDS[f"workflow_execution_{how}"][0]
    for how in ("signaled", "options_updated", "update_accepted")
}


def make(id: int, at: Instant, name: str, fields: dict[str, Any]) -> HistoryEvent:
    kind, attributes = _KINDS[name]
    event: dict[str, Any] = {
        "event_id": id,
        "event_time": time_fields(at),
        "event_type": kind,
        attributes: fields,
    }
    if name in _OPTIONAL:
        event["worker_may_ignore"] = True
    return HistoryEvent(**event)


def name_of(event: HistoryEvent) -> str:
    return _NAMES[event.event_type]


def attributes_of(event: HistoryEvent) -> Any:
    return getattr(event, _NAMES[event.event_type] + _SUFFIX)


def cause_of(event: HistoryEvent) -> int:
    """The id of the event that began what this one tells of, or 0."""
    about = attributes_of(event)
    links = ("initiated_event_id", "scheduled_event_id", "started_event_id")
    return next(filter(None, (getattr(about, link, 0) for link in links)), 0)


def pick(source: Message, *names: str) -> dict[str, Any]:
    """Those of the fields that are set, to pass on to another message."""
    return {field.name: value for field, value in source.ListFields() if field.name in names}


def linked_requests(event: HistoryEvent) -> list[str]:
    """The ids by which links lead to this event."""
    if event.event_type not in _LINKED:
        return []
    about = attributes_of(event)
    if hasattr(about, "attached_request_id"):
        found = [one.attached_request_id for one in (about, *about.workflow_update_options)]
    elif hasattr(about, "accepted_request"):
        found = [about.accepted_request.request_id]
    else:  # most signals have no link, and are spared the row
        found = [about.request_id] if event.links else []
    return list(filter(None, found))
