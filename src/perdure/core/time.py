"""Time as whole microseconds, where zero means unset."""

from typing import TypeAlias

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from perdure.core.errors import InvalidArgument

Instant: TypeAlias = int  # since the Unix epoch
Span: TypeAlias = int

MILLISECOND: Span = 1_000
SECOND: Span = 1_000_000
MINUTE: Span = 60 * SECOND
DAY: Span = 24 * 60 * MINUTE
LONGEST_SPAN: Span = 100 * 365 * DAY
NEVER: Instant = 2**62


def read_span(duration: Duration, name: str) -> Span:
    seconds, nanos = duration.seconds, duration.nanos
    if seconds < 0 or nanos < 0:
        raise InvalidArgument(f"{name} cannot be negative")
    # Rounded up, so that a tiny timeout does not turn into no timeout.
    return min(seconds * SECOND - (-nanos // 1000), LONGEST_SPAN)


def time_fields(time: Span | Instant) -> dict[str, int]:
    """Those of a Duration or a Timestamp. A message takes these faster than another message."""
    return {"seconds": time // SECOND, "nanos": time % SECOND * 1000}


def duration(span: Span) -> Duration:
    return Duration(**time_fields(span))


def timestamp(instant: Instant) -> Timestamp | None:
    if not instant:
        return None
    return Timestamp(**time_fields(instant))
