"""The engine in memory, on a clock that skips."""

from collections.abc import Callable

from perdure.core.time import Instant
from perdure.runtime.embedded import Embedded
from perdure.store import Store
from perdure.store.sqlite import file
from perdure.testing.skipping_engine import SkippingEngine


class Skipping(Embedded):
    engine: SkippingEngine

    def __init__(self, start: Instant, callers_are_idle: Callable[[], bool]) -> None:
        super().__init__(file.MEMORY)
        self._start = start
        self._callers_are_idle = callers_are_idle
        self.open()

    def _new_engine(self, store: Store) -> SkippingEngine:
        self.engine = SkippingEngine(store, self.settings, self._start, self._callers_are_idle)
        return self.engine
