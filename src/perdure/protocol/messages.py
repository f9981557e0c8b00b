"""Perdure's own methods, for what Temporal's API lacks. Payloads and failures stay encoded."""

from typing import Literal, TypeAlias

from msgspec import Struct
from temporalio.api.workflowservice.v1 import (
    CreateScheduleRequest,
    StartActivityExecutionRequest,
    StartWorkflowExecutionRequest,
)

from perdure.core.activity.state import ActivityInput, Attempt, Owner
from perdure.core.limit_counters import Asked
from perdure.core.options import Options
from perdure.core.record import QueueKey
from perdure.core.routes import Accepted
from perdure.core.time import Instant
from perdure.core.workflow.state import Dropped

Kind: TypeAlias = Literal["activity", "workflow"]


class Message(Struct, gc=False, omit_defaults=True):
    pass


class Done(Message):
    pass


class RunActivity(Message):
    """Start an activity and wait for it, in one call. The reply is an Outcome."""

    start: StartActivityExecutionRequest


MOST_STARTS = 1000


class OneStart(Message, array_like=True):
    shape: int  # its place in `shapes`
    request_id: str
    input: bytes
    id: str = ""  # if it is not the request id
    header: bytes = b""  # beside the shape's


class StartActivities(Message):
    """In one commit. The reply is a StartedActivities."""

    namespace: str
    shapes: list[StartActivityExecutionRequest]  # what the calls have in common
    calls: list[OneStart]


class StartedActivities(Message):
    run_ids: list[str]
    refused: dict[int, str]  # why, by place. Its run id is that of the run that has the id


class AwaitActivity(Message):
    """The reply is an Outcome."""

    namespace: str
    id: str
    run_id: str = ""


class RunWorkflow(Message):
    """Start a workflow and wait for it, in one call. The reply is an Outcome."""

    start: StartWorkflowExecutionRequest


class AwaitWorkflow(Message):
    """The reply is an Outcome, of the last run if this one continued, was retried or was reset."""

    namespace: str
    id: str
    run_id: str = ""


class FindExecution(Message):
    """Which kinds of execution have this id. The reply is a Found, and never an empty one."""

    namespace: str
    id: str
    run_id: str = ""


class Found(Message):
    kinds: list[Kind]


class Wait(Message):
    """Why an open execution is not getting on. `kind` is the same for all with that trouble."""

    kind: str
    text: str


class Notes(Message):
    """What Temporal's description of a workflow has no field for."""

    unread_signals: dict[str, int] = {}
    dropped_signals: tuple[Dropped, ...] = ()
    warning: str = ""  # it is near a limit, or at one
    wait: Wait | None = None  # only if it is blocked
    build: str = ""  # that last advanced it
    pinned_to: str = ""


class GetNotes(Message):
    namespace: str
    id: str
    run_id: str


class Outcome(Message):
    """How an execution ended or, if the long poll ran out first, why it has not."""

    run_id: str
    type: str
    attempt: int
    status: str  # as filters spell it, such as "TimedOut"
    value: bytes | None = None  # Payloads if completed, otherwise a Failure; None while open
    retry_stop: int = 0
    wait: Wait | None = None


class GetAttempts(Message):
    """With a workflow's id, `run_id` is the workflow's, and `id` that of one of its activities."""

    namespace: str
    id: str
    run_id: str = ""
    workflow_id: str = ""


class Attempts(Message):
    entries: list[Attempt]


class CountExecutions(Message):
    namespace: str
    filter: str = ""
    kind: Kind | None = None


class Counts(Message):
    by_status: dict[str, int]


class ListExecutions(Message):
    """Without a kind, it lists each kind that has all the fields that the filter names."""

    namespace: str
    filter: str = ""
    page_token: bytes = b""
    page_size: int = 0
    kind: Kind | None = None


class Execution(Message):
    kind: Kind
    id: str
    run_id: str
    type: str
    queue: str
    status: str
    created_at: Instant
    closed_at: Instant = 0
    wait: Wait | None = None
    workflow: Owner | None = None  # of an activity that `InWorkflow = true` has found


class Executions(Message):
    entries: list[Execution]
    next_page_token: bytes = b""


class RenewLease(Message):
    """Create or renew a worker's lease. The reply waits for news or the next renewal."""

    namespace: str
    lease: int
    identity: str
    serves: dict[str, list[str]]
    held: list[bytes]  # the tokens of the attempts that the worker has
    told: dict[bytes, str]  # why it is already stopping some of them
    open_polls: list[int]
    next_poll: int  # a lower poll that is not open has had its reply, or never will
    notices: int = -1  # as in the last reply; any other number gets a reply at once
    workflows: dict[str, list[str]] = {}
    accepted: dict[int, dict[str, Accepted]] = {}  # by queue type and queue
    flow_queue: str = ""  # from which it takes any published flow
    build: str = ""
    slots: dict[str, tuple[int, int]] = {}  # by queue: those in use, and all
    # What its code declares. These are read only when the lease is made.
    handlers: list[tuple[Kind, str, str, bytes]] = []  # a queue, a name, and as in a call's header
    schedules: list[CreateScheduleRequest] = []


class LeaseRenewed(Message):
    notices: int
    stop: list[tuple[bytes, str]]  # a token, and "cancel", "pause", "reset" or "ended"
    # Routes that wait under one of its names with another origin, each after its queue.
    namesakes: list[tuple[QueueKey, str]] = []
    rollouts: int = 0  # it rises when builds come, go or are chosen


class EndLease(Message):
    """Attempts in `held` were begun and count as lost. Others on the lease are handed back."""

    namespace: str
    lease: int
    held: list[bytes]


class LeaveLease(Message):
    namespace: str
    token: bytes


class HandBack(Message):
    """Return a task that has not begun. It waits again, under these limits too."""

    namespace: str
    token: bytes
    limits: list[Asked] = []


class LetGo(Message):
    """The code of an attempt that the engine had ended has stopped at last."""

    namespace: str
    lease: int
    token: bytes


class PollTasks(Message):
    namespace: str
    queue: str
    identity: str
    lease: int
    poll: int
    most: int


class Task(Message, array_like=True):
    token: bytes
    type: str
    id: str
    run_id: str
    attempt: int
    options: Options
    input: ActivityInput
    created_at: Instant
    due_at: Instant
    started_at: Instant
    heartbeat_details: bytes
    workflow: Owner | None = None
    unspent: int = 0  # attempts that the retry policy does not count
    event_id: int = 0  # that scheduled it, in a workflow


class Tasks(Message):
    tasks: list[Task]
