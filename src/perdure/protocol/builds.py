"""Builds and workers: what operators see and choose, and how a native worker tries a run."""

from temporalio.api.failure.v1 import Failure

from perdure.core.time import Instant
from perdure.protocol.messages import Message
from perdure.protocol.workflows import WorkflowTask


class ListBuilds(Message):
    """The reply is a Builds, with the newest first."""

    namespace: str


class BuildInfo(Message):
    name: str
    created_at: Instant
    workers: int
    open_runs: int
    queues: list[str]
    is_native: bool
    is_current: bool
    is_promoted: bool  # by an operator, and still current
    percent: float | None  # of its ramp
    is_retiring: bool
    is_sole_worker: bool  # for some open execution, whose function no other build has


class Builds(Message):
    entries: list[BuildInfo]


class PromoteBuild(Message):
    """Without a name, the newest builds are preferred again."""

    namespace: str
    name: str = ""
    percent: float = 100


class RetireBuild(Message):
    """Unless it is current, it gets no more work that another can do. The reply is a Retirement."""

    namespace: str
    name: str


class Retirement(Message):
    is_current: bool  # or it has a ramp
    has_runs: bool


class ListHeldRuns(Message):
    """The oldest open runs that are on a build. The reply is a HeldRuns."""

    namespace: str
    build: str


class HeldRun(Message):
    id: str
    run_id: str
    type: str
    is_pinned: bool
    refused_by: str  # the latest build that could not replay it
    failure: Failure | None  # why not


class HeldRuns(Message):
    entries: list[HeldRun]


class MoveWorkflow(Message):
    """Pin a run to a build, if that replays it. Without a build, this undoes an earlier move."""

    namespace: str
    id: str
    run_id: str = ""
    build: str = ""


class GetWorkers(Message):
    """The reply is a Workers."""

    namespace: str


class WorkerQueue(Message):
    name: str
    activities: list[str]  # workers on Temporal's SDKs do not tell of these, or of workflows
    workflows: list[str]
    used_slots: int  # for activities
    slots: int


class WorkerInfo(Message):
    key: str
    identity: str
    build: str
    sdk: str
    started_at: Instant
    seen_at: Instant
    queues: list[WorkerQueue]


class Workers(Message):
    entries: list[WorkerInfo]


class Decline(Message):
    """A workflow task has failed on this build. The reply is a Declined."""

    namespace: str
    token: bytes
    build: str
    failure: Failure


class Declined(Message):
    is_handed_back: bool  # to another build; otherwise the worker is to report the failure


class FindUntried(Message):
    """Resting runs that should move to a lease's build, if it replays them. Gives an Untried."""

    namespace: str
    lease: int
    after: tuple[str, int] = ("", 0)


class Untried(Message):
    runs: list[tuple[str, WorkflowTask]]  # each with its queue
    after: tuple[str, int] | None  # None at the end
    busy: int  # those that were passed over, since they have a task


class ReportTrial(Message):
    namespace: str
    run_id: str
    build: str
    task_id: int  # of the last completed task that was replayed
    failure: Failure | None = None
