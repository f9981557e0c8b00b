"""The stored state of a workflow run, and of its parts."""

from enum import IntEnum
from typing import ClassVar

from temporalio.api.enums.v1 import WorkflowExecutionStatus

from perdure.core import limits, routes
from perdure.core.options import NO_PRIORITY, Priority
from perdure.core.record import WORKFLOW_QUEUE, Part, Place, Record, Value
from perdure.core.stream.state import Streams
from perdure.core.time import MINUTE, NEVER, SECOND, Instant, Span
from perdure.core.value_series import Series

# In place of an event's id while the event is buffered.
BUFFERED = -1
_INLINE_BYTES = 8 * 1024
_HOT_BYTES = 32 * 1024
ANY_BUILD = "*"  # as an override: it moves, even if its code says that it is pinned


class Status(IntEnum):
    """The numbers are Temporal's."""

    RUNNING = 1
    COMPLETED = 2
    FAILED = 3
    CANCELED = 4
    TERMINATED = 5
    CONTINUED_AS_NEW = 6
    TIMED_OUT = 7
    PAUSED = 8

    @property
    def proto(self) -> WorkflowExecutionStatus.ValueType:
        return WorkflowExecutionStatus.ValueType(self.value)


STATUS_NAMES = {status.value: status.name.title().replace("_", "") for status in Status}


class Task(Value, frozen=True):
    scheduled_id: int
    scheduled_at: Instant
    due_at: Instant
    sticky: str = ""  # the worker's own queue, if it waits there
    started_id: int = 0
    started_at: Instant = 0
    # The events of a retried or a speculative task. They are sent, and stored only on success.
    unstored: bytes = b""
    speculative: bool = False  # it exists only to carry updates, which may all be rejected
    heartbeating_since: Instant = 0
    overtaken: bool = False  # an event took a retried task's id, so it is scheduled when it starts
    replay_time: Span = 0  # added to its timeout, since a long history takes long to replay
    is_handed_back: bool = False  # it has started, and waits for a worker of another build


class Pause(Value, frozen=True):
    at: Instant
    identity: str
    reason: str


class Parent(Value, frozen=True):
    key: int
    id: str
    run_id: str
    initiated_id: int


class Dropped(Value, frozen=True):
    """Signals of one name that the workflow could not decode."""

    name: str
    reason: str
    event_ids: tuple[int, ...]  # 0 for one that came in the run's header


