"""Methods for flows and the activity catalogue. A document travels as its JSON text."""

from perdure.core.time import Instant
from perdure.flows.contracts import Contract
from perdure.flows.problems import Problem
from perdure.protocol.messages import Message


class RegisterActivities(Message):
    """A worker sends this once, as it starts. The reply is a Done."""

    namespace: str
    activities: list[Contract]


class GetCatalogue(Message):
    """The reply is a Catalogue."""

    namespace: str


class Catalogue(Message):
    activities: list[Contract]  # those that a worker now serves come first
    served: int  # how many those are
    flows: list[Contract]  # each one's latest version
    has_flow_worker: bool
    offered: int  # how many come before those that seem to have been renamed or removed


class ListFlows(Message):
    """The reply is a Flows."""

    namespace: str


class FlowSummary(Message):
    name: str
    description: str
    revision: int
    version: int
    is_changed: bool
    updated_at: Instant


class Flows(Message):
    entries: list[FlowSummary]


class GetFlow(Message):
    """The draft, or a version, where 0 is the latest. The reply is a StoredFlow."""

    namespace: str
    name: str
    draft: bool = False
    version: int = 0


class StoredFlow(Message):
    summary: FlowSummary
    version: int  # 0 for the draft
    document: str
    contracts: str  # packed


class CheckFlow(Message):
    """With a version, the contracts are those that it was published with.

    The reply is a CheckedFlow, whose variables are those that the step `focus` can use.
    With `with_children`, its code includes the flows that it calls, and so runs by itself.
    """

    namespace: str
    document: str
    focus: str = ""
    version: int = 0
    with_children: bool = False


class Variable(Message):
    name: str
    type: str
    fields: list[str]


class CheckedFlow(Message):
    """All but the problems are empty if the document cannot be read."""

    problems: list[Problem]
    document: str  # in its usual form
    code: str
    lines: dict[str, tuple[int, int]]
    variables: list[Variable]


class SaveFlow(Message):
    """Replace the draft, if it is still at `revision`, or 0 for a new flow.

    The reply is a FlowSummary.
    """

    namespace: str
    document: str
    revision: int = 0


class PublishFlow(Message):
    """Make a version, unless the latest is the same. The reply is a FlowSummary.

    A draft with no changes of its own follows the new version. Any other is left alone.
    """

    namespace: str
    document: str


class DeleteFlow(Message):
    """Open runs, and published flows that have it as a child, go on. The reply is a Done."""

    namespace: str
    name: str


class StartFlow(Message):
    """`inputs` is a JSON object, and version 0 is the latest. The reply is a StartedFlow."""

    namespace: str
    name: str
    id: str
    inputs: str = "{}"
    version: int = 0
    request_id: str = ""


class StartedFlow(Message):
    id: str
    run_id: str
    version: int
