"""Events as Perdure stores them, and as its own workers read them.

The six events of a step are structs, which cost a thirtieth of Temporal's messages to make. Any
other event is an `Other`, which holds that message encoded. `to_proto` gives Temporal's form of
each, for a reader that asks for it, and `from_proto` goes back with no loss.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

import msgspec
from temporalio.api.enums.v1 import EventType, TaskQueueKind
from temporalio.api.history.v1 import HistoryEvent

from perdure.core.time import Instant, Span
from perdure.core.workflow import events

NORMAL = TaskQueueKind.TASK_QUEUE_KIND_NORMAL
_STICKY = TaskQueueKind.TASK_QUEUE_KIND_STICKY


class _Event(msgspec.Struct, array_like=True, omit_defaults=True, gc=False, tag_field="tag"):
    """Each has a `rest`: an encoded HistoryEvent with whatever it has no field for."""

    id: int
    at: Instant

    def values(self) -> bytes:
        """Where users' values are."""
        return b""


class Other(_Event, tag=0):
    kind: int
    rest: bytes

    def values(self) -> bytes:
        return self.rest


class TaskScheduled(_Event, tag=1):
    kind: ClassVar[int] = EventType.EVENT_TYPE_WORKFLOW_TASK_SCHEDULED
    queue: str
    sticky: str
    timeout: Span
    attempt: int
    rest: bytes = b""


class TaskStarted(_Event, tag=2):
    kind: ClassVar[int] = EventType.EVENT_TYPE_WORKFLOW_TASK_STARTED
    scheduled_id: int
    identity: str
    request_id: str
    history_bytes: int
    reasons_to_continue: tuple[int, ...] = ()
    rest: bytes = b""


class TaskCompleted(_Event, tag=3):
    kind: ClassVar[int] = EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
    scheduled_id: int
    started_id: int
    identity: str
    flags: tuple[int, ...] = ()  # the SDK's own
    rest: bytes = b""


class ActivityScheduled(_Event, tag=4):
    kind: ClassVar[int] = EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED
    activity_id: str
    type: str
    task_id: int  # of the event that completed the task
    options: bytes  # those of Temporal's attributes that calls repeat
    input: bytes
    header: bytes | None = None
    rest: bytes = b""

    def values(self) -> bytes:
        return self.input


class ActivityStarted(_Event, tag=5):
    kind: ClassVar[int] = EventType.EVENT_TYPE_ACTIVITY_TASK_STARTED
    scheduled_id: int
    identity: str
    run_id: str
    attempt: int
    last_failure: bytes = b""
    rest: bytes = b""


class ActivityCompleted(_Event, tag=6):
    kind: ClassVar[int] = EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED
    scheduled_id: int
    started_id: int
    identity: str
    result: bytes
    rest: bytes = b""

    def values(self) -> bytes:
        return self.result


Event: TypeAlias = (
    Other
    | TaskScheduled
    | TaskStarted
    | TaskCompleted
    | ActivityScheduled
    | ActivityStarted
    | ActivityCompleted
)

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Event]).decode


def encode(added: Sequence[Event], earlier: bytes = b"") -> bytes:
    """A MessagePack array, always in its long form, so that more can be added without decoding."""
    count = int.from_bytes(earlier[1:5]) + len(added)
    return b"".join([b"\xdd", count.to_bytes(4), earlier[5:], *map(_encode, added)])


def decode(encoded: bytes) -> list[Event]:
    decoded: list[Event] = _decode(encoded) if encoded else []
    return decoded


def attributes_of(event: Event) -> Any:
    return events.attributes_of(to_proto(event))


def to_proto(event: Event, into: HistoryEvent | None = None) -> HistoryEvent:
    proto = HistoryEvent() if into is None else into
    if type(event) is not Other:
        proto.event_id, proto.event_type = event.id, event.kind  # type: ignore[assignment]
        _set_time(proto.event_time, event.at)
        _fill(events.attributes_of(proto), event)
    if event.rest:
        proto.MergeFromString(event.rest)
    return proto


def _set_time(message: Any, microseconds: int) -> None:
    message.seconds, message.nanos = microseconds // 1_000_000, microseconds % 1_000_000 * 1000


