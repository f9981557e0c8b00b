"""The times that a spec means.

The search takes one local day at a time, as an integer with a bit for each second, so calendars,
intervals and exclusions combine at once. A change of the clocks splits its day in two.

A calendar that names its hours means each of its times once a day. One that the clocks skip comes
as they change, and one that they repeat comes only the first time. A calendar of every hour goes on
at its usual pace.
"""

import functools
import operator
import zlib
from bisect import bisect_left
from calendar import monthrange, timegm
from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta
from itertools import islice, takewhile

from google.protobuf.timestamp_pb2 import Timestamp
from temporalio.api.schedule.v1 import Range, ScheduleSpec, StructuredCalendarSpec

from perdure.core.clock_changes import unchanged_until
from perdure.core.schedule.spec import LAST_YEAR, zone_named
from perdure.core.time import MILLISECOND, SECOND, Instant, read_span

_DAY = 86_400
_END = timegm((LAST_YEAR + 1, 1, 1, 0, 0, 0))


def read_instant(moment: Timestamp) -> Instant:
    return min(max(moment.seconds * SECOND + moment.nanos // 1000, 0), _END * SECOND)


def _values(ranges: Iterable[Range]) -> frozenset[int]:
    return frozenset(
        n for r in ranges for n in range(r.start, max(r.start, r.end) + 1, r.step or 1)
    )


@functools.lru_cache(maxsize=1024)
def _seconds_at(hours: frozenset[int], minutes: frozenset[int], seconds: frozenset[int]) -> int:
    bits = 1
    for values, length in ((seconds, 1), (minutes, 60), (hours, 3600)):
        bits = sum(bits << value * length for value in values)
    return bits


@functools.lru_cache(maxsize=1024)
def _seconds_every(period: int) -> int:
    bits = 1
    while period < _DAY:
        bits |= bits << period
        period *= 2
    return bits


class _Calendar:
    def __init__(self, spec: StructuredCalendarSpec) -> None:
        self._years, self._months = _values(spec.year), _values(spec.month)
        self._days, self._weekdays = _values(spec.day_of_month), _values(spec.day_of_week)
        self._time = _values(spec.hour), _values(spec.minute), _values(spec.second)
        self.is_hourly = len(self._time[0]) == 24

    def seconds_on(self, day: date) -> int:
        weekday = day.isoweekday() % 7
        matches = self._has_month(day) and day.day in self._days and weekday in self._weekdays
        return _seconds_at(*self._time) if matches else 0

    def days_until_next(self, day: date) -> int:
        """At least: it looks no further than this month."""
        left = monthrange(day.year, day.month)[1] - day.day
        for ahead in range(left + 1) if self._has_month(day) else ():
            if day.day + ahead in self._days and (day.isoweekday() + ahead) % 7 in self._weekdays:
                return ahead
        return left + 1

    def _has_month(self, day: date) -> bool:
        return day.month in self._months and (not self._years or day.year in self._years)


def _any_of(calendars: list[_Calendar], day: date) -> int:
    return functools.reduce(operator.or_, (calendar.seconds_on(day) for calendar in calendars), 0)


def _elapsed(local: datetime) -> int:
    return local.hour * 3600 + local.minute * 60 + local.second


class Times:
    def __init__(self, spec: ScheduleSpec) -> None:
        self._zone = zone_named(spec.timezone_name)
        self._calendars = [_Calendar(each) for each in spec.structured_calendar]
        self._excluded = [_Calendar(each) for each in spec.exclude_structured_calendar]
        self._intervals = [(each.interval.seconds, each.phase.seconds) for each in spec.interval]
        self._jitter = read_span(spec.jitter, "jitter")
        self._first = -(-read_instant(spec.start_time) // SECOND)
        self._last = read_instant(spec.end_time) // SECOND if spec.HasField("end_time") else _END
        # Roughly what a step of `walk` costs, where a simple spec's costs 1.
        self.cost = 1 + (len(self._calendars) + len(self._excluded) + len(self._intervals)) // 2
        self.cost *= 3 if self._jitter else 1

    def walk(self, after: Instant) -> Iterator[tuple[Instant, bool]]:
        """Each later time with True and, with False, how far the search has come.

        Every step is quick, so a caller bounds its work by the number that it takes.
        """
        start = max(after // SECOND + 1, self._first, 1)
        while start <= self._last and (self._calendars or self._intervals):
            local = datetime.fromtimestamp(start, self._zone)
            end = min(unchanged_until(local, start + _DAY - _elapsed(local)), self._last + 1)
            bits = (self._seconds(local, start) | self._has_skipped(local)) & (1 << end - start) - 1
            second = start - 1
            while bits:
                gap = (bits & -bits).bit_length()
                second, bits = second + gap, bits >> gap
                yield second * SECOND, True
            start = max(end, self._quiet_until(local, start))
            yield (start - 1) * SECOND, False

    def latest(self, after: Instant, until: Instant) -> Instant | None:
        """The last time in that period, by bisection, since there may be millions."""

        def is_past_the_last(second: int) -> bool:
            steps = takewhile(lambda step: step[0] <= until, self.walk(second * SECOND))
            return not any(matches for _, matches in steps)

        seconds = range(after // SECOND, until // SECOND + 1)
        index = bisect_left(seconds, True, key=is_past_the_last)
        return seconds[index] * SECOND if index else None

    def delayed(self, nominal: Instant, seed: str) -> Instant:
        """With jitter, which is the same on every server and never reaches the next time."""
        if not self._jitter:
            return nominal
        room = self._jitter
        for reached, matches in islice(self.walk(nominal), 16):
            room = min(self._jitter, reached - nominal)
            if matches or room == self._jitter:
                break
        share = zlib.crc32(f"{seed}@{nominal}".encode()) * 2654435761 % 2**32
        return nominal + (room // MILLISECOND * share >> 32) * MILLISECOND

    def _seconds(self, day: datetime, start: int) -> int:
        """The lowest bit stands for `start`."""
        wanted, elapsed = 0, _elapsed(day)
        for calendar in self._calendars:
            if calendar.is_hourly or not day.fold:
                wanted |= calendar.seconds_on(day)
        wanted >>= elapsed
        for period, phase in self._intervals:
            if (wait := (phase - start) % period) < _DAY:
                wanted |= _seconds_every(period) << wait
        return wanted and wanted & ~(_any_of(self._excluded, day) >> elapsed)

    def _has_skipped(self, local: datetime) -> bool:
        """Whether the clocks have gone forward at this second, over a time that should come."""
        before = datetime.fromtimestamp(local.timestamp() - 1, self._zone)
        skipped, end = (
            before.replace(tzinfo=None) + timedelta(seconds=1),
            local.replace(tzinfo=None),
        )
        while skipped < end:
            daily = [calendar for calendar in self._calendars if not calendar.is_hourly]
            bits = _any_of(daily, skipped) & ~_any_of(self._excluded, skipped)
            length = min(int((end - skipped).total_seconds()), _DAY - _elapsed(skipped))
            if bits >> _elapsed(skipped) & (1 << length) - 1:
                return True
            skipped += timedelta(seconds=length)
        return False

    def _quiet_until(self, day: date, start: int) -> int:
        # Two days short, for the part of today that has gone and for a change of the clocks.
        ahead = [(calendar.days_until_next(day) - 2) * _DAY for calendar in self._calendars]
        return start + min(ahead + [(phase - start) % period for period, phase in self._intervals])


@functools.lru_cache(maxsize=1024)
def times_of(spec: bytes) -> Times:
    return Times(ScheduleSpec.FromString(spec))
