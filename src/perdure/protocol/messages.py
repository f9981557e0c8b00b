"""Perdure's own methods, for what Temporal's API lacks. Payloads and failures stay encoded."""

from msgspec import Struct
from temporalio.api.workflowservice.v1 import StartActivityExecutionRequest

from perdure.core.activity.state import Attempt, Brief
from perdure.core.options import Options
from perdure.core.time import Instant


class Message(Struct, gc=False, omit_defaults=True):
    pass


class Done(Message):
    pass


class RunActivity(Message):
    """Start an activity and wait for it, in one call. The reply is an Outcome."""

    start: StartActivityExecutionRequest


class AwaitActivity(Message):
    """The reply is an Outcome."""

    namespace: str
    id: str
    run_id: str = ""


class Wait(Message):
    """Why an open execution is not getting on. `kind` is the same for all with that trouble."""

    kind: str
    text: str


class Outcome(Message):
    """How an execution ended or, if the long poll ran out first, why it has not."""

    run_id: str
    type: str
    attempt: int
    status: int  # Temporal's ActivityExecutionStatus
    value: bytes | None = None  # Payloads if completed, otherwise a Failure; None while open
    retry_stop: int = 0
    wait: Wait | None = None


class GetAttempts(Message):
    namespace: str
    id: str
    run_id: str = ""


class Attempts(Message):
    entries: list[Attempt]


class ListExecutions(Message):
    namespace: str
    filter: str = ""
    page_token: bytes = b""
    page_size: int = 0


class Execution(Message):
    id: str
    run_id: str
    type: str
    queue: str
    status: int
    created_at: Instant
    closed_at: Instant = 0
    wait: Wait | None = None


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


class LeaseRenewed(Message):
    notices: int
    stop: list[tuple[bytes, str]]  # a token, and "cancel", "pause", "reset" or "ended"


class EndLease(Message):
    """Attempts in `held` were begun and count as lost. Others on the lease are handed back."""

    namespace: str
    lease: int
    held: list[bytes]


class LeaveLease(Message):
    namespace: str
    token: bytes


class HandBack(Message):
    """Return a task that never reached a worker."""

    namespace: str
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
    brief: Brief
    created_at: Instant
    due_at: Instant
    started_at: Instant
    heartbeat_details: bytes


class Tasks(Message):
    tasks: list[Task]
