"""The stored state of an activity, and what follows from it."""

from enum import IntEnum
from typing import Any

from msgspec.structs import replace
from temporalio.api.enums.v1 import ActivityExecutionStatus

from perdure.core import ids, routes
from perdure.core.limit_counters import LINE
from perdure.core.options import Options
from perdure.core.record import ACTIVITY_QUEUE, Place, Record, Value
from perdure.core.retry import RetryStop
from perdure.core.stream.state import Streams
from perdure.core.time import NEVER, Instant, Span

LOGGED_FIRST = 5
LOGGED_LATEST = 20
_HOT_BYTES = 8 * 1024


class Phase(IntEnum):
    SCHEDULED = 1
    PAUSED = 2
    STARTED = 3
    PAUSE_REQUESTED = 4
    RESET_REQUESTED = 5
    CANCEL_REQUESTED = 6
    COMPLETED = 7
    FAILED = 8
    CANCELED = 9
    TERMINATED = 10
    TIMED_OUT = 11

    @property
    def text(self) -> str:
        words = self.name.lower().replace("_", " ")
        return f"running, with a {words}" if words.endswith("requested") else words


SCHEDULED, PAUSED, STARTED, COMPLETED = (
    Phase.SCHEDULED,
    Phase.PAUSED,
    Phase.STARTED,
    Phase.COMPLETED,
)
RUNNING = frozenset({STARTED, Phase.PAUSE_REQUESTED, Phase.RESET_REQUESTED, Phase.CANCEL_REQUESTED})
FAILED = frozenset({Phase.FAILED, Phase.TIMED_OUT})
STATUS = {
    phase: ActivityExecutionStatus.Value(
        "ACTIVITY_EXECUTION_STATUS_"
        + ("RUNNING" if phase in RUNNING or phase is SCHEDULED else phase.name)
    )
    for phase in Phase
}

STATUS_NAMES: dict[int, str] = {
    number: name.removeprefix("ACTIVITY_EXECUTION_STATUS_").title().replace("_", "")
    for name, number in ActivityExecutionStatus.items()
}


class Standing(IntEnum):
    """How the counters of an activity's limits count it."""

    OUTSIDE = 0
    QUEUED = 1  # it has `tickets`, and waits at the next counter if there is one
    RUNNING = 2


class ActivityInput(Value, frozen=True):
    """What the caller sent, as encoded messages. The engine never looks inside."""

    payloads: bytes = b""
    header: bytes = b""
    user_metadata: bytes = b""

    def size(self) -> int:
        return len(self.payloads) + len(self.header) + len(self.user_metadata)


class LargeInput(Record, frozen=True):
    """An input in a row of its own, so that transitions do not write it again."""

    key: tuple[str, int]  # "brief", the activity's key
    input: ActivityInput


class AttemptOwner(Value, frozen=True):
    """Who picked an attempt up."""

    identity: str = ""
    lease: int = 0
    poll: int = 0  # which of the lease's polls, to tell a lost reply from one on its way
    sdk: str = ""  # its name and version, with a slash between


class Owner(Value, frozen=True):
    """The workflow run that scheduled an activity."""

    key: int
    id: str
    run_id: str
    type: str


class Reset(Value, frozen=True):
    keep_paused: bool = False
    clear_heartbeat: bool = False
    restore_options: bool = False


class Pause(Value, frozen=True):
    identity: str
    reason: str
    at: Instant
    request_id: str = ""


class Cancellation(Value, frozen=True):
    identity: str
    reason: str
    event_id: int = 0  # of the workflow's request


class Reports(Value, frozen=True):
    """What the latest attempt to do so has told while it ran."""

    pickup: int
    attempt: int  # as its chunks show it, which a reset does not rewind
    count: int = 0
    spent: tuple[tuple[str, int], ...] = ()  # by counter, in place of its `costs`


class Attempt(Record, frozen=True):
    """An entry of the attempt log."""

    key: tuple[int, int]  # the activity's key, and the entry's number from 1
    attempt: int
    worker: str
    started_at: Instant
    ended_at: Instant
    failure: bytes