class Workflow(Record, frozen=False):  # type: ignore[misc]
    """Only a `Run` changes one, and only its own copy."""

    key: int
    namespace: str
    id: str
    run_id: str
    generation: int
    type: str
    request_id: str
    queue: str
    first_run_id: str
    created_at: Instant
    updated_at: Instant
    begins_at: Instant
    task_timeout: Span
    status: Status = Status.RUNNING
    version: int = 0
    closed_at: Instant = 0
    next_event_id: int = 1
    history_bytes: int = 0
    # The latest events, as `compact` encodes them. The earlier ones are in chunks.
    tail: bytes = b""
    tail_from: int = 1
    task: Task | None = None
    task_attempt: int = 1
    pickups: int = 0  # fences task tokens, since unstored tasks reuse event ids
    previous_started_id: int = 0  # of the last task that completed
    sticky: str = ""
    sticky_timeout: Span = 0
    activities: int = 0  # this and the other counts are of what is pending
    highest_activity_id: int = 0  # a higher number cannot be a duplicate, which saves a query
    buffer: tuple[bytes, ...] = ()  # HistoryEvents that wait for the started task to end
    backing_off: bool = False  # the first task waits for `begins_at`
    run_timeout: Span = 0
    run_deadline: Instant = 0
    execution_deadline: Instant = 0
    may_repeat: bool = False  # it has a retry policy or a cron schedule
    priority: Priority = NO_PRIORITY
    timers: int = 0
    children: int = 0
    signals_out: int = 0
    cancels_out: int = 0
    signals_received: int = 0
    updates: tuple[str, ...] = ()  # admitted or accepted
    updates_completed: int = 0
    queries: tuple[int, ...] = ()  # waiting to ride on a task
    cancel_requested: bool = False
    wants_to_close: bool = False
    task_failure: bytes = b""  # why the latest task did not complete
    parent: Parent | None = None
    root: tuple[str, str] | None = None  # its id and run id
    memo: bytes = b""
    search_attributes: bytes = b""
    next_run_id: str = ""  # continued, retried, or next on its cron schedule
    reset_run_id: str = ""
    reset_request_id: str = ""  # if it began as a copy of another run
    superseded: bool = False  # a later run of this id was deleted
    kept: int = 0
    large_values: int = 0
    large_bytes: int = 0
    is_foreign: bool = False  # a worker on one of Temporal's SDKs completed its last task
    is_near_limit: bool = False
    is_held: bool = False  # its history is full, so it gets no task
    extensions: int = 0  # how often its limits have been raised
    extended_by: str = ""  # the id of the latest request to do so
    owes_task: bool = False  # one was due while none could be scheduled
    # Events whose commands are yet to be carried out. Each has the key of the activity to cancel,
    # or the id of the event that says that the operation has started.
    deferred: tuple[tuple[int, int], ...] = ()
    deferred_by: str = ""  # the worker that sent them
    # Unread signals that are yet to be copied here: the previous run's key, and their events' ids.
    inherits: tuple[int, tuple[int, ...]] | None = None
    inherited: tuple[int, int] = (0, 0)  # the events and bytes that those have added
    unread: tuple[tuple[str, int], ...] = ()  # how many signals of each name
    dropped: tuple[Dropped, ...] = ()
    origin: str = ""
    build: str = ""  # the latest that has advanced it or replayed it
    advanced_by: str = ""  # if that is another than `build`
    is_pinned: bool = False  # as its code says
    override: str = ""  # the build that an operator has pinned it to, or ANY_BUILD
    refused: tuple[str, ...] = ()  # the latest builds that could not replay it
    mismatch: bytes = b""  # why the last of those could not, as a Failure
    share: float | None = None  # see `routes.Hold`
    wants_ramp: bool = False  # its first task goes to a ramping build, whatever the percentage
    stays_until: Instant = 0  # a better build was full, and is not offered its tasks until then
    pause: Pause | None = None
    pause_request_id: str = ""  # of the latest pause or unpause
    series: tuple[Series, ...] = ()
    input_bytes: int = 0  # of its large inputs to activities, which a replay makes again
    mapped: int = 0  # steps that it has made within maps
    streams: Streams | None = None
    handling: tuple[str, ...] = ()  # the failure handlers that have led to it
    operations: int = 0
    callbacks: int = 0  # that its chain has had
    linked_requests: int = 0
    system_attributes: bytes = b""
    noted_build: tuple[str, str, str] | None = None  # as they tell of it
    external_payloads: tuple[int, int] = (0, 0)  # how many, and their bytes
    failed_tasks: int = 0  # since one completed

    def all_attributes(self) -> bytes:
        """Encoded messages merge when they are joined."""
        return self.search_attributes + self.system_attributes

    def most_inline_bytes(self) -> int:
        """Of a value in an event. Temporal's SDKs go by the size that a history has there."""
        is_native = self.previous_started_id and not self.is_foreign
        return _INLINE_BYTES if is_native else limits.PAYLOAD_BYTES

    def bound_to(self) -> str:
        """The only build that may take it, if there is one."""
        if self.override == ANY_BUILD or (self.closed_at and not self.is_foreign):
            return ""
        if self.override and self.override not in self.refused:
            return self.override
        return self.build if self.is_pinned or self.override else ""

    def route(self, mode: str = routes.MOVABLE) -> str:
        if bound := self.bound_to():
            hold = routes.Hold(routes.BOUND, routes.tag_of(bound))
        elif self.is_foreign or not self.previous_started_id:
            hold = routes.Hold(share=self.share)
        else:
            refused = tuple(map(routes.tag_of, self.refused))
            hold = routes.Hold(mode, routes.tag_of(self.build), self.share, refused)
        return routes.route(self.type, self.origin, hold.text())

    def first_due_at(self) -> Instant:
        return self.begins_at

    def stored_bytes(self) -> int:
        return self.history_bytes + self.large_bytes

    def task_deadline(self) -> Instant:
        task = self.task
        if task is None or task.is_handed_back:
            return NEVER
        if task.started_at:
            return task.started_at + self.task_time_allowed() + task.replay_time
        return task.scheduled_at + self.sticky_timeout if task.sticky else NEVER

    def task_time_allowed(self) -> Span:
        """SDKs let a task that keeps failing time out, so this is also its backoff."""
        if self.task_attempt <= 3:
            return self.task_timeout
        extra: Span = 5 * SECOND * 2 ** min(self.task_attempt - 4, 7)
        return self.task_timeout + min(extra, 10 * MINUTE)

    def wake_at(self) -> Instant:
        if self.closed_at:
            return 0
        if self.deferred or self.inherits:
            return self.updated_at
        task = self.task
        if self.backing_off:
            wake = self.begins_at
        elif task is None:
            return self.run_deadline
        elif task.due_at > self.updated_at:
            wake = task.due_at
        else:
            wake = self.task_deadline()
        if self.run_deadline:
            wake = min(wake, self.run_deadline)
        return 0 if wake == NEVER else wake

    def place(self) -> Place | None:
        task = self.task
        if task is None or (task.started_at and not task.is_handed_back):
            return None
        if task.due_at > self.updated_at or self.pause is not None:
            return None
        queue = (self.namespace, task.sticky or self.queue, WORKFLOW_QUEUE)
        route = routes.ANY_WORKER if task.sticky else self.route()
        return queue, self.priority.level(), task.due_at, self.key, route

    def is_hot(self) -> bool:
        is_busy = (
            self.activities
            or self.children
            or self.operations
            or (self.task is not None and self.task.started_at)
        )
        buffered = sum(map(len, self.buffer)) if self.buffer else 0
        return bool(is_busy) and len(self.memo) + buffered < _HOT_BYTES


