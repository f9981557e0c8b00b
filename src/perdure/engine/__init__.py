"""Runs calls in batches: one transaction each, and replies only once it is on disk.

Calls wait in `lanes`. In each turn the `committer` runs those that wait against one `Batch`, fires
the `timers` that are due, passes new tasks through `admission`, and lets `dispatch` give them to
polls. It then commits, and replies. A long poll that has no answer yet stays in `waiting`.
"""

from perdure.engine import workflows  # noqa: F401 (it registers its wakers)
from perdure.engine.batch import Batch
from perdure.engine.clock import Clock
from perdure.engine.committer import Observer
from perdure.engine.engine import Engine
from perdure.engine.operations import UNFINISHED, Operation, Poll, Read, Step, Watch
from perdure.store import Listed, Reader

__all__ = [
    "UNFINISHED",
    "Batch",
    "Clock",
    "Engine",
    "Listed",
    "Observer",
    "Operation",
    "Poll",
    "Read",
    "Reader",
    "Step",
    "Watch",
]
