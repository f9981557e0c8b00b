"""Counts the tasks that join and leave each queue, and stores that now and then."""

from contextlib import suppress

from msgspec import DecodeError

from perdure.core.queue import QueueRates
from perdure.core.record import QueueKey
from perdure.core.time import NEVER, SECOND, Instant
from perdure.engine.batch import Batch
from perdure.engine.timers import wakes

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
            unused = list(map(QueueRates.unused, counts))
            batch.try_preload(QueueRates, [rates.key for rates in unused])
            for rates in unused:
                with suppress(DecodeError):
                    stored = batch.get(QueueRates, rates.key) or rates
                    batch.put(stored.counted(self._since, *counts[rates.queue]))


wakes(QueueRates)(Batch.remove)
