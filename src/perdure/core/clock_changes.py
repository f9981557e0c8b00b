"""Where a time zone's clocks change."""

from bisect import bisect_left
from datetime import datetime


def unchanged_until(local: datetime, end: int) -> int:
    """The first second at which the clocks change or a repeated hour ends, or else `end`.

    It suits periods of up to some weeks, in which the clocks do not change and change back.
    """

    def has_changed(second: int) -> bool:
        then = datetime.fromtimestamp(second, local.tzinfo)
        return (then.utcoffset(), then.fold) != (local.utcoffset(), local.fold)

    if not has_changed(end - 1):
        return end
    start = int(local.timestamp())
    return start + bisect_left(range(start, end), True, key=has_changed)
