"""The server's numbers: plain counts on the hot paths, put in Prometheus's format on request.

Each count is written by one thread, so none needs a lock.
"""

import logging
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeAlias

from perdure.core.activity import state as activity
from perdure.core.activity.state import Activity
from perdure.core.nexus import state as nexus
from perdure.core.nexus.state import Delivery, Operation
from perdure.core.time import SECOND
from perdure.core.workflow import state as workflow
from perdure.core.workflow.state import Workflow

log = logging.getLogger("perdure.server")

Labels: TypeAlias = tuple[str, ...]

MOST_LABEL_SETS = 1000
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
        # The rest are by namespace, then a name that users choose, then words of our own.
        self.outcomes: defaultdict[Labels, int] = defaultdict(int)  # type, kind, status
        self.retries: defaultdict[Labels, int] = defaultdict(int)  # type
        self.deliveries: defaultdict[Labels, int] = defaultdict(int)  # purpose, outcome
        self.waits: defaultdict[Labels, Histogram] = defaultdict(  # queue, kind
            lambda: Histogram(WAIT_BOUNDS)
        )

    def on_commit(self, changes: Iterable[tuple[Any, Any]], seconds: float) -> None:
        """The engine's observer."""
        try:
            self.commits.add(seconds)
            for before, after in changes:
                if type(after) is Activity:
                    self._note_activity(before, after)
                elif type(before) is Activity and before.owner and not before.closed_at:
                    self._note_outcome(before, "activity", "Completed")  # which leaves no row
                elif type(after) is Workflow:
                    self._note_workflow(before, after)
                elif (
                    type(after) is Operation
                    and after.closed_at
                    and not (before and before.closed_at)
                ):
                    self._note_outcome(after, "operation", nexus.STATUS_NAMES[after.status])
                elif type(after) is Delivery and before and after.attempts > before.attempts:
                    how = "retried" if not after.is_over() else after.stage.name.lower()
                    self.deliveries[after.namespace, after.purpose.name.lower(), how] += 1
        except Exception:
            log.exception("cannot count a commit")

    def _note_activity(self, before: Activity | None, after: Activity) -> None:
        if before and before.run_id != after.run_id:  # it has completed, and the next has its row
            self._note_outcome(before, "activity", "Completed")
            before = None
        if after.pickups > (before.pickups if before else 0) and after.started_at:
            labels = _bounded(self.waits, after.namespace, after.options.queue, "activity")
            self.waits[labels].add(max(after.started_at - after.due_at, 0) / SECOND)
        if before and after.attempt > before.attempt:
            self.retries[_bounded(self.retries, after.namespace, after.type)] += 1
        if after.closed_at and not (before and before.closed_at):
            self._note_outcome(
                after, "activity", activity.STATUS_NAMES[activity.STATUS[after.phase]]
            )

    def _note_workflow(self, before: Workflow | None, after: Workflow) -> None:
        task = after.task
        if task and task.started_at and after.pickups > (before.pickups if before else 0):
            labels = _bounded(self.waits, after.namespace, after.queue, "workflow")
            self.waits[labels].add(max(task.started_at - task.due_at, 0) / SECOND)
        if after.closed_at and not (before and before.closed_at):
            self._note_outcome(after, "workflow", workflow.STATUS_NAMES[after.status])

    def _note_outcome(self, run: Activity | Workflow | Operation, kind: str, status: str) -> None:
        self.outcomes[_bounded(self.outcomes, run.namespace, run.type, kind, status)] += 1


def _bounded(series: dict[Labels, Any], *labels: str) -> Labels:
    """Some users put an id in each name."""
    has_room = len(series) < MOST_LABEL_SETS or labels in series
    return labels if has_room else (OTHER, OTHER, *labels[2:])
