"""The stored state of a schedule."""

from enum import IntEnum

from perdure.core.record import Document, Value
from perdure.core.time import DAY, SECOND, Instant, Span
from perdure.core.workflow.state import Status

DEFAULT_CATCH_UP: Span = 365 * DAY
SHORTEST_CATCH_UP: Span = 10 * SECOND
# Temporal's only action starts a workflow. With this key in its memo it starts an activity, and
# the value is a JSON object with the timeouts of a StartActivityExecutionRequest.
ACTIVITY_MEMO = "perdure.activity"
MAX_RUNS_MEMO = "perdure.max_runs"  # as it was defined, while `remaining` counts down


class Overlap(IntEnum):
    """The numbers are Temporal's."""

    DEFAULT = 0
    SKIP = 1
    BUFFER_ONE = 2
    BUFFER_ALL = 3
    CANCEL_OTHER = 4
    TERMINATE_OTHER = 5
    ALLOW_ALL = 6


class Due(Value, frozen=True):
    """A time that has come, and has not started yet."""

    nominal: Instant
    at: Instant  # with jitter
    overlap: Overlap = Overlap.DEFAULT
    manual: bool = False  # triggered or backfilled, so neither a pause nor a limit holds it


class Backfill(Value, frozen=True):
    after: Instant
    until: Instant
    overlap: Overlap


class Started(Value, frozen=True):
    is_activity: bool
    id: str
    run_id: str
    due_at: Instant
    started_at: Instant
    exclusive: bool  # later times overlap with it
    status: Status = Status.RUNNING


class Trigger(Value, frozen=True):
    """What became of a trigger, for a caller who sends it again."""

    request_id: str
    started_id: str
    is_waiting: bool


class Schedule(Document, frozen=True):
    """Each start is stored with the progress that it makes, so a time fires once."""

    LABEL = "schedule"

    created_at: Instant
    after: Instant  # the spec's times up to here have been dealt with
    spec: bytes = b""
    overlap: Overlap = Overlap.SKIP
    catch_up: Span = DEFAULT_CATCH_UP
    pause_on_failure: bool = False
    keeps_id: bool = False
    paused: bool = False
    note: str = ""
    remaining: int | None = None
    search_attributes: bytes = b""
    updated_at: Instant = 0
    revision: int = 1  # of what an update replaces
    requests: tuple[str, ...] = ()  # the id of the one that created it, then the latest
    check_at: Instant = 0
    waiting: tuple[Due, ...] = ()
    backfills: tuple[Backfill, ...] = ()
    running: tuple[Started, ...] = ()
    recent: tuple[Started, ...] = ()
    started: int = 0
    missed: int = 0
    skipped: int = 0
    dropped: int = 0
    trouble: str = ""  # why the latest start was refused
    triggers: tuple[Trigger, ...] = ()  # the latest

    def wake_at(self) -> Instant:
        return self.check_at

    def is_active(self) -> bool:
        return not self.paused and self.remaining != 0

    def is_occupied(self) -> bool:
        return any(run.exclusive for run in self.running)


class ScheduleBody(Document, frozen=True):
    """The parts that can be large, which are not written again at each start."""

    LABEL = "schedule body"

    action: bytes  # a NewWorkflowExecutionInfo
    memo: bytes


class LastOutcome(Document, frozen=True):
    """What the schedule's next workflow is told of the earlier ones."""

    LABEL = "schedule outcome"

    result: bytes = b""
    failure: bytes = b""


class Declaration(Value, frozen=True):
    build: str
    since: Instant  # when its worker started
    create: bytes  # a CreateScheduleRequest


class DeclaredSchedule(Document, frozen=True):
    """One that workers' code declares, and that is kept in step with those that are alive."""

    LABEL = "declared schedule"

    by_lease: dict[int, Declaration]
    latest: Declaration  # to have been applied
    neighbours: tuple[str, ...]  # the other names that its worker knew on that queue
    check_at: Instant = 0
    stopped: Schedule | None = None  # as it was, in case a worker declares it again

    def wake_at(self) -> Instant:
        return self.check_at
