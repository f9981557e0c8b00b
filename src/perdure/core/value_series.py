"""What a run remembers of a large value, to know its next version. See `value_store`."""

from perdure.core.record import Value


class Series(Value, frozen=True):
    version: int  # of the latest, from 0
    path: tuple[int, ...]  # the numbers of the values that the latest builds on, and then its own
    samples: tuple[tuple[int, bytes], ...]  # of the latest, each with its place
