"""What processes tell each other of their commits."""

from typing import Any

from msgspec import Struct

from perdure.core.record import QueueKey
from perdure.core.time import NEVER, Instant


class News(Struct, array_like=True):
    keys: set[int | str | tuple[Any, ...]] = set()
    queues: set[QueueKey] = set()
    kept_in: set[QueueKey] = set()
    next_timer: Instant = NEVER  # of those that were set
    # A process that dies tells nobody of the tasks and timers that it had claimed.
    is_doubtful: bool = False
    is_unknown: bool = False  # anything may have changed

    def add(self, other: "News") -> None:
        self.keys |= other.keys
        self.queues |= other.queues
        self.kept_in |= other.kept_in
        self.next_timer = min(self.next_timer, other.next_timer)

    def __bool__(self) -> bool:
        return bool(self.keys or self.queues or self.is_doubtful or self.is_unknown)
