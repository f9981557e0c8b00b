"""Limits across all workers. Each key of each limit is a counter that ready tasks must pass.

A task takes a ticket from each of its counters in turn, and joins its queue once it has them all.
At a full counter it waits in that counter's own line, so it is in nobody's way. A ticket becomes
a running attempt at pickup, which is also when it counts towards a rate.
"""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar

import msgspec
from msgspec import Meta
from msgspec.structs import replace
from temporalio.api.common.v1 import Header

from perdure.core import limits
from perdure.core.errors import InvalidArgument
from perdure.core.record import Document, QueueKey, Value
from perdure.core.time import DAY, MILLISECOND, SECOND, Instant, Span

# The field of an activity's header that carries its limits, as a JSON list of `Asked`.
HEADER = "perdure-limits"
# In place of a queue's type, for a counter's line.
LINE = 100
_MOST_COUNTERS = 8
_NAME_BYTES = 400
_SLICES = 20
_SEPARATOR = "\x1f"
MOST_COST = 2**53
_Count = Annotated[int, Meta(ge=0, le=MOST_COST)]


class Rule(Value, frozen=True):
    concurrent: _Count | None = None
    rate: _Count | None = None  # starts, or their costs, in any span of `per`
    per: Annotated[Span, Meta(ge=MILLISECOND, le=366 * DAY)] = SECOND


class Limit(Value, frozen=True):
    """An operator's rule overrides the code's, and applies to any activity type of its name."""

    by_code: Rule | None = None
    by_operator: Rule | None = None
    by_worker: Rule | None = None  # the latest to start; `by_code` is the latest caller's

    def rule(self) -> Rule:
        if self.by_operator or self.by_worker in (None, self.by_code):
            return self.by_operator or self.by_code or Rule()
        return _strictest([rule for rule in (self.by_code, self.by_worker) if rule])


def _strictest(rules: list[Rule]) -> Rule:
    slowest = min(rules, key=lambda rule: math.inf if rule.rate is None else rule.rate / rule.per)
    counts = [rule.concurrent for rule in rules if rule.concurrent is not None]
    return Rule(min(counts, default=None), slowest.rate, slowest.per)


class Asked(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    rule: Rule
    key: str | None = None
    cost: _Count | None = None

    def counter(self) -> str:
        return self.name if self.key is None else self.name + _SEPARATOR + self.key


_read_asked = msgspec.json.Decoder(Annotated[list[Asked], Meta(max_length=_MOST_COUNTERS)]).decode


def read_header(data: bytes) -> list[Asked]:
    try:
        asked: list[Asked] = _read_asked(data)
    except msgspec.DecodeError as error:
        raise InvalidArgument(f"the activity's limits are malformed: {error}") from None
    for one in asked:
        for what, text in (("a limit's name", check_name(one.name)), ("a limit's key", one.key)):
            limits.check_size(what, len(limits.check_text(what, text or "").encode()), _NAME_BYTES)
    return asked


def write_header(header: Header, asked: Sequence[Asked]) -> None:
    header.fields[HEADER].metadata["encoding"] = b"json/plain"
    header.fields[HEADER].data = msgspec.json.encode(asked)


def checked_rule(concurrent: int | None, rate: int | None, per: Span) -> Rule:
    try:
        return msgspec.convert([concurrent, rate, per], Rule)
    except msgspec.ValidationError:
        raise InvalidArgument(
            "a limit takes whole numbers from 0 up, and a period from 1 ms to a year"
        ) from None


def check_name(name: str) -> str:
    if _SEPARATOR in limits.check_name("a limit's name", name):
        raise InvalidArgument("a limit's name cannot contain control characters")
    return name


def counters_of(asked: list[Asked]) -> tuple[str, ...]:
    """Keyed counters go first, so that a full key holds no ticket that other keys need."""
    return tuple(sorted({one.counter() for one in asked}, key=_order))


def with_counter(counters: tuple[str, ...], name: str) -> tuple[str, ...]:
    # One order for all tasks, so that none holds a ticket that another needs to let go of its own.
    return tuple(sorted((*counters, name), key=_order))


def of_queue(queue: str) -> str:
    """The name of the limit on all of a queue's activities."""
    return f"queue {queue}"


def of_fairness(queue: str) -> str:
    """The name of the limit on each fairness key of a queue."""
    return f"queue {queue} by fairness key"


def by_key(name: str, key: str) -> str:
    return f"{name}{_SEPARATOR}{key}"


def _order(counter: str) -> tuple[bool, str]:
    return _SEPARATOR not in counter, counter


def limit_and_key(counter: str) -> tuple[str, str | None]:
    name, has_key, key = counter.partition(_SEPARATOR)
    return name, key if has_key else None


def _slice_width(rule: Rule) -> Span:
    return max(rule.per // _SLICES, 1)


class LimitCounter(Document, frozen=True):
    LABEL: ClassVar = "gate"
    check_at: Instant
    tickets: int = 0
    running: int = 0
    waiting: int = 0
    # Recent starts in slices of time: when the latest of each was, and what they cost.
    starts: tuple[tuple[Instant, int], ...] = ()
    surcharge: int = 0  # what the tickets cost, beyond 1 each
    next_cost: int = 1  # of the first in line, as last seen
    held_until: Instant = 0

    def wake_at(self) -> Instant:
        return self.check_at

    def is_hot(self) -> bool:
        return True

    def line(self) -> QueueKey:
        return self.key[1], self.key[2], LINE

    def recent_starts(self, rule: Rule, now: Instant) -> tuple[tuple[Instant, int], ...]:
        starts = self.starts
        while starts and starts[0][0] + rule.per <= now:
            starts = starts[1:]
        return starts

    def is_idle(self, rule: Rule, now: Instant) -> bool:
        is_in_use = self.tickets or self.running or self.waiting or self.held_until > now
        return not (is_in_use or self.recent_starts(rule, now))

    def room(self, rule: Rule, now: Instant, cost: int = 1) -> int:
        """For how many tasks of that cost. One that costs more than the rate takes all of it."""
        if self.held_until > now or rule.rate == 0:
            return 0
        room = 2**62 if rule.concurrent is None else rule.concurrent - self.running - self.tickets
        if rule.rate is None:
            return room
        used = sum(count for _, count in self.recent_starts(rule, now))
        left = rule.rate - used - self.tickets - self.surcharge
        if cost:
            return min(room, left // min(cost, rule.rate))
        return room if left >= 0 else 0

    def corrected(self, rule: Rule, began: Instant, change: int, now: Instant) -> "LimitCounter":
        """A start has cost more or less than was thought. If it has aged, more counts from now."""
        starts, width = list(self.recent_starts(rule, now)), _slice_width(rule)
        for place, (at, count) in enumerate(starts):
            if at // width == began // width:
                starts[place] = at, max(count + change, 0)
                return replace(self, starts=tuple(starts))
        return self.started(rule, change, now) if change > 0 else self

    def started(self, rule: Rule, count: int, now: Instant) -> "LimitCounter":
        """All of a slice's starts count until its latest has aged, so the rate is never passed."""
        if rule.rate is None:
            return self
        starts, width = self.recent_starts(rule, now), _slice_width(rule)
        if starts and starts[-1][0] // width >= now // width:
            now, count, starts = max(now, starts[-1][0]), count + starts[-1][1], starts[:-1]
        return replace(self, starts=(*starts, (now, count)))

    def next_room_at(self, rule: Rule, now: Instant) -> Instant | None:
        """When time alone next makes room."""
        if self.held_until > now:
            return self.held_until
        starts = self.recent_starts(rule, now)
        return starts[0][0] + rule.per if starts else None
