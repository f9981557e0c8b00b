"""What the console shows: trends, queues, what is stuck, and one execution in depth."""

from temporalio.api.history.v1 import History
from temporalio.api.workflowservice.v1 import DescribeActivityExecutionResponse

from perdure.core.activity.state import Attempt, Owner
from perdure.core.time import Instant
from perdure.core.workflow.state import MapProgress
from perdure.protocol.messages import Kind, Message, Notes, Wait


class GetTrends(Message):
    """The reply is a Trends, whose last bucket holds the present."""

    namespace: str
    bucket_seconds: int = 60


class Trend(Message):
    """One number for each bucket."""

    closed: list[int]
    failed: list[int]  # or timed out; these are among the closed
    open: list[int]  # at the bucket's end; an estimate once over 500 older runs close in a bucket


class Trends(Message):
    begins_at: Instant
    bucket_seconds: int
    activities: Trend  # those of workflows are not counted
    workflows: Trend


class GetHealth(Message):
    """The reply is a Health."""

    namespace: str


class QueueHealth(Message):
    name: str
    kind: Kind
    waiting: int
    oldest_at: Instant
    workers: list[str]
    names: list[str]  # that its native workers know
    rate: float | None


class Example(Message):
    """For a workflow's activity, `run_id` is the workflow's."""

    kind: Kind
    id: str
    run_id: str
    workflow_id: str
    attempt: int
    created_at: Instant


class Problem(Message):
    """Executions that are stuck, or have failed for good, for one reason."""

    kind: str  # as in Wait, or "failed"
    subject: str  # their type, their queue or their limit
    text: str
    count: int
    examples: list[Example]
    error_group: str = ""
    filter: str = ""  # for an error group, it lists exactly the members


class ListDamaged(Message):
    """The records that engines have set aside. The reply is a Damaged."""

    namespace: str


class DamagedRecord(Message):
    key: str
    id: str
    reason: str
    noted_at: Instant


class Damaged(Message):
    records: list[DamagedRecord]


class Health(Message):
    problems: list[Problem]
    queues: list[QueueHealth]


class InspectActivity(Message):
    """Named as in GetAttempts. The reply is an ActivityInspection."""

    namespace: str
    id: str
    run_id: str = ""
    workflow_id: str = ""


class ActivityInspection(Message):
    description: DescribeActivityExecutionResponse
    attempts: list[Attempt]
    workflow: Owner | None
    wait: Wait | None
    next_run_id: str = ""  # if it failed for good, and has been run again
    has_streams: bool = False


class RetryActivity(Message):
    """End a pause or a backoff now. Unlike a reset, it keeps the count of attempts."""

    namespace: str
    id: str
    run_id: str = ""
    workflow_id: str = ""
    request_id: str = ""  # with one, sending the call again is safe


class InspectWorkflow(Message):
    """What a run's history does not tell. The reply is a WorkflowInspection."""

    namespace: str
    run_id: str


class Step(Message):
    """A workflow's activity that is open, or had an attempt that failed."""

    event_id: int  # that scheduled it
    phase: str
    attempt: int
    started_at: Instant  # of the attempt that is running, or 0
    error: str  # of the latest attempt that failed
    failed: list[tuple[int, Instant, Instant]]  # each logged attempt, its start and its end
    is_failing: bool = False


class WorkflowInspection(Message):
    steps: list[Step]
    wait: Wait | None
    failure: bytes  # why its task does not complete
    notes: Notes
    is_at_limit: bool  # which a resume raises
    maps: tuple[MapProgress, ...] = ()
    has_streams: bool = False


class GetOutline(Message):
    """A page of a run's history without the items of its large maps. The reply is an Outline."""

    namespace: str
    run_id: str
    from_id: int = 1
    open: tuple[int, ...] = ()  # as the last reply gave it


class Outline(Message):
    history: History
    next_id: int
    open: list[int]  # the events that began the steps which are shown, and have not ended
    has_more: bool
    is_over: bool


class GetStorage(Message):
    """Of the whole database. The reply is a Storage."""

    with_parts: bool = False  # on SQLite, this reads the whole file


class Storage(Message):
    bytes: int
    parts: dict[str, int]
