"""A draft of a workflow's record, with the events that are being added to it."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import History, HistoryEvent

from perdure.core import limits
from perdure.core.queue import Queue
from perdure.core.records import Records
from perdure.core.time import Instant, Span
from perdure.core.workflow import events, large_values, task_fields
from perdure.core.workflow.state import (
    BUFFERED,
    STRIDE_EVENTS,
    WORKFLOW_QUEUE,
    Child,
    Chunk,
    Effect,
    Parent,
    Stride,
    Task,
    Workflow,
)

_LONGEST_TAIL = 8 * 1024
# Reading one event parses its whole chunk, and a fan-out does that for each child.
_CHUNK_EVENTS = 128
# The buffer is part of the run's record. Once it is this full, only small values go into it.
_ROOMY_BUFFER_BYTES = 256 * 1024
_SMALL_VALUE_BYTES = 128
_OUTCOMES = frozenset(
    number
    for name, number in EventType.items()
    if name.startswith(("EVENT_TYPE_ACTIVITY_TASK_", "EVENT_TYPE_CHILD_WORKFLOW_"))
    and not name.endswith(("_SCHEDULED", "_STARTED", "_REQUESTED"))
)


class Run:
    __slots__ = ("_new", "now", "records", "state")

    def __init__(self, records: Records, state: Workflow) -> None:
        self.records = records
        self.state = replace(state)
        self.now = max(records.now, state.updated_at)
        self._new = History()

    def write(self, name: str, /, at: Instant = 0, **fields: Any) -> HistoryEvent:
        state = self.state
        state.next_event_id += 1
        return events.add(self._new, state.next_event_id - 1, at or self.now, name, fields)

    def append(self, event: HistoryEvent) -> HistoryEvent:
        added = self._new.events.add()
        added.CopyFrom(event)
        added.event_id = self.state.next_event_id
        self.state.next_event_id += 1
        return added

    def receive(self, name: str, /, at: Instant = 0, links: Any = (), **fields: Any) -> int:
        """An event from outside. Gives its id, or BUFFERED."""
        state = self.state
        self.make_task_real()
        is_buffered = (state.task is not None and state.task.started_at) or state.inherits
        if is_buffered:
            event = events.add(History(), 0, at or self.now, name, fields)
        else:
            event = self.write(name, at, **fields)
        if links:
            event.links.extend(links)
        if is_buffered:
            self._buffer(event)
        return event.event_id or BUFFERED

    def _buffer(self, event: HistoryEvent) -> None:
        state, most = self.state, limits.PAYLOAD_BYTES
        size = event.ByteSize()
        if not state.is_foreign and size + sum(map(len, state.buffer)) > _ROOMY_BUFFER_BYTES:
            most = _SMALL_VALUE_BYTES
        if size > most:
            large_values.put_aside(self.records, state, event, most)
        state.buffer += (event.SerializeToString(),)

    def make_task_real(self) -> None:
        """An unstored task's events claim the next ids, so another event cannot pass them."""
        state, task = self.state, self.state.task
        if task is None or not task.unstored:
            return
        if task.speculative:
            self.store_task()
        elif not task.started_at:
            due_at = min(task.due_at, self.now)
            state.task = replace(task, unstored=b"", overtaken=True, due_at=due_at)

    def store_task(self) -> None:
        task = self.state.task
        if task is not None and task.unstored:
            for event in History.FromString(task.unstored).events:
                self.append(event)
            self.state.task = replace(task, unstored=b"", speculative=False)

    def schedule_task(
        self, *, speculative: bool = False, delay: Span = 0, heartbeating_since: Instant = 0
    ) -> None:
        """Unless one is pending, or the run has closed or not yet begun."""
        state = self.state
        if state.task is not None or state.closed_at or state.backing_off:
            return
        state.owes_task = bool(state.is_held or state.deferred or state.inherits)
        if state.owes_task:
            return
        sticky = self.live_sticky()
        fields = task_fields.scheduled(state, sticky, state.task_time_allowed(), state.task_attempt)
        id, unstored = state.next_event_id, b""
        if speculative or state.task_attempt > 1:
            events.add(pending := History(), id, self.now, "workflow_task_scheduled", fields)
            unstored = pending.SerializeToString()
        else:
            self.write("workflow_task_scheduled", 0, **fields)
        state.task = Task(
            id, self.now, self.now + delay, sticky, 0, 0, unstored, speculative, heartbeating_since
        )

    def live_sticky(self) -> str:
        state = self.state
        if state.sticky:
            queue = self.records.get(Queue, (state.namespace, state.sticky, WORKFLOW_QUEUE))
            if queue is None or not queue.is_attended(self.now):
                return ""
        return state.sticky

    def flush_buffer(self) -> bool:
        """Give the buffered events their ids, outcomes last. False if there were none."""
        buffered = [HistoryEvent.FromString(event) for event in self.state.buffer]
        self.state.buffer = ()
        started: dict[int, int] = {}
        children: dict[Any, int] = {}
        for waiting in sorted(buffered, key=lambda event: event.event_type in _OUTCOMES):
            event = self.append(waiting)
            if (kind := event.event_type) in _OUTCOMES:
                about = events.attributes_of(event)
                if about.started_event_id == BUFFERED:
                    about.started_event_id = started[events.cause_of(event)]
            elif kind == EventType.EVENT_TYPE_ACTIVITY_TASK_STARTED:
                started[events.attributes_of(event).scheduled_event_id] = event.event_id
            elif kind == EventType.EVENT_TYPE_CHILD_WORKFLOW_EXECUTION_STARTED:
                cause = events.attributes_of(event).initiated_event_id
                started[cause] = children[Child.key_for(self.state.key, cause)] = event.event_id
        if children:
            self.records.preload(Child, children)
        for key, started_id in children.items():
            if child := self.records.get(Child, key):
                self.records.put(replace(child, started_id=started_id))
        return bool(buffered)

    def cause(self, event_id: int, number: int = 0, **what: Any) -> None:
        """Have an effect on another run, after those that this run has already caused."""
        state = self.state
        key = Effect.key_of(state.key, event_id, number)
        source = Parent(state.key, state.id, state.run_id, event_id)
        self.records.put(Effect(key, self.now, state.namespace, source, **what))

    def add_stride(self, stride: Stride) -> None:
        state, first_id = self.state, self.state.next_event_id
        if state.tail:
            self.end_chunk()
        state.tail_from = state.next_event_id = first_id + STRIDE_EVENTS
        state.history_bytes += stride.size()
        self.records.put(Chunk(("history", state.key, state.tail_from - 1), first_id, stride))

    def end_chunk(self) -> None:
        """Move the tail to rows of its own, so that the next event begins a new tail."""
        state = self.state
        self.extend_tail()
        if state.tail:
            for first_id, last_id, encoded in _split(state):
                self.records.put(Chunk(("history", state.key, last_id), first_id, encoded))
            state.tail, state.tail_from = b"", state.next_event_id

    def extend_tail(self) -> None:
        """After this, the events that `write` has given can no longer be changed."""
        if encoded := self._new.SerializeToString():
            if len(encoded) > limits.PAYLOAD_BYTES:
                for event in self._new.events:
                    large_values.put_aside(self.records, self.state, event, limits.PAYLOAD_BYTES)
                encoded = self._new.SerializeToString()
            self.state.tail += encoded  # encoded messages merge when they are joined
            self.state.history_bytes += len(encoded)
            self._new = History()

    def save(self) -> Workflow:
        state = self.state
        self.extend_tail()
        if len(state.tail) > _LONGEST_TAIL:
            self.end_chunk()
        state.version += 1
        state.updated_at = self.now
        if state.version == 1:
            self.records.put_latest(state)
        else:
            self.records.put(state)
        return state


def _split(state: Workflow) -> Iterator[tuple[int, int, bytes]]:
    """The tail in pieces, each with its first and last event's id."""
    if state.next_event_id - state.tail_from <= _CHUNK_EVENTS:
        yield state.tail_from, state.next_event_id - 1, state.tail
        return
    tail = History.FromString(state.tail).events
    for start in range(0, len(tail), _CHUNK_EVENTS):
        piece = tail[start : start + _CHUNK_EVENTS]
        yield piece[0].event_id, piece[-1].event_id, History(events=piece).SerializeToString()
