"""Long work, done a slice at a time so that the engine serves other calls in between.

Such work is a generator, which yields the effort that it has just spent. The unit is about what
it takes to copy one small event.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, Protocol, TypeAlias, TypeVar

from temporalio.api.history.v1 import HistoryEvent

from perdure.core.records import Records

T = TypeVar("T")
Sliced: TypeAlias = Generator[int, None, T]

EFFORT_OF_A_SLICE = 1000
EFFORT_OF_A_ROW = 5
EFFORT_OF_A_RUN = 40  # to start or to close it
_BYTES_PER_EFFORT = 2048


class Staging(Records, Protocol):
    """The records, for work that spans commits. What it has read may have changed since."""

    # The keys of runs that have rows and no record. The rows are removed if the work is given up.
    drafts: set[int]

    def do(self, action: Callable[[Records], T]) -> T:
        """Change records that others can see. It is run again if its commit fails."""


def effort_of(event: HistoryEvent) -> int:
    return effort_of_bytes(event.ByteSize())


def effort_of_bytes(size: int) -> int:
    return 1 + size // _BYTES_PER_EFFORT


def one_slice(events: Iterable[HistoryEvent], extra: int) -> Iterator[HistoryEvent]:
    """The first of them, as many as fit if each takes `extra` effort too."""
    left = EFFORT_OF_A_SLICE
    for event in events:
        yield event
        if (left := left - effort_of(event) - extra) <= 0:
            return


def at_once(work: Sliced[Any]) -> None:
    for _ in work:
        pass
