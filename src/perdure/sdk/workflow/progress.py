"""How far a run's maps have come. The engine stores that, and allows their steps more events."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from perdure.core.workflow.state import MOST_FAILURES, MOST_MAPS, MapProgress
from perdure.sdk.errors import ExecutionError

_MOST_UNFOLDED = 20  # the console shows the items of a larger map only as its progress


class Holder(Protocol):
    """What a map needs of its run."""

    maps: int
    changed_maps: "dict[Progress, None]"


class Progress:
    def __init__(self, run: Holder, name: str, total: int) -> None:
        outer = current.get()
        is_inner = outer is not None and outer.is_folded
        # Small ones leave room for the large ones that may follow.
        has_room = run.maps < (MOST_MAPS if total > _MOST_UNFOLDED else MOST_MAPS // 2)
        self._is_told = has_room and not is_inner
        self.is_folded: bool = is_inner or (has_room and total > _MOST_UNFOLDED)
        run.maps += self._is_told
        self._run, self._about = run, (run.maps, name[:200], total)
        self._done = self._failed = 0
        self._failures: list[tuple[int, str, str]] = []
        self._is_over = False
        self._note_change()

    def count(self) -> None:
        self._done += 1
        self._note_change()

    def count_failure(self, place: int, error: Exception) -> None:
        self._failed += 1
        if len(self._failures) < MOST_FAILURES:
            step = error._failure if isinstance(error, ExecutionError) else None
            kind = step and ("activity" if step.HasField("activity_failure_info") else "workflow")
            self._failures.append((place, kind or "", getattr(error, "id", "") if step else ""))
        self.count()

    def end(self) -> None:
        self._is_over = True
        self._note_change()

    def _note_change(self) -> None:
        if self._is_told:
            self._run.changed_maps[self] = None

    def report(self) -> MapProgress:
        counts = self._done, self._failed, tuple(self._failures)
        return MapProgress(*self._about, *counts, self._is_over, self.is_folded)


current: ContextVar[Progress | None] = ContextVar("perdure.map", default=None)


def begin(run: Holder, name: str, total: int) -> Progress:
    """Within a `scope`. The steps that this task and its new ones then make are the map's."""
    current.set(progress := Progress(run, name, total))
    return progress


@contextmanager
def scope() -> Iterator[None]:
    outer = current.get()
    try:
        yield
    finally:
        if (own := current.get()) is not outer and own is not None:
            own.end()
            current.set(outer)