def _fill(about: Any, event: Event) -> None:
    if isinstance(event, TaskScheduled):
        queue, about.attempt = about.task_queue, event.attempt
        queue.name, queue.kind = event.queue, NORMAL
        if event.sticky:
            queue.name, queue.kind, queue.normal_name = event.sticky, _STICKY, event.queue
        _set_time(about.start_to_close_timeout, event.timeout)
    elif isinstance(event, ActivityScheduled):
        about.MergeFromString(event.options)
        about.activity_id, about.workflow_task_completed_event_id = event.activity_id, event.task_id
        if event.input:
            about.input.MergeFromString(event.input)
        if event.header is not None:
            about.header.SetInParent()
            about.header.MergeFromString(event.header)
    elif not isinstance(event, Other):
        about.scheduled_event_id, about.identity = event.scheduled_id, event.identity
        if isinstance(event, TaskStarted):
            about.request_id, about.history_size_bytes = event.request_id, event.history_bytes
            if event.reasons_to_continue:
                about.suggest_continue_as_new = True
                about.suggest_continue_as_new_reasons.extend(event.reasons_to_continue)
        elif isinstance(event, TaskCompleted):
            about.started_event_id = event.started_id
            if event.flags:
                about.sdk_metadata.lang_used_flags.extend(event.flags)
        elif isinstance(event, ActivityStarted):
            about.request_id, about.attempt = event.run_id, event.attempt
            if event.last_failure:
                about.last_failure.MergeFromString(event.last_failure)
        else:
            about.started_event_id = event.started_id
            if event.result:
                about.result.MergeFromString(event.result)


def from_proto(proto: HistoryEvent) -> Event:
    time, kind = proto.event_time, proto.event_type
    id, at = proto.event_id, time.seconds * 1_000_000 + time.nanos // 1000
    read = _READERS.get(kind)
    if read is None:
        return Other(id, at, kind, proto.SerializeToString())
    rest = HistoryEvent()
    rest.CopyFrom(proto)
    about = events.attributes_of(rest)
    event: Event = read(id, at, about)
    _take(rest, "event_id", "event_time", "event_type")
    if not about.ByteSize():
        rest.ClearField("attributes")
    event.rest = rest.SerializeToString()
    return event


def _take(message: Any, *names: str) -> list[Any]:
    """The fields' values, which the message then no longer has."""
    values = [getattr(message, name) for name in names]
    for name in names:
        message.ClearField(name)
    return values


def _take_encoded(message: Any, name: str) -> bytes:
    """One that is there but empty stays."""
    if encoded := getattr(message, name).SerializeToString():
        message.ClearField(name)
    return bytes(encoded)


def _task_scheduled(id: int, at: Instant, about: Any) -> Event:
    queue, timeout = about.task_queue, about.start_to_close_timeout.ToMicroseconds()
    name, sticky = (queue.normal_name, queue.name) if queue.kind == _STICKY else (queue.name, "")
    attempt = _take(about, "attempt", "task_queue", "start_to_close_timeout")[0]
    return TaskScheduled(id, at, name, sticky, timeout, attempt)


def _task_started(id: int, at: Instant, about: Any) -> Event:
    names = "scheduled_event_id", "identity", "request_id", "history_size_bytes"
    event = TaskStarted(id, at, *_take(about, *names))
    if reasons := tuple(about.suggest_continue_as_new_reasons):
        event.reasons_to_continue = reasons
        _take(about, "suggest_continue_as_new", "suggest_continue_as_new_reasons")
    return event


def _task_completed(id: int, at: Instant, about: Any) -> Event:
    event = TaskCompleted(
        id, at, *_take(about, "scheduled_event_id", "started_event_id", "identity")
    )
    if flags := tuple(about.sdk_metadata.lang_used_flags):
        event.flags = flags
        about.sdk_metadata.ClearField("lang_used_flags")
    return event


def _activity_scheduled(id: int, at: Instant, about: Any) -> Event:
    activity_id, task_id = _take(about, "activity_id", "workflow_task_completed_event_id")
    type, input = about.activity_type.name, _take_encoded(about, "input")
    options = about.SerializeToString()
    about.Clear()
    return ActivityScheduled(id, at, activity_id, type, task_id, options, input)


def _activity_started(id: int, at: Instant, about: Any) -> Event:
    fields = _take(about, "scheduled_event_id", "identity", "request_id", "attempt")
    fields.append(_take_encoded(about, "last_failure"))
    return ActivityStarted(id, at, *fields)


def _activity_completed(id: int, at: Instant, about: Any) -> Event:
    fields = _take(about, "scheduled_event_id", "started_event_id", "identity")
    fields.append(_take_encoded(about, "result"))
    return ActivityCompleted(id, at, *fields)


_READERS = {
    TaskScheduled.kind: _task_scheduled,
    TaskStarted.kind: _task_started,
    TaskCompleted.kind: _task_completed,
    ActivityScheduled.kind: _activity_scheduled,
    ActivityStarted.kind: _activity_started,
    ActivityCompleted.kind: _activity_completed,
}
