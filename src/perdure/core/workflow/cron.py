"""A workflow's cron schedule, which means what it does in Temporal.

It matches what the zone's clock shows, so a time that the clocks skip does not come, and one that
they repeat comes twice.
"""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from perdure.core.clock_changes import unchanged_until
from perdure.core.errors import InvalidArgument
from perdure.core.time import SECOND, Instant, Span

_SHORTHANDS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_AMOUNT = r"(\d{1,9}(?:\.\d{1,9})?)(ms|h|m|s)"
_WEEK = 7 * 86400


def next_time(schedule: str, last: Instant, now: Instant) -> Instant:
    """The first time after both. `@every` keeps in step with the `last` run's time."""
    try:
        return _next_time(schedule.strip(), last // SECOND, max(last, now) // SECOND) * SECOND
    except (CronSimError, ZoneInfoNotFoundError, ValueError, OSError, StopIteration) as error:
        cause = str(error) or "no time satisfies it"
        raise InvalidArgument(f"invalid cron schedule {schedule[:100]!r}: {cause}") from None


def delay(schedule: str, last: Instant, now: Instant) -> Span:
    """Until the next time, in whole seconds."""
    return -((now - next_time(schedule, last, now)) // SECOND) * SECOND


def _next_time(schedule: str, last: int, after: int) -> int:
    zone: tzinfo = UTC
    if prefix := re.match(r"(?:CRON_)?TZ=(\S+)\s+", schedule):
        zone, schedule = ZoneInfo(prefix[1]), schedule[prefix.end() :]
    if re.fullmatch(rf"@every\s+(?:{_AMOUNT}){{1,4}}", schedule):
        seconds = sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_AMOUNT, schedule))
        period = max(1, int(seconds))
        return after + period - (after - last) % period
    fields = _SHORTHANDS.get(schedule, schedule).replace("?", "*").split()
    if len(fields) != 5:
        raise ValueError("it needs five fields, or a form such as @daily or @every 1h")
    minute, hour, day, month, weekday = fields
    weekday = re.sub(r"(^|,)([0-6]|[A-Za-z]{3})/", r"\1\2-6/", weekday)  # Sunday is not also 7
    expression = f"{minute} {hour} {_days(day, '1-31')} {month} {_days(weekday, '0-6')}"
    return _next_match(expression, zone, after + 1)


def _days(field: str, whole: str) -> str:
    """Either day field may match, unless one is a plain star. Unlike in Unix, `*/2` is none."""
    return "*" if {"*", "*/1"} & set(field.split(",")) else field.replace("*", whole)


def _next_match(expression: str, zone: tzinfo, start: int) -> int:
    """Searches the clock's face, and begins again wherever the clocks change before the match."""
    while True:
        local = datetime.fromtimestamp(start, zone)
        shown = local.replace(tzinfo=None)
        match: datetime = next(CronSim(expression, shown - timedelta(seconds=1)))
        found = start + int((match - shown).total_seconds())
        start = unchanged_until(local, min(found + 1, start + _WEEK))
        if start > found:
            return found
