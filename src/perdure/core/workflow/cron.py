"""A workflow's cron schedule."""

import re
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from perdure.core.errors import InvalidArgument
from perdure.core.time import SECOND, Instant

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


def next_time(schedule: str, after: Instant) -> Instant:
    try:
        return _next_time(schedule.strip(), after)
    except (CronSimError, ZoneInfoNotFoundError, ValueError, OSError, StopIteration) as error:
        cause = str(error) or "no time satisfies it"
        raise InvalidArgument(f"invalid cron schedule {schedule[:100]!r}: {cause}") from None


def _next_time(schedule: str, after: Instant) -> Instant:
    zone: tzinfo = UTC
    if prefix := re.match(r"(?:CRON_)?TZ=(\S+)\s+", schedule):
        zone, schedule = ZoneInfo(prefix[1]), schedule[prefix.end() :]
    if re.fullmatch(rf"@every\s+(?:{_AMOUNT}){{1,4}}", schedule):
        seconds = sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_AMOUNT, schedule))
        return (after // SECOND + max(1, int(seconds))) * SECOND
    fields = _SHORTHANDS.get(schedule, schedule).replace("?", "*")
    if len(fields.split()) != 5:
        raise ValueError("it needs five fields, or a form such as @daily or @every 1h")
    moment: datetime = next(CronSim(fields, datetime.fromtimestamp(after // SECOND, zone)))
    return int(moment.timestamp()) * SECOND
