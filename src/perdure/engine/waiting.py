"""The long polls that are open in this process."""

from collections.abc import Iterable
from typing import Any

from perdure.core.queue import Departures
from perdure.core.record import QueueKey
from perdure.core.time import MILLISECOND, NEVER, SECOND, Instant
from perdure.engine.operations import Operation, Poll, Watch

_SWEEP_INTERVAL = 100 * MILLISECOND
_ABANDONED_SWEEP_INTERVAL = 5 * SECOND


class Waiting:
    def __init__(self) -> None:
        # The inner dictionaries are ordered sets.
        self.watchers: dict[Any, dict[Operation, Watch]] = {}
        self.pollers: dict[QueueKey, dict[Operation, Poll]] = {}
        self._by_slot: dict[int, dict[Operation, None]] = {}  # of their deadlines
        self._all_swept_at: Instant = 0
        self.count = 0
        self.sweep_at: Instant = NEVER
        self._departures: dict[str, Departures] = {}  # by namespace
        self._earlier: list[tuple[Operation, Watch | Poll | None, Instant]] = []

    def add(self, operation: Operation, wait: Watch | Poll, now: Instant) -> None:
        self._earlier.append((operation, operation.waits_for, operation.deadline))
        self.remove(operation)
        patience = operation.call.patience
        limit = wait.limit if patience is None else min(wait.limit, int(patience * SECOND))
        if isinstance(wait, Poll) and self._has_departed(wait, now):
            limit = 0  # it crossed its worker's shutdown
        self._enter(operation, wait, now + limit)
        self.sweep_at = min(self.sweep_at, operation.deadline, now + _ABANDONED_SWEEP_INTERVAL)

    def _has_departed(self, poll: Poll, now: Instant) -> bool:
        departures = self._departures.get(poll.queue[0])
        return departures is not None and departures.has(poll.instance, now)

    def _enter(self, operation: Operation, wait: Watch | Poll, deadline: Instant) -> None:
        if isinstance(wait, Watch):
            self.watchers.setdefault(wait.key, {})[operation] = wait
        else:
            self.pollers.setdefault(wait.queue, {})[operation] = wait
        self._by_slot.setdefault(deadline // _SWEEP_INTERVAL, {})[operation] = None
        operation.waits_for, operation.deadline = wait, deadline
        self.count += 1

    def keep(self) -> None:
        """The batch has committed."""
        self._earlier.clear()

    def undo(self) -> None:
        """The batch has failed, so the records that it began to wait for may never exist."""
        for operation, wait, deadline in reversed(self._earlier):
            self.remove(operation)
            if wait is not None:
                self._enter(operation, wait, deadline)
        self._earlier.clear()
        self.sweep_at = 0

    def remove(self, operation: Operation) -> None:
        wait, operation.waits_for = operation.waits_for, None
        if wait is None:
            return
        index: dict[Any, Any]
        index, key = (
            (self.watchers, wait.key) if isinstance(wait, Watch) else (self.pollers, wait.queue)
        )
        del index[key][operation]
        if not index[key]:
            del index[key]
        self._leave_slot(operation)
        self.count -= 1

    def _leave_slot(self, operation: Operation) -> None:
        slot = operation.deadline // _SWEEP_INTERVAL
        del self._by_slot[slot][operation]
        if not self._by_slot[slot]:
            del self._by_slot[slot]

    def move_deadline(self, operation: Operation, deadline: Instant) -> None:
        self._leave_slot(operation)
        self._by_slot.setdefault(deadline // _SWEEP_INTERVAL, {})[operation] = None
        operation.deadline, self.sweep_at = deadline, min(self.sweep_at, deadline)

    def all(self) -> list[Operation]:
        groups: list[Iterable[Operation]] = [*self.watchers.values(), *self.pollers.values()]
        return [operation for group in groups for operation in group]

    def namespaces_of_unary_polls(self) -> set[str]:
        """A proxy can send such a poll to one server, and its worker's shutdown to another."""
        return {
            queue[0]
            for queue, pollers in self.pollers.items()
            if not all(operation.call.is_native for operation in pollers)
        }

    def note_departures(self, departures: Departures, now: Instant) -> None:
        namespace = departures.key[1]
        if self._departures.get(namespace) == departures:
            return
        self._departures[namespace] = departures
        for pollers in self.pollers.values():
            for operation, poll in pollers.items():
                if self._has_departed(poll, now):
                    self.move_deadline(operation, now)

    def sweep(self, now: Instant) -> list[Operation]:
        """Those that are over. Only now and then does it look at each, for callers that left."""
        over: dict[Operation, None] = {}
        if abs(now - self._all_swept_at) >= _ABANDONED_SWEEP_INTERVAL:
            self._all_swept_at = now
            over = {operation: None for operation in self.all() if operation.call.abandoned}
        next_at = NEVER
        for slot in sorted(self._by_slot):
            for operation in self._by_slot[slot]:
                if operation.deadline <= now:
                    over[operation] = None
                else:
                    next_at = min(next_at, operation.deadline)
            if next_at < NEVER:
                break
        if len(over) < self.count:
            next_at = min(next_at, self._all_swept_at + _ABANDONED_SWEEP_INTERVAL)
        self.sweep_at = max(next_at, now + _SWEEP_INTERVAL)
        return list(over)
