"""A draft of a workflow's record, with the events that are being added to it."""

from typing import Any

from msgspec.structs import replace
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import History, HistoryEvent

from perdure.core import compression, limits
from perdure.core.queue import Queue
from perdure.core.record import WORKFLOW_QUEUE
from perdure.core.records import Records
from perdure.core.time import Instant, Span
from perdure.core.workflow import compact, events, large_values, placement, system_attributes
from perdure.core.workflow.compact import Event, TaskScheduled
from perdure.core.workflow.state import (
    BUFFERED,
    Child,
    Chunk,
    Effect,
    LinkedRequest,
    Parent,
    Task,
    Workflow,
)

_LONGEST_TAIL = 8 * 1024
# Reading one event decodes its whole chunk, and a fan-out does that for each child.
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
    """An event is added in its compact form, or written by name as one of Temporal's messages."""

    __slots__ = ("_new", "added", "now", "records", "spare_keys", "state")

    def __init__(self, records: Records, state: Workflow) -> None:
        self.records = records
        self.state = replace(state)
        self.now = records.now if records.now > state.updated_at else state.updated_at
        self.added: list[Event] = []  # to the tail, by this draft
        self.spare_keys: list[int] = []  # of activities whose rows it has removed
        self._new: list[Any] = []

    def add(self, event: Event) -> int:
        """Gives the event the next id."""
        id = event.id = self.state.next_event_id
        self.state.next_event_id = id + 1
        self._new.append(event)
        return id

    def write(self, name: str, /, at: Instant = 0, **fields: Any) -> HistoryEvent:
        self._new.append(
            event := events.make(self.state.next_event_id, at or self.now, name, fields)
        )
        self.state.next_event_id += 1
        return event

    def append(self, event: HistoryEvent) -> HistoryEvent:
        self._new.append(added := HistoryEvent())
        added.CopyFrom(event)
        added.event_id = self.state.next_event_id
        self.state.next_event_id += 1
        return added

    def _must_buffer(self) -> bool:
        state = self.state
        if state.task is None:
            return bool(state.inherits)
        self.make_task_real()
        return bool(state.task.started_at or state.inherits)

    def receive(self, name: str, /, at: Instant = 0, links: Any = (), **fields: Any) -> int:
        """An event from outside. Gives its id, or BUFFERED."""
        if is_buffered := self._must_buffer():
            event = events.make(0, at or self.now, name, fields)
        else:
            event = self.write(name, at, **fields)
        if links:
            event.links.extend(links)
        if is_buffered:
            self._buffer(event)
        self.note_request(event)
        return event.event_id or BUFFERED

    def note_request(self, event: HistoryEvent) -> None:
        """If links can lead to the event by its request's id, keep which event that is."""
        for request_id in events.linked_requests(event):
            key = LinkedRequest.key_for(self.state.key, request_id)
            self.state.linked_requests += self.records.get(LinkedRequest, key) is None
            self.records.put(LinkedRequest(key, event.event_type, event.event_id))

    def receive_compact(self, event: Event) -> int:
        if not self._must_buffer():
            return self.add(event)
        self._buffer(compact.to_proto(event))
        return BUFFERED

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
        state.owes_task = bool(state.is_held or state.deferred or state.inherits or state.pause)
        if state.owes_task:
            return
        rollout = placement.in_play(self.records, state)
        state.share = placement.share(rollout.namespace, state) if rollout else None
        if state.sticky and placement.is_leaving(rollout, state, self.now):
            state.sticky = ""
        sticky = self.live_sticky()
        id, unstored, timeout = state.next_event_id, b"", state.task_time_allowed()
        event = TaskScheduled(id, self.now, state.queue, sticky, timeout, state.task_attempt)
        if speculative or state.task_attempt > 1:
            unstored = as_unstored(event)
        else:
            self.add(event)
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
            self.note_request(event := self.append(waiting))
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

    def end_chunk(self) -> None:
        """Move the tail to rows of its own, so that the next event begins a new tail."""
        self.extend_tail()
        state = self.state
        pieces, count = [state.tail], state.next_event_id - state.tail_from
        if count > _CHUNK_EVENTS:
            tail = compact.decode(state.tail)
            starts = range(0, count, _CHUNK_EVENTS)
            pieces = [compact.encode(tail[n : n + _CHUNK_EVENTS]) for n in starts]
        for piece in filter(None, pieces):
            first_id = state.tail_from
            state.tail_from = min(first_id + _CHUNK_EVENTS, state.next_event_id)
            key = ("history", state.key, state.tail_from - 1)
            self.records.put(Chunk(key, first_id, compression.compress(piece)))
        state.tail = b""

    def extend_tail(self) -> None:
        """After this, the events that `write` has given can no longer be changed."""
        if not self._new:
            return
        new = [compact.from_proto(x) if type(x) is HistoryEvent else x for x in self._new]
        state = self.state
        tail = compact.encode(new, state.tail)
        if len(tail) - len(state.tail) > state.most_inline_bytes():
            tail = compact.encode(new := list(map(self._without_large_values, new)), state.tail)
        if state.is_foreign or not state.previous_started_id:
            system_attributes.note_external_payloads(state, new, tail[len(state.tail) :])
        state.history_bytes += len(tail) - len(state.tail)
        state.tail = tail
        self.added += new
        self._new = []

    def _without_large_values(self, event: Event) -> Event:
        if len(event.values()) <= (most := self.state.most_inline_bytes()):
            return event
        proto = compact.to_proto(event)
        large_values.put_aside(self.records, self.state, proto, most)
        return compact.from_proto(proto)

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


def as_unstored(event: Event) -> bytes:
    """For a task's `unstored`. Encoded messages merge when they are joined."""
    return History(events=[compact.to_proto(event)]).SerializeToString()
