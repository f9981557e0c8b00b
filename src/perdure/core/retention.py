"""What is removed once it is old, and the records that pace the removal."""

from typing import TypeAlias

from perdure.core.activity.state import Activity
from perdure.core.record import Document
from perdure.core.records import Records
from perdure.core.schedule.state import Schedule
from perdure.core.time import MINUTE, Instant
from perdure.core.workflow import starting
from perdure.core.workflow.state import Workflow

# Close time, start time and key: the order in which runs expire.
Position: TypeAlias = tuple[Instant, Instant, int]
BEGINNING: Position = (0, 0, 0)

# An open chain keeps this many of its earlier runs. All of them would be too many, since a cron
# workflow never ends.
EARLIER_RUNS_KEPT = 20
QUEUE_MEMORY = 60 * MINUTE
_SCHEDULED_BY = " by schedule "


class Sweep(Document, frozen=True):
    """How far retention has come with one kind of execution, after which it is named."""

    LABEL = "sweep"

    due_at: Instant
    after: Position = BEGINNING
    begin_again_at: Instant = 0
    has_passed_over: bool = False  # some runs before `after` were still needed
    effort: int = 0  # of the next step, in rows
    # Runs that are gone, whose history, activities and parts are not yet.
    remains: tuple[int, ...] = ()

    def wake_at(self) -> Instant:
        return self.due_at


class Shrink(Document, frozen=True):
    """Rows have been removed, so a SQLite file has space to give back."""

    LABEL = "shrink"

    due_at: Instant

    def wake_at(self) -> Instant:
        return self.due_at


class QueueSweep(Document, frozen=True):
    """It exists while a namespace has queues that only their pollers keep."""

    LABEL = "queue sweep"

    due_at: Instant
    after: str = ""
    has_passed_over: bool = False

    def wake_at(self) -> Instant:
        return self.due_at


def scheduled_request_id(unique: str, schedule: str) -> str:
    """By this, a run leads back to the schedule that may still want its outcome."""
    return f"{unique}{_SCHEDULED_BY}{schedule[:200]}"


def is_needed(records: Records, run: Activity | Workflow, cutoff: Instant) -> bool:
    """For a run that closed before the cutoff."""
    if isinstance(run, Activity):
        return _is_awaited_by_schedule(records, run, run.run_id)
    while not (run.next_run_id or run.reset_run_id):
        if run.parent is None:
            return _is_awaited_by_schedule(records, run, run.first_run_id)
        # A reset of the parent would ask for this outcome again.
        parent = records.get(Workflow, run.parent.key)
        if parent is None:
            return False
        if not 0 < parent.closed_at <= cutoff:
            return True
        run = parent
    current = starting.current(records, run.namespace, run.id)
    return (
        current is not None
        and not current.closed_at
        and current.first_run_id == run.first_run_id
        and current.generation - run.generation <= EARLIER_RUNS_KEPT
    )


def _is_awaited_by_schedule(records: Records, run: Activity | Workflow, run_id: str) -> bool:
    name = run.request_id.partition(_SCHEDULED_BY)[2]
    schedule = records.get(Schedule, Schedule.key_for(run.namespace, name)) if name else None
    return schedule is not None and any(started.run_id == run_id for started in schedule.running)
