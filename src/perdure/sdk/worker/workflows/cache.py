"""The runs that a worker holds between their tasks, so that they need no replay."""

import time
from collections import OrderedDict
from collections.abc import Iterator

from perdure.sdk.workflow.run import Run

_MOST_BYTES = 256 * 1024 * 1024
_RUN_BYTES = 16 * 1024  # of one that holds no values
_IDLE_AFTER_SECONDS = 1


class RunCache:
    """It is bounded by an estimate of memory, and by `most_runs` if that is given."""

    def __init__(self, most_runs: int | None) -> None:
        self._most_runs = _MOST_BYTES // _RUN_BYTES if most_runs is None else most_runs
        self._entries: OrderedDict[str, tuple[Run, int, float]] = OrderedDict()
        self._bytes = 0
        self.is_enabled = self._most_runs > 0

    def __contains__(self, run_id: str) -> bool:
        return run_id in self._entries

    def take(self, run_id: str) -> Run | None:
        run, size, _ = self._entries.pop(run_id, (None, 0, 0))
        self._bytes -= size
        return run

    def put(self, run: Run) -> Iterator[Run] | None:
        """Gives those that have had to go, if any."""
        # A run has dropped most of a long history's values, and is the dearest to replay.
        size = min(_RUN_BYTES + run.value_bytes, _MOST_BYTES // 16)
        self._entries[run.run_id] = run, size, time.monotonic()
        self._bytes += size
        return self.drain(until_it_fits=True) if self._free() < 0 else None

    def drain(self, until_it_fits: bool = False) -> Iterator[Run]:
        while self._entries and not (until_it_fits and self._free() >= 0):
            _, (run, size, _) = self._entries.popitem(last=False)
            self._bytes -= size
            yield run

    def _free(self) -> int:
        return min(self._most_runs - len(self._entries), (_MOST_BYTES - self._bytes) // _RUN_BYTES)

    def room(self, most: int, out: int) -> int:
        """How many runs can join, beside those that are `out`, and evict none that is awake."""
        room, idle_before = self._free() - out, time.monotonic() - _IDLE_AFTER_SECONDS
        for _, _, used_at in self._entries.values():
            if room >= most or used_at > idle_before:
                break
            room += 1
        return max(min(room, most), 0) if self.is_enabled else most