class Chunk(Record, frozen=True):
    """Consecutive events, written once."""

    key: tuple[str, int, int]  # "history", the workflow's key, the last event's id
    first_id: int
    events: bytes  # as `compact` encodes and compresses them


class Timer(Part, frozen=True):
    LABEL: ClassVar = "timer"
    started_id: int
    due_at: Instant

    def wake_at(self) -> Instant:
        return self.due_at


class Child(Part, frozen=True):
    """Named by the id of the event that initiated it."""

    LABEL: ClassVar = "child"
    id: str
    type: str
    close_policy: int
    first_run_id: str = ""
    started_id: int = 0


class SeenRequest(Part, frozen=True):
    """A signal's request id, so that a repeat is not delivered twice."""

    LABEL: ClassVar = "request"


class LinkedRequest(Part, frozen=True):
    """The event of a request that a link can lead to. It is named by the request's id."""

    LABEL: ClassVar = "linked request"

    event_type: int
    event_id: int


class Kept(Part, frozen=True):
    """What a resumed run knows of a call that it has yet to make."""

    LABEL: ClassVar = "kept"
    events: bytes
    followers: int  # equal calls after this one


MOST_MAPS = 200  # that a run tells of
MOST_FAILURES = 100


class MapProgress(Value, frozen=True):
    """As the workflow's code tells it."""

    number: int  # in the run, from 1
    name: str
    total: int
    done: int  # with those that failed
    failed: int
    # The first of those: each item's place, and the kind and id of any step that failed.
    failures: tuple[tuple[int, str, str], ...]
    is_over: bool
    is_folded: bool  # its steps have the header MAP_ITEM


class Map(Part, frozen=True):
    LABEL: ClassVar = "map"

    progress: MapProgress

    def is_hot(self) -> bool:
        return not self.progress.is_over


class Stage(IntEnum):
    ADMITTED = 1
    ACCEPTED = 2
    COMPLETED = 3
    REJECTED = 4


class Update(Part, frozen=True):
    LABEL: ClassVar = "update"
    stage: Stage
    request: bytes = b""  # until it is accepted; empty if a reset has put it in the history
    sent_in: int = 0  # the pickup that carried it
    accepted_id: int = 0
    aborted: bool = False  # its run closed before it completed
    outcome: bytes = b""
    expires_at: Instant = 0  # what is not in the history lasts only while its caller may wait

    def wake_at(self) -> Instant:
        return self.expires_at


class Query(Record, frozen=True):
    key: int
    workflow: int
    token: bytes
    query: bytes
    asked_at: Instant
    expires_at: Instant
    sent_in: int = 0
    waits_in: tuple[str, str] | None = None  # a namespace and queue, if it is a task of its own
    sticky_until: Instant = 0
    answer: bytes | None = None  # a WorkflowQueryResult
    route: str = routes.ANY_WORKER

    def wake_at(self) -> Instant:
        return min(self.expires_at, self.sticky_until or NEVER)

    def place(self) -> Place | None:
        if self.waits_in is None:
            return None
        return (*self.waits_in, WORKFLOW_QUEUE), 1, self.asked_at, self.key, self.route


class Cleanup(Part, frozen=True):
    """A wide run has closed, and its steps are yet to be ended. It is named by the run's key."""

    # Timers that are due together fire in the order of their keys, and this precedes an effect's.
    LABEL: ClassVar = "close"
    due_at: Instant
    spared: tuple[str, ...]
    after_child: str = ""

    def wake_at(self) -> Instant:
        return self.due_at


class Alert(Part, frozen=True):
    """A line for the log, which is written once its cause is on disk."""

    LABEL: ClassVar = "alert"
    due_at: Instant
    is_error: bool
    text: str

    def wake_at(self) -> Instant:
        return self.due_at


class Effect(Part, frozen=True):
    """What an event of one run does to another. It outlives its source, which may be deleted."""

    LABEL: ClassVar = "effect"
    due_at: Instant
    namespace: str
    source: Parent  # with the id of the event that caused it
    event: bytes = b""
    parent: Parent | None = None  # to be told that the source has closed
    child: Child | None = None  # whose parent has closed or, with `adopts`, was reset
    adopts: bool = False

    @staticmethod
    def prefix_of(source: int) -> str:
        return f"{source:019}."

    @classmethod
    def key_of(cls, source: int, event_id: int, number: int) -> tuple[str, int, str]:
        return cls.key_for(0, f"{cls.prefix_of(source)}{event_id:010}.{number:010}")

    def wake_at(self) -> Instant:
        return self.due_at
