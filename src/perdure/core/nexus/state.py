"""The stored state of endpoints, operations and deliveries."""

from enum import IntEnum
from typing import Any, ClassVar

from msgspec.structs import replace
from temporalio.api.enums.v1 import TaskQueueType

from perdure.core import ids, routes
from perdure.core.activity.state import Owner
from perdure.core.record import Document, Part, Place, QueueKey, Record, Value
from perdure.core.time import NEVER, Instant, Span

NEXUS_QUEUE: int = TaskQueueType.TASK_QUEUE_TYPE_NEXUS
OUTBOUND_QUEUE = 101  # it is named after a host, and is in no namespace
DELIVERY_QUEUES = (NEXUS_QUEUE, OUTBOUND_QUEUE)


class Endpoint(Document, frozen=True):
    """It belongs to the database, not to a namespace. Its target is a task queue or a URL."""

    LABEL: ClassVar = "nexus endpoint"

    id: str
    secret: bytes  # from which its operations' callback tokens are made
    created_at: Instant
    version: int = 0
    modified_at: Instant = 0
    description: bytes = b""  # a Payload
    namespace: str = ""
    queue: str = ""
    url: str = ""


class Status(IntEnum):
    """The numbers are Temporal's."""

    RUNNING = 1
    COMPLETED = 2
    FAILED = 3
    CANCELED = 4
    TERMINATED = 5
    TIMED_OUT = 6


STATUS_NAMES = {status.value: status.name.title().replace("_", "") for status in Status}


class Outcome(Value, frozen=True):
    """How work has ended, as its callbacks tell it."""

    status: Status  # completed, failed or canceled
    value: bytes  # a Payload if completed, otherwise a Failure
    started_at: Instant = 0
    closed_at: Instant = 0
    links: tuple[bytes, ...] = ()


class Purpose(IntEnum):
    START = 1
    CANCEL = 2
    CALLBACK = 3
    RELAY = 4  # of an outside caller's request, which is tried once while that caller waits


class Stage(IntEnum):
    STANDBY = 1  # a callback whose work is open, or a start that nobody waits for
    RELEASED = 2  # a callback that has yet to be given its outcome
    SCHEDULED = 3
    RUNNING = 4
    SUCCEEDED = 5
    FAILED = 6


class Delivery(Record, frozen=True):
    key: int
    id: str  # has the form of a run id
    namespace: str
    purpose: Purpose
    subject: int  # its operation's key, or that of the first run of a callback's execution
    request: bytes  # a Nexus Request, or a Callback
    created_at: Instant
    updated_at: Instant
    stage: Stage = Stage.STANDBY
    endpoint: tuple[str, str] | None = None  # its name and id
    queue: QueueKey | None = None  # None for a callback that the engine applies itself
    route: str = routes.ANY_WORKER
    url: str = ""
    due_at: Instant = 0
    check_at: Instant = 0  # when its endpoint is looked up again, or its attempt times out
    pickups: int = 0
    attempts: int = 0  # that have ended
    ended_at: Instant = 0
    last_failure: bytes = b""
    response: bytes = b""  # for a relay's caller
    request_id: str = ""  # that attached a callback
    link: bytes = b""  # to where it was attached, if that was not its execution's start
    update_id: str = ""  # if a callback is for an update's end
    run: int = 0  # the key of the run whose end it tells of
    outcome: Outcome | None = None

    def token(self) -> bytes:
        return ids.task_token(self.id, self.pickups, "n")

    def is_over(self) -> bool:
        return self.stage >= Stage.SUCCEEDED

    def is_backing_off(self) -> bool:
        return self.stage is Stage.SCHEDULED and self.due_at > self.updated_at

    def wake_at(self) -> Instant:
        if self.stage is Stage.SCHEDULED and (self.queue is None or self.is_backing_off()):
            return self.due_at
        return self.check_at

    def place(self) -> Place | None:
        if self.stage is not Stage.SCHEDULED or self.queue is None or self.is_backing_off():
            return None
        return self.queue, 3, self.due_at, self.key, self.route


class Release(Part, frozen=True):
    """Callbacks that have yet to be given a large outcome. It outlives their run."""

    LABEL: ClassVar = "release"

    due_at: Instant
    outcome: Outcome
    callbacks: tuple[int, ...]

    def wake_at(self) -> Instant:
        return self.due_at


class Timeouts(Value, frozen=True):
    schedule_to_close: Span = 0
    schedule_to_start: Span = 0
    start_to_close: Span = 0


class Cancellation(Value, frozen=True):
    at: Instant
    request_id: str = ""
    reason: str = ""
    event_id: int = 0  # of the workflow's request
    delivery: int = 0  # made once the operation has started


class Operation(Record, frozen=True):
    key: int
    namespace: str
    id: str
    run_id: str
    generation: int  # counts the runs of this id; in a workflow, its scheduled event's id
    request_id: str
    endpoint: str
    service: str
    type: str
    timeouts: Timeouts
    secret: str  # whoever has it can complete the operation
    start: int  # its delivery's key
    created_at: Instant
    updated_at: Instant
    owner: Owner | None = None
    status: Status = Status.RUNNING
    version: int = 1
    started_at: Instant = 0  # when its handler said that the work goes on
    token: str = ""  # the handler's name for that work
    links: tuple[bytes, ...] = ()
    closed_at: Instant = 0
    outcome: bytes = b""  # a Payload if completed, otherwise a Failure
    cancellation: Cancellation | None = None
    is_start_recorded: bool = False  # in its workflow's history
    abandoned_at: Instant = 0  # its workflow has closed, and a reset may yet take it over
    replaced_by: int = 0  # the key of the one that a reset has begun in its place
    search_attributes: bytes = b""
    user_metadata: bytes = b""
    identity: str = ""
    terminated_by: str = ""  # the request's id
    superseded: bool = False  # a later run of this id was deleted
    callbacks: int = 0
    attached: tuple[str, ...] = ()  # the ids of starts that have added links to it

    def next(self, now: Instant, **changes: Any) -> "Operation":
        return replace(
            self, version=self.version + 1, updated_at=max(now, self.updated_at), **changes
        )

    def callback_token(self) -> str:
        return f"{self.run_id}.{self.secret}"

    def deadline(self) -> Instant:
        overall = self.timeouts.schedule_to_close
        return self.created_at + overall if overall else NEVER

    def stage_deadline(self) -> Instant:
        """For its start or, once it has started, for its close."""
        span = self.timeouts.start_to_close if self.started_at else self.timeouts.schedule_to_start
        return (self.started_at or self.created_at) + span if span else NEVER

    def wake_at(self) -> Instant:
        if self.closed_at or self.abandoned_at:
            return 0
        return min(self.deadline(), self.stage_deadline()) % NEVER
