"""How a native worker takes and advances workflows. Events are in their compact form."""

from msgspec import field
from temporalio.api.common.v1 import Payloads
from temporalio.api.protocol.v1 import Message as UpdateMessage
from temporalio.api.query.v1 import WorkflowQuery

from perdure.core.time import Instant
from perdure.core.workflow.commands.forms import Completion
from perdure.core.workflow.compact import Event
from perdure.protocol.messages import Message


class PollWorkflows(Message):
    """Like Temporal's poll, for up to `most` tasks. The reply is a WorkflowTasks."""

    namespace: str
    queue: str
    identity: str
    instance: str  # as in the worker's ShutdownWorker, which ends the poll
    most: int
    lease: int = 0  # which says what the worker knows


class WorkflowTask(Message, array_like=True):
    """A workflow task, or with `query` a task that only answers that."""

    token: bytes
    id: str
    run_id: str
    type: str
    previous_started_id: int
    last_id: int  # of the events that it is about
    events: list[Event]  # in order, but GetEvents may have to fill the gaps
    queries: dict[str, WorkflowQuery] = field(default_factory=dict)
    messages: list[UpdateMessage] = field(default_factory=list)
    query: WorkflowQuery | None = None
    build: str = ""  # that the run is on
    dropped: list[int] | None = None  # the events of the signals that it has dropped, if known


class WorkflowTasks(Message):
    tasks: list[WorkflowTask]


class GetEvents(Message):
    """A page from `from_id`, below `until_id`. The reply is an Events."""

    namespace: str
    run_id: str
    from_id: int
    until_id: int
    with_inputs: bool = False  # otherwise, as in a task, an activity's large input is a reference


class Events(Message):
    events: list[Event]


class StepResult(Message, array_like=True):
    token: bytes  # the activity's
    result: Payloads


class Advance(Message, array_like=True):
    """The workflow's next commands, in one commit. The reply is an Advanced.

    With a `token`, they answer that task. Without, they follow from `results`, and are refused
    whole unless `last_id` is still the run's last event. The worker then reports the results alone.
    """

    namespace: str
    run_id: str
    lease: int  # new tasks go to it, if it has room
    completion: Completion
    token: bytes = b""
    last_id: int = 0
    results: list[StepResult] = field(default_factory=list)
    told: tuple[Instant, bool] | None = None  # if the code asked: the time, and whether to continue


class Advanced(Message, array_like=True):
    task_id: int  # that started the run's last completed task
    last_id: int  # of that task's commands
    now: Instant
    events: list[Event]  # of those commands, with no large input
    task: WorkflowTask | None = None
