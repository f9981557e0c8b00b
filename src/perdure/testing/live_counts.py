"""What is running, queued and due, as the commits of one engine show it."""

import heapq
import itertools
import time
from collections.abc import Iterable
from typing import Any

from perdure.core import ids
from perdure.core.activity.state import RUNNING, Activity
from perdure.core.lease import Lease
from perdure.core.record import QueueKey
from perdure.core.retention import QueueSweep, Sweep
from perdure.core.time import NEVER, SECOND, Instant
from perdure.core.workflow.state import Query, Workflow

_QUERY_SECONDS = 30
_HOUSEKEEPING = (Lease, Sweep, QueueSweep)  # their timers are no reason to skip time


class LiveCounts:
    def __init__(self) -> None:
        self.attempts: dict[int, Activity] = {}
        self.leases: dict[int, Lease] = {}
        # The keys of the tasks in each queue, and the real time at which each joined it.
        self.queued: dict[QueueKey, dict[Any, float]] = {}
        # Workflow tasks and queries that workers hold, and the real time that they have for them.
        self._tasks: dict[int, float] = {}
        self._held_queries: dict[int, tuple[int, ...]] = {}  # by the run whose task they wait for
        self._wakes: dict[Any, Instant] = {}
        self._timers: list[tuple[Instant, int, Any]] = []
        self._order = itertools.count()

    def note(self, changes: Iterable[tuple[Any, Any]]) -> None:
        for before, after in changes:
            if record := after or before:
                self._note_place(record.key, before and before.place(), after and after.place())
                self._note_holder(record, before, after)
                if not isinstance(record, _HOUSEKEEPING):
                    self._note_timer(record.key, after.wake_at() if after else 0)

    def _note_place(self, key: Any, old: Any, new: Any) -> None:
        if old and old != new:
            del self.queued[old[0]][key]
            if not self.queued[old[0]]:
                del self.queued[old[0]]
        if new and old != new:
            self.queued.setdefault(new[0], {})[key] = time.monotonic()

    def _note_holder(self, record: Any, before: Any, after: Any) -> None:
        key = record.key
        if isinstance(record, Workflow):
            _keep(self._held_queries, key, after and after.queries)
        match record:
            case Lease():
                _keep(self.leases, key, after)
            case Activity():
                _keep(self.attempts, key, after if after and after.phase in RUNNING else None)
            case Workflow() if not (after and after.task and after.task.started_at):
                self._tasks.pop(key, None)
            case Workflow() if before is None or before.pickups != after.pickups:
                self._tasks[key] = time.monotonic() + after.task_timeout / SECOND
            case Query() if after is None or after.answer is not None or after.place():
                self._tasks.pop(key, None)
            case Query() if before is None or before.place():
                self._tasks[key] = time.monotonic() + _QUERY_SECONDS

    def _note_timer(self, key: Any, wake_at: Instant) -> None:
        if wake_at and wake_at != self._wakes.get(key):
            heapq.heappush(self._timers, (wake_at, next(self._order), key))
        _keep(self._wakes, key, wake_at)

    def next_timer(self) -> Instant:
        timers = self._timers
        while timers and self._wakes.get(timers[0][2]) != timers[0][0]:
            heapq.heappop(timers)
        return timers[0][0] if timers else NEVER

    def has_workflow_tasks(self) -> bool:
        now, held = time.monotonic(), set().union(*self._held_queries.values())
        return any(now < until and key not in held for key, until in self._tasks.items())

    def write_off(self, token: bytes) -> None:
        """The worker that holds this workflow task or query will never answer."""
        self._tasks.pop(ids.key_of(ids.read_task_token(token, token[:1])[0]), None)


def _keep(index: dict[Any, Any], key: Any, value: Any) -> None:
    if value:
        index[key] = value
    else:
        index.pop(key, None)
