"""Runs calls in batches: one transaction each, and replies only once it is on disk."""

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
