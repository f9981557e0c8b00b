"""A task queue's rate limit and recent pollers. Its tasks are records of their own."""

import math
from typing import ClassVar

from msgspec.structs import replace

from perdure.core.errors import InvalidArgument
from perdure.core.fairness import Shares
from perdure.core.record import Document, QueueKey, Record, Value
from perdure.core.time import LONGEST_SPAN, MILLISECOND, MINUTE, NEVER, SECOND, Instant

POLLER_MEMORY = 5 * MINUTE
_SIGHTING_INTERVAL = 30 * SECOND
_DEPARTURE_MEMORY = MINUTE
_MOST_POLLERS = 1000
_RATE_WINDOW = 30 * SECOND
# Unused allowance carries over this long, so that late wake-ups do not lower the rate.
_BURST = 100 * MILLISECOND


class Setting(Value, frozen=True):
    """An operator's number, or None once it is unset."""

    value: float | None
    identity: str = ""
    reason: str = ""
    set_at: Instant = 0


class Queue(Record, frozen=True):
    key: QueueKey
    limit: Setting | None = None  # a rate, which overrides the pollers'
    pollers_rate: float | None = None
    next_start_at: Instant = 0
    pollers: dict[str, Instant] = {}  # noqa: RUF012 (msgspec copies it)
    shares: dict[int, Shares] = {}  # noqa: RUF012 (by priority, while fairness keys wait)
    is_sticky: bool = False  # one worker's own
    weights: dict[str, float] = {}  # noqa: RUF012 (by fairness key, in place of the tasks' own)
    rate_per_key: Setting | None = None
    concurrency: Setting | None = None

    def is_configured(self) -> bool:
        return bool(self.limit or self.weights or self.rate_per_key or self.concurrency)

    def is_hot(self) -> bool:
        return True

    def rate(self) -> float | None:
        if self.limit is not None and self.limit.value is not None:
            return self.limit.value
        return self.pollers_rate

    def admit(self, wanted: int, now: Instant) -> tuple["Queue", int]:
        """How many of the wanted tasks may start now, and the queue once they have."""
        rate = self.rate()
        if rate is None:
            return self, wanted
        if self.opens_at() > now:
            return self, 0
        gap = _gap(rate)
        start = self.next_start_at if self.next_start_at >= now - _BURST else now
        allowed = min(wanted, int((now - start) / gap) + 1)
        return replace(self, next_start_at=start + math.ceil(allowed * gap)), allowed

    def opens_at(self) -> Instant:
        return NEVER if self.rate() == 0 else self.next_start_at

    def limited(self, limit: Setting) -> "Queue":
        return replace(self, limit=limit, next_start_at=0)

    def polled(self, identity: str, rate: float | None, now: Instant) -> "Queue":
        """Note a poller. Mostly this returns the same record, which costs no write."""
        if rate == self.pollers_rate and now - self.pollers.get(identity, 0) < _SIGHTING_INTERVAL:
            return self
        recent = list(self.recent_pollers(now).items())[-_MOST_POLLERS:]
        queue = replace(self, pollers_rate=rate, pollers={**dict(recent), identity: now})
        # The wait that a slower rate set must not hold back a faster one.
        in_force = queue.rate()
        soonest = now + math.ceil(_gap(in_force)) if in_force else now
        return replace(queue, next_start_at=min(self.next_start_at, soonest))

    def left_by(self, identity: str) -> "Queue":
        others = {name: seen for name, seen in self.pollers.items() if name != identity}
        return replace(self, pollers=others)

    def is_attended(self, now: Instant) -> bool:
        """For a sticky queue: whether its worker seems to be there still."""
        return now - max(self.pollers.values(), default=0) < _SIGHTING_INTERVAL + 2 * MINUTE

    def recent_pollers(self, now: Instant) -> dict[str, Instant]:
        return {name: seen for name, seen in self.pollers.items() if now - seen < POLLER_MEMORY}


def _gap(rate: float) -> float:
    return min(SECOND / rate, LONGEST_SPAN)


def check_rate(per_second: float) -> float:
    if per_second < 0 or not math.isfinite(per_second):
        raise InvalidArgument(
            "a queue's rate limit or concurrency must be finite, and not negative"
        )
    return per_second


class QueueRates(Document, frozen=True):
    """Apart from the queue's record, so that counting sends no other engine's batch round again."""

    LABEL: ClassVar = "queue rates"

    queue: QueueKey
    counts: tuple[tuple[Instant, int, int], ...] = ()  # from each time: tasks added, and dispatched

    @classmethod
    def unused(cls, queue: QueueKey) -> "QueueRates":
        return cls(cls.key_for(queue[0], f"{queue[2]} {queue[1]}"), queue)

    def wake_at(self) -> Instant:
        return max(self.counts)[0] + 2 * _RATE_WINDOW

    def counted(self, since: Instant, added: int, dispatched: int) -> "QueueRates":
        recent = [entry for entry in self.counts if since - entry[0] < _RATE_WINDOW]
        return replace(self, counts=(*recent, (since, added, dispatched)))

    def per_second(self, now: Instant) -> tuple[float, float]:
        """Tasks added and dispatched, of late."""
        recent = [entry for entry in self.counts if now - entry[0] < _RATE_WINDOW]
        if not recent:
            return 0, 0
        is_new = len(recent) == len(self.counts)
        span = max(now - min(recent)[0], SECOND) if is_new else _RATE_WINDOW
        _, added, dispatched = map(sum, zip(*recent, strict=True))
        return added * SECOND / span, dispatched * SECOND / span


class Departures(Document, frozen=True):
    """A namespace's workers that have just shut down, so that every server ends their polls."""

    LABEL: ClassVar = "departures"
    instances: dict[str, Instant]

    def has(self, instance: str, now: Instant) -> bool:
        return now - self.instances.get(instance, 0) < _DEPARTURE_MEMORY

    def joined_by(self, instance: str, now: Instant) -> "Departures":
        recent = [(name, at) for name, at in self.instances.items() if self.has(name, now)]
        return replace(self, instances={**dict(recent[-_MOST_POLLERS:]), instance: now})
