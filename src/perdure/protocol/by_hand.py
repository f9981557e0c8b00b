"""What an operator does by hand, in the console or on the command line."""

from msgspec import field
from temporalio.api.common.v1 import Payloads
from temporalio.api.workflowservice.v1 import (
    GetWorkflowExecutionHistoryRequest,
    StartActivityExecutionRequest,
)

from perdure.core.limit_counters import Asked
from perdure.protocol.messages import Kind, Message


class RunAgain(Message):
    """Start a closed execution anew, with its stored input, options and limits.

    The reply is a NewRun. Without `new_id`, it is the next run of the same id.
    """

    namespace: str
    kind: Kind
    id: str
    run_id: str = ""
    new_id: str = ""
    input: Payloads | None = None  # in place of the stored one
    request_id: str = ""  # with one, sending the call again is safe


class NewRun(Message):
    id: str
    run_id: str


class EditInput(Message):
    """Gives what was typed the names, and where it is unchanged the bytes, of what is stored.

    The reply is an EditedInput.
    """

    namespace: str
    stored: Payloads
    typed: Payloads


class EditedInput(Message):
    input: Payloads


class CheckResult(Message):
    """Refused if the value does not fit the result type in the catalogue. The reply is a Done."""

    namespace: str
    type: str
    queue: str
    result: Payloads


class DeclareOptions(Message):
    """The options of a worker's activities, as starts with no id or input, and their limits."""

    namespace: str
    starts: list[StartActivityExecutionRequest]
    limits: dict[str, tuple[Asked, ...]] = field(default_factory=dict)  # by type


class GetDeclaredOptions(Message):
    """The reply is a Declared."""

    namespace: str


class Declared(Message):
    starts: list[StartActivityExecutionRequest]


class GetWholeHistory(Message):
    """Temporal's request and reply, but with the values over 2 MiB in place of their references."""

    page: GetWorkflowExecutionHistoryRequest
