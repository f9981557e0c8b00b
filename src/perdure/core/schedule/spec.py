"""Checks a schedule's spec, and turns its cron strings and text calendars into ranges."""

import re
from collections.abc import Iterator
from datetime import UTC, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from temporalio.api.schedule.v1 import (
    CalendarSpec,
    IntervalSpec,
    Range,
    ScheduleSpec,
    StructuredCalendarSpec,
)

from perdure.core import limits
from perdure.core.errors import InvalidArgument, Unimplemented
from perdure.core.time import DAY, MILLISECOND, MINUTE, SECOND, Span, duration, read_span
from perdure.core.workflow.cron import _SHORTHANDS

LAST_YEAR = 2100
_MOST_ENTRIES = 500
_SPEC_BYTES = 64 * 1024
_UNITS = {"d": DAY, "h": 60 * MINUTE, "m": MINUTE, "s": SECOND, "ms": MILLISECOND}
_AMOUNT = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|d|h|m|s)"
_RANGE = re.compile(r"(?:\*|(\w{1,9})(?:-(\w{1,9}))?)(?:/([1-9][0-9]{0,3}))?", re.ASCII)
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "sunday monday tuesday wednesday thursday friday saturday"


class _Field(NamedTuple):
    least: int
    most: int
    default: str = "*"
    names: str = ""


# In the order of a cron string with all seven.
FIELDS = {
    "second": _Field(0, 59, "0"),
    "minute": _Field(0, 59, "0"),
    "hour": _Field(0, 23, "0"),
    "day_of_month": _Field(1, 31),
    "month": _Field(1, 12, names=_MONTHS),
    "day_of_week": _Field(0, 6, names=_WEEKDAYS),
    "year": _Field(2000, LAST_YEAR),
}


def canonical(given: ScheduleSpec) -> ScheduleSpec:
    limits.check_size("a schedule's spec", given.ByteSize(), _SPEC_BYTES)
    if given.timezone_data:
        raise Unimplemented("Perdure does not implement timezone_data; give timezone_name")
    spec = ScheduleSpec.FromString(given.SerializeToString())
    spec.structured_calendar.extend(map(_structured, given.calendar))
    spec.exclude_structured_calendar.extend(map(_structured, given.exclude_calendar))
    zones = {_add_cron(spec, text) or given.timezone_name for text in given.cron_string}
    if len(zones | {given.timezone_name} - {""}) > 1:
        raise InvalidArgument("a schedule's cron strings and time zone name different zones")
    spec.timezone_name = zones.pop() if zones else given.timezone_name
    del spec.calendar[:], spec.exclude_calendar[:], spec.cron_string[:]
    zone_named(spec.timezone_name)
    read_span(spec.jitter, "jitter")
    calendars = (*spec.structured_calendar, *spec.exclude_structured_calendar)
    if len(calendars) + len(spec.interval) > _MOST_ENTRIES:
        raise InvalidArgument(f"a schedule can have {_MOST_ENTRIES} calendars and intervals")
    for calendar in calendars:
        _check_ranges(calendar)
    for interval in spec.interval:
        period = read_span(interval.interval, "an interval")
        if period < SECOND or period % SECOND:
            raise InvalidArgument("an interval must be a whole number of seconds, at least 1")
        if read_span(interval.phase, "an interval's offset") >= period:
            raise InvalidArgument("an interval's offset must be less than the interval")
    return spec


def zone_named(name: str) -> tzinfo:
    try:
        return ZoneInfo(name) if name else UTC
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidArgument(
            f"unknown time zone {name[:100]!r}; use a name such as Europe/Paris"
        ) from None


def parse_span(text: str) -> Span:
    if not re.fullmatch(f"(?:{_AMOUNT}){{1,5}}", text):
        raise InvalidArgument(f"{text[:100]!r} is not a duration such as 90s, 1h30m or 7d")
    return round(sum(float(count) * _UNITS[unit] for count, unit in re.findall(_AMOUNT, text)))


def span_text(span: Span) -> str:
    """The form that `parse_span` reads."""
    text = ""
    for unit, length in _UNITS.items():
        count, span = divmod(span, length)
        text += f"{count}{unit}" if count else ""
    return text or "0s"


