"""A batch operation: one action on many executions, a few at a time."""

from perdure.core.record import Document
from perdure.core.time import DAY, SECOND, Instant, Span

FASTEST = 1000.0  # actions a second, and the default
SLOWEST = 0.001
KEPT_FOR = 30 * DAY
_STEPS_PER_SECOND = 20


class BatchJob(Document, frozen=True):
    """Its progress. Each step stores this with what it did, so a crash repeats nothing."""

    LABEL = "batch job"

    type: int  # Temporal's BatchOperationType
    rate: float
    started_at: Instant
    due_at: Instant
    after: tuple[Instant, Instant, int]  # how far down the list a filter has come
    completed: int = 0
    failed: int = 0
    closed_at: Instant = 0
    stopped: bool = False
    skipped: int = 0  # it had nothing to do to them

    def wake_at(self) -> Instant:
        return self.closed_at + KEPT_FOR if self.closed_at else self.due_at

    def step_size(self) -> int:
        return max(1, int(self.rate / _STEPS_PER_SECOND))

    def pause_after(self, actions: int, now: Instant) -> Span:
        # A step that is late shows a busy engine, where steps back to back would starve callers.
        giving_way = min(4 * (now - self.due_at), SECOND)
        return max(round(actions * SECOND / self.rate), SECOND // _STEPS_PER_SECOND, giving_way)


class BatchOrder(Document, frozen=True):
    """The job's request, apart from it so that steps do not write it again."""

    LABEL = "batch order"

    request: bytes
    resumes: str = ""  # a kind of execution, in place of one of Temporal's operations
    force: bool = False  # as for one resume
