"""What a server asks of the engine when Nexus goes over HTTP, in either direction."""

from temporalio.api.failure.v1 import Failure
from temporalio.api.nexus.v1 import Request, Response

from perdure.core.nexus.state import Outcome
from perdure.core.time import Span
from perdure.protocol.messages import Message


class PollOutbound(Message):
    """The reply is an Outbounds. Each is answered as a worker answers a Nexus task."""

    host: str
    most: int


class Outbound(Message):
    token: bytes
    url: str
    request: Request  # of a callback, it has only the header
    outcome: Outcome | None = None  # a callback's


class Outbounds(Message):
    entries: list[Outbound]


class CompleteOperation(Message):
    callback_token: str
    operation_token: str
    outcome: Outcome


class RelayRequest(Message):
    """To the workers of a queue, or of an endpoint. The reply is a Relayed."""

    request: Request
    namespace: str = ""
    queue: str = ""
    endpoint_id: str = ""
    timeout: Span = 0


class Relayed(Message):
    response: Response | None = None
    failure: Failure | None = None
