"""Times as users write and read them."""

import math
from datetime import UTC, datetime, timedelta
from typing import TypeAlias

from perdure.core.errors import InvalidArgument
from perdure.core.time import LONGEST_SPAN, SECOND, Instant, Span

Duration: TypeAlias = float | timedelta
_EPOCH = datetime.fromtimestamp(0, UTC)


def to_span(value: Duration, name: str, *, zero_ok: bool = False) -> Span:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise TypeError(f"{name} takes seconds or a timedelta, not {value!r}")
    if not (seconds > 0 or (zero_ok and seconds == 0)):
        least = "cannot be negative" if zero_ok else "must be more than zero"
        raise InvalidArgument(f"{name} {least}, and is {value!r}")
    return math.ceil(round(min(seconds * SECOND, LONGEST_SPAN), 3))


def to_timedelta(span: Span) -> timedelta | None:
    return timedelta(microseconds=span) if span else None


def to_datetime(instant: Instant) -> datetime:
    return _EPOCH + timedelta(microseconds=instant)


def optional_datetime(instant: Instant) -> datetime | None:
    return to_datetime(instant) if instant else None
