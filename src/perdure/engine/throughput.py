"""Counts the tasks that join and leave each queue, and adds that to its record now and then."""

from contextlib import suppress

from msgspec import DecodeError

from perdure.core.queue import Queue
from perdure.core.record import QueueKey
from perdure.core.time import NEVER, SECOND, Instant
from perdure.engine.batch import Batch

_INTERVAL = 3 * SECOND


class Throughput:
    def __init__(self) -> None:
        self._counts: dict[QueueKey, tuple[int, int]] = {}
        self._since: Instant = 0

    def note(self, now: Instant, queue: QueueKey, added: int, dispatched: int) -> None:
        if not self._counts:
            self._since = now
        before = self._counts.get(queue, (0, 0))
        self._counts[queue] = before[0] + added, before[1] + dispatched

    def due_at(self) -> Instant:
        return self._since + _INTERVAL if self._counts else NEVER

    def store_if_due(self, batch: Batch) -> None:
        if self._counts and batch.now - self._since >= _INTERVAL:
            counts, self._counts = self._counts, {}
            batch.try_preload(Queue, counts)
            for key, (added, dispatched) in counts.items():
                with suppress(DecodeError):
                    queue = batch.get(Queue, key) or Queue(key)
                    batch.put(queue.counted(self._since, added, dispatched))