class Activity(Record, frozen=True):
    key: int
    namespace: str
    id: str
    run_id: str
    generation: int  # counts the runs of this id; in a workflow, its scheduled event's id
    type: str
    request_id: str
    options: Options
    input: ActivityInput | None  # None: see LargeInput
    created_at: Instant
    updated_at: Instant
    due_at: Instant  # when the next attempt may start
    owner: Owner | None = None
    phase: Phase = SCHEDULED
    version: int = 1
    attempt: int = 1
    pickups: int = 0  # fences tokens; unlike `attempt`, a reset does not rewind it
    started_at: Instant = 0
    worker: AttemptOwner = AttemptOwner()
    ended_at: Instant = 0  # of the latest attempt that ended
    closed_at: Instant = 0
    outcome: bytes = b""  # Payloads if completed, otherwise a Failure
    retry_stop: RetryStop = RetryStop.NONE
    unlogged: bool = False  # the latest pickup is not in the attempt log
    failures: int = 0
    last_failure: bytes = b""
    backoff: Span = 0
    backoff_is_workers: bool = False
    heartbeat_details: bytes = b""
    heartbeat_at: Instant = 0
    heartbeats: int = 0
    heartbeat_check_at: Instant = 0  # it lags, so that a heartbeat moves no timer
    original_options: Options | None = None
    reset: Reset | None = None
    pause: Pause | None = None  # the latest, of a workflow's activity
    cancellation: Cancellation | None = None
    last_requests: tuple[tuple[str, str], ...] = ()  # action and request id
    search_attributes: bytes = b""
    links: tuple[bytes, ...] = ()
    superseded: bool = False  # a later run of this id was deleted
    counters: tuple[str, ...] = ()
    standing: Standing = Standing.OUTSIDE
    tickets: int = 0
    rank: int = 0  # orders its queue in place of `due_at`, when fairness keys share it
    failures_at_unpause: int = 0
    next_run_id: str = ""  # if it failed for good, and its id has run again since
    # Later deadlines, for time that the engine missed. A new attempt's own are later still.
    attempt_extended_to: Instant = 0
    heartbeat_extended_to: Instant = 0
    origin: str = ""
    straggles: bool = False  # its last attempt has timed out, and still runs on a live worker
    paused_pickup: int = 0  # the latest that a pause was asked of
    unspent: int = 0  # attempts that a pause stopped, which the retry policy does not count
    hold: str = ""  # which builds may take it, as `routes.Hold` writes that
    waits_for_run: bool = False  # its workflow is paused
    costs: tuple[tuple[str, int], ...] = ()  # by counter, for its limits that have a cost
    reports: Reports | None = None
    streams: Streams | None = None  # a workflow's activity writes to the workflow's
    handling: tuple[str, ...] = ()  # the failure handlers that have led to it
    callbacks: int = 0
    attached: tuple[str, ...] = ()  # the ids of starts that have added links to it

    def cost_at(self, counter: str) -> int:
        return dict(self.costs).get(counter, 1) if self.costs else 1

    def next(self, now: Instant, **changes: Any) -> "Activity":
        return replace(
            self, version=self.version + 1, updated_at=max(now, self.updated_at), **changes
        )

    def token(self) -> bytes:
        return ids.task_token(self.run_id, self.pickups)

    def is_paused(self) -> bool:
        """Or it will be, once its attempt has ended."""
        is_kept = self.reset is not None and self.reset.keep_paused and not self.closed_at
        return is_kept or self.phase in (PAUSED, Phase.PAUSE_REQUESTED)

    def is_failing(self) -> bool:
        """Open, with an attempt that has failed since it was last reset or unpaused."""
        return self.attempt > 1 and self.failures > self.failures_at_unpause and not self.closed_at

    def has_given_up(self) -> bool:
        """A standalone activity that failed or timed out, and has not been run again."""
        return self.phase in FAILED and self.owner is None and not self.next_run_id

    def first_due_at(self) -> Instant:
        return self.created_at + self.options.start_delay

    def deadline(self) -> Instant:
        overall = self.options.schedule_to_close
        return self.first_due_at() + overall if overall else NEVER

    def pickup_deadline(self) -> Instant:
        waiting = self.options.schedule_to_start
        return self.due_at + waiting if waiting and not self.waits_for_run else NEVER

    def attempt_deadline(self) -> Instant:
        deadline = self.started_at + self.options.start_to_close
        return deadline if deadline > self.attempt_extended_to else self.attempt_extended_to

    def heartbeat_deadline(self) -> Instant:
        if not (silence := self.options.heartbeat):
            return NEVER
        return max(max(self.started_at, self.heartbeat_at) + silence, self.heartbeat_extended_to)

    def wake_at(self) -> Instant:
        if self.closed_at:
            return 0
        if self.phase in RUNNING:
            wake = self.attempt_deadline()
            if 0 < self.heartbeat_check_at < wake:
                wake = self.heartbeat_check_at
        elif self.phase is PAUSED:
            wake = NEVER
        else:
            wake = self.due_at if self.due_at > self.updated_at else self.pickup_deadline()
        if self.options.schedule_to_close:
            wake = min(wake, self.deadline())
        return 0 if wake == NEVER else wake

    def is_ready(self) -> bool:
        is_due = self.phase is SCHEDULED and self.due_at <= self.updated_at
        return is_due and not (self.straggles or self.waits_for_run)

    def place(self) -> Place | None:
        if self.phase is not SCHEDULED or self.due_at > self.updated_at or self.straggles:
            return None
        if self.waits_for_run:
            return None
        route = routes.route(self.type, self.origin, self.hold)
        queue = (self.namespace, self.options.queue, ACTIVITY_QUEUE)
        if self.counters:
            if self.standing is not Standing.QUEUED:
                return None
            if self.tickets < len(self.counters):
                queue, route = (
                    (self.namespace, self.counters[self.tickets], LINE),
                    routes.ANY_WORKER,
                )
        return queue, self.options.priority.level(), self.rank or self.due_at, self.key, route

    def waiting_since(self) -> Instant:
        return self.due_at

    def held_by(self) -> int:
        return self.worker.lease if self.phase in RUNNING else 0

    def is_hot(self) -> bool:
        return self.phase in RUNNING and len(self.heartbeat_details) < _HOT_BYTES
