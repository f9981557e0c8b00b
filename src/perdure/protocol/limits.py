"""Reading and editing the limits that the engine holds across all workers."""

from perdure.core.time import Instant
from perdure.protocol.messages import Message


class SetLimit(Message):
    """An operator's rule, in place of the code's. One with no number is removed."""

    namespace: str
    name: str
    concurrent: int | None = None
    rate: int | None = None
    per_seconds: float = 1


class ListLimits(Message):
    namespace: str
    with_unused: bool = False  # those that a worker has declared, and no call has met yet


class KeyLoad(Message):
    key: str
    running: int
    waiting: int


class LimitState(Message):
    name: str
    concurrent: int | None
    rate: int | None
    per_seconds: float
    set_by_operator: bool
    running: int
    waiting: int
    busiest_keys: list[KeyLoad]
    used: int = 0  # of its rate, within the last period; under the busiest key, if it has keys
    held_until: Instant = 0


class Limits(Message):
    entries: list[LimitState]
