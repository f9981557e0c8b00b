"""The server's numbers: plain counts on the hot paths, put in Prometheus's format on request.

Each count is written by one thread, so none needs a lock.
"""

import logging
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from perdure.core.activity.state import STATUS, STATUS_NAMES, Activity
from perdure.core.time import SECOND

log = logging.getLogger("perdure.server")

MOST_LABEL_SETS = 500
OTHER = "(other)"
COMMIT_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
WAIT_BOUNDS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 5, 15, 60, 300, 1800, 7200)


class Histogram:
    __slots__ = ("bounds", "counts", "total")

    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.total = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(self.bounds, seconds)] += 1
        self.total += seconds


class Metrics:
    def __init__(self) -> None:
        # By the type of the request, and that of the reply or refusal.
        self.calls: defaultdict[tuple[type, type], int] = defaultdict(int)
        self.commits = Histogram(COMMIT_BOUNDS)
        # By namespace and type, then by kind and status.
        self.outcomes: defaultdict[tuple[str, str], Counter[tuple[str, str]]] = defaultdict(Counter)
        # By namespace and type.
        self.retries: defaultdict[tuple[str, str], int] = defaultdict(int)
        # By namespace and queue.
        self.waits: defaultdict[tuple[str, str], Histogram] = defaultdict(
            lambda: Histogram(WAIT_BOUNDS)
        )

    def on_commit(self, changes: Iterable[tuple[Any, Any]], seconds: float) -> None:
        """The engine's observer."""
        try:
            self.commits.add(seconds)
            for before, after in changes:
                if type(after) is Activity:
                    self._note_activity(before, after)
        except Exception:
            log.exception("cannot count a commit")

    def _note_activity(self, before: Activity | None, after: Activity) -> None:
        if after.pickups > (before.pickups if before else 0) and after.started_at:
            wait = max(after.started_at - after.due_at, 0) / SECOND
            self.waits[_labels(self.waits, after.namespace, after.options.queue)].add(wait)
        if before and after.attempt > before.attempt:
            self.retries[_labels(self.retries, after.namespace, after.type)] += 1
        if after.closed_at and not (before and before.closed_at):
            outcomes = self.outcomes[_labels(self.outcomes, after.namespace, after.type)]
            outcomes["activity", STATUS_NAMES[STATUS[after.phase]]] += 1


def _labels(series: dict[tuple[str, str], Any], namespace: str, name: str) -> tuple[str, str]:
    """Users choose these names, and some put an id in each."""
    labels = namespace, name
    return labels if len(series) < MOST_LABEL_SETS or labels in series else (OTHER, OTHER)