def every_text(interval: IntervalSpec) -> str:
    period, phase = interval.interval.ToMicroseconds(), interval.phase.ToMicroseconds()
    return f"@every {span_text(period)}" + (f"/{span_text(phase)}" if phase else "")


def cron_text(calendar: StructuredCalendarSpec) -> str:
    def text(field: _Field, part: Range) -> str:
        is_whole = (part.start, part.end) == (field.least, field.most)
        end = f"-{part.end}" if part.end > part.start else ""
        step = f"/{part.step}" if end and part.step > 1 else ""
        return ("*" if is_whole else f"{part.start}{end}") + step

    second, *usual, year = (
        ",".join(text(field, part) for part in getattr(calendar, name))
        for name, field in FIELDS.items()
    )
    words = [*usual, year] if second == "0" else [second or "-", *usual, year or "*"]
    return " ".join(word or "-" for word in words).removesuffix(" -")


def _add_cron(spec: ScheduleSpec, text: str) -> str:
    """Gives the time zone that it names, if any."""
    line, _, comment = text.partition("#")
    words, zone = line.split(), ""
    if words and words[0].startswith(("TZ=", "CRON_TZ=")):
        zone = words.pop(0).partition("=")[2]
    if len(words) == 2 and words[0] == "@every":
        period, _, phase = words[1].partition("/")
        offset = duration(parse_span(phase)) if phase else None
        spec.interval.add(interval=duration(parse_span(period)), phase=offset)
        return zone
    if len(words) == 1:
        words = _SHORTHANDS.get(words[0], "").split()
    if not 5 <= len(words) <= 7:
        raise InvalidArgument(
            f"invalid cron string {text[:100]!r}: it needs 5 to 7 fields, "
            "or a form such as @daily or @every 1h"
        )
    fields = dict(zip(list(FIELDS)[len(words) < 7 :], words, strict=False))
    spec.structured_calendar.append(_structured(CalendarSpec(comment=comment.strip(), **fields)))
    return zone


def _structured(calendar: CalendarSpec) -> StructuredCalendarSpec:
    structured = StructuredCalendarSpec(comment=calendar.comment)
    for name, field in FIELDS.items():
        text = getattr(calendar, name).strip().replace("?", "*") or field.default
        if (name, text) != ("year", "*"):  # no range of years means all
            for part in text.split(","):
                getattr(structured, name).extend(_ranges(name, part))
    return structured


def _ranges(name: str, text: str) -> Iterator[Range]:
    field, found = FIELDS[name], _RANGE.fullmatch(text.strip())
    if found is None:
        raise InvalidArgument(f"invalid {name} {text[:100]!r}: write *, 5, 1-5, */2 or a list")
    first, last, step = found[1], found[2], int(found[3] or 1)
    most = 7 if name == "day_of_week" else field.most  # which is Sunday again
    start = _number(name, first) if first else field.least
    end = _number(name, last) if last else start if first and not found[3] else most
    if not field.least <= start <= end <= most:
        raise InvalidArgument(
            f"invalid {name} {text[:100]!r}: it must run upwards within {field.least}-{most}"
        )
    if end > field.most:
        if start and (end - start) % step == 0:
            if (start, step) == (1, 1):
                start = 0
            else:
                yield Range(step=1)
        end = field.most
    if start <= end:
        yield Range(start=start, end=end, step=step)


def _number(name: str, word: str) -> int:
    if word.isdigit():
        return int(word)
    field = FIELDS[name]
    names = enumerate(field.names.split(), field.least)
    numbers = [number for number, full in names if full.startswith(word.lower())]
    if len(numbers) != 1:
        raise InvalidArgument(f"invalid {name} {word!r}")
    return numbers[0]


def _check_ranges(calendar: StructuredCalendarSpec) -> None:
    for name, (least, most, *_) in FIELDS.items():
        for span in getattr(calendar, name):
            if not least <= span.start <= (span.end or span.start) <= most or span.step < 0:
                raise InvalidArgument(f"invalid {name}: it must run upwards within {least}-{most}")
