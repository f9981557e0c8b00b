"""What an attempt tells while it runs, and reading streams."""

from msgspec import field
from temporalio.api.common.v1 import Payload

from perdure.core.stream.state import Write
from perdure.core.time import Instant, Span
from perdure.protocol.messages import Kind, Message


class ReportAttempt(Message, array_like=True):
    """An attempt numbers these from 1 and sends one at a time, so that sending again is safe."""

    namespace: str
    token: bytes
    number: int
    writes: list[Write]
    spent: dict[str, int] = field(default_factory=dict)  # by limit; "" is all that have a cost
    hold: Span = 0  # its limits are to admit nobody for this long


class ReadStreams(Message):
    """Waits until there are chunks, or the execution has closed. The reply is a StreamPage."""

    namespace: str
    kind: Kind
    id: str
    run_id: str = ""
    after: dict[str, int] = field(default_factory=dict)  # the streams to read, each with an offset
    with_others: bool = False
    last: int | None = None  # how many of each other stream's chunks to go back, if not all
    waits: bool = True


class Chunks(Message):
    """Consecutive ones."""

    stream: str
    offset: int  # of the first
    at: Instant
    source: str
    attempt: int
    values: list[Payload]


class StreamPage(Message):
    """`run_id` and `after` are for the next request."""

    run_id: str
    after: dict[str, int]
    entries: list[Chunks]
    has_more: bool = False  # already
    is_over: bool = False
