"""Runs long work a slice in each turn of the engine, as one call."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

from msgspec.structs import replace

from perdure.core.record import Record
from perdure.core.records import Records
from perdure.core.retention import Sweep
from perdure.core.time import MINUTE
from perdure.core.workflow.slices import EFFORT_OF_A_SLICE, Sliced, Staging
from perdure.core.workflow.state import Update
from perdure.engine import UNFINISHED, Batch, Step, retention

T = TypeVar("T")
# It gives the step that ends the call. Like any step, that may have to run more than once.
Work: TypeAlias = Callable[[Staging], Sliced[Step]]

_GIVEN_UP_AFTER = 10 * MINUTE


class _Staging:
    """Stands for the batch of the present turn, and remembers what the slice does to it."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.drafts: set[int] = set()
        self.actions: list[Callable[[Records], Any]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self.batch, name)

    def do(self, action: Callable[[Records], T]) -> T:
        self.actions.append(action)
        return action(self.batch)

    def put(self, record: Record) -> None:
        def put(records: Records) -> None:
            if type(record) is Update:  # the only kind that a draft writes more than once
                records.get(Update, record.key)
            records.put(record)

        self.do(put)


class InSlices:
    """A step that keeps its place between turns.

    Each slice that writes also stores a sweep. That shows the next turn whether the slice was
    committed, and removes the rows of the drafts if this process dies before they are runs.
    """

    def __init__(self, work: Work) -> None:
        self._work = work
        self._slices: Sliced[Step] | None = None

    def __call__(self, batch: Batch) -> Any:
        if self._slices is None or not self._take_up(batch):
            self._begin(batch)
        return self._end_turn(batch)

    def _begin(self, batch: Batch) -> None:
        self._staging = _Staging(batch)
        self._slices = self._work(cast(Staging, self._staging))
        self._last_step: Step | None = None
        self._sweep: Sweep | None = None
        self._committed: Sweep | None = None
        self._advance()

    def _take_up(self, batch: Batch) -> bool:
        """False if the work must begin again."""
        self._staging.batch = batch
        if self._sweep is None:
            is_read_only = not (self._staging.actions or self._staging.drafts)
            if is_read_only and self._last_step is None:
                self._advance()
                return True
            return False
        # As a query, this meets the other calls' conflicts before they could end the generator.
        found = batch.read().load(Sweep, self._sweep.key)
        stored = batch.adopt([found])[0] if found else None
        if stored == self._sweep and self._last_step is None:
            self._committed = stored
            self._staging.actions.clear()
            self._advance()
            return True
        # On SQLite, a failed batch may also have lost the keys that it reserved.
        if stored is None or stored != self._committed or not batch.store.database.is_optimistic:
            return False
        for action in self._staging.actions:
            action(batch)
        return True

    def _advance(self) -> None:
        assert self._slices is not None
        effort = 0
        try:
            while effort < EFFORT_OF_A_SLICE:
                effort += next(self._slices)
        except StopIteration as end:
            self._last_step = end.value
        except BaseException:
            self._slices = None
            raise

    def _end_turn(self, batch: Batch) -> Any:
        if self._last_step is not None:
            if self._committed is not None:
                batch.remove(self._committed)
            return self._last_step(batch)
        if self._sweep or self._staging.actions or self._staging.drafts:
            sweep = retention.remains_of(batch, self._staging.drafts, batch.now + _GIVEN_UP_AFTER)
            if last := self._sweep:  # it is due later than the last, so that no two are alike
                sweep = replace(sweep, key=last.key, due_at=max(sweep.due_at, last.due_at + 1))
            self._sweep = sweep
            batch.put(self._sweep)
        return UNFINISHED
