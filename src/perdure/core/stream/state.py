"""What is stored of streams, and what a writer sends."""

from msgspec import Struct
from temporalio.api.common.v1 import Payload

from perdure.core.record import Record, Value
from perdure.core.time import Instant

LOGS = "perdure.logs"  # the stream of the log lines that are kept
CHUNK_BYTES = 1024 * 1024
RUN_BYTES = 256 * 1024 * 1024  # of one run's streams, and again of its logs
MOST_STREAMS = 1000


class Write(Struct, array_like=True, omit_defaults=True, gc=False):
    stream: str
    values: list[Payload]
    attempt: int = 1
    step: tuple[str, str] | None = None  # the name and id of a workflow's activity that wrote it


class Streams(Value, frozen=True):
    """Of one run."""

    # By name: the offset that earlier runs came to, and that of the last chunk.
    spans: dict[str, tuple[int, int]] = {}  # noqa: RUF012 (msgspec copies it)
    size: int = 0
    log_size: int = 0
    previous_run_id: str = ""
    next_run_id: str = ""
    round: int = 1  # rises when the code begins other work, and so uses its steps' ids again
    attempts: int = 0  # the highest that a chunk has
    attempts_before: int = 0  # in earlier runs of the same work, which this one's must pass


class Piece(Record, frozen=True):
    key: tuple[str, int, str, int]  # "stream", the run's key, the name, the first chunk's offset
    at: Instant
    source: str
    attempt: int
    values: tuple[bytes, ...]  # Payloads
