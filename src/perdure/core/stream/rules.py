"""Adding to a run's streams, and handing them on to the next run."""

from msgspec.structs import replace

from perdure.core import limits
from perdure.core.errors import InvalidArgument
from perdure.core.records import Records
from perdure.core.stream.state import (
    CHUNK_BYTES,
    LOGS,
    MOST_STREAMS,
    RUN_BYTES,
    Piece,
    Streams,
    Write,
)

_PIECE_BYTES = 64 * 1024
_NAME_BYTES = 200


def check_name(name: str) -> str:
    limits.check_size(
        "a stream's name", len(limits.check_name("a stream's name", name).encode()), _NAME_BYTES
    )
    return name


def check(write: Write) -> int:
    """Gives its size."""
    check_name(write.stream)
    for text in write.step or ():
        limits.check_text("a writer's name", text)
    if not 0 < write.attempt < 2**31:
        raise InvalidArgument("a write's attempt is from 1 up")
    sizes = [value.ByteSize() for value in write.values]
    limits.check_size("a chunk", max(sizes, default=0), 2 * CHUNK_BYTES)  # with room for a codec
    return sum(sizes)


def is_full(name: str) -> InvalidArgument:
    return InvalidArgument(
        f"cannot write to the stream {name!r}: the streams of one run hold at most "
        f"{RUN_BYTES >> 20} MiB. Store large values elsewhere, and write their keys."
    )


def append(
    records: Records,
    run: int,
    streams: Streams | None,
    write: Write,
    owner: str,
) -> Streams:
    """`owner` is the name of the run's function. Logs that do not fit are left out."""
    streams, name = streams or Streams(), write.stream
    values = [value.SerializeToString() for value in write.values]
    size = sum(map(len, values))
    if name == LOGS:
        if streams.log_size + size > RUN_BYTES:
            return streams
        streams = replace(streams, log_size=streams.log_size + size)
    elif streams.size + size > RUN_BYTES:
        raise is_full(name)
    elif name not in streams.spans and len(streams.spans) >= MOST_STREAMS:
        raise InvalidArgument(f"an execution has at most {MOST_STREAMS:,} streams, so not {name!r}")
    else:
        streams = replace(streams, size=streams.size + size)
    attempt = write.attempt + streams.attempts_before
    streams = replace(streams, attempts=max(streams.attempts, attempt))
    source, (before, last) = _source(streams, write, owner), streams.spans.get(name, (0, 0))
    for piece in _pieces(values, size):
        records.put(Piece(("stream", run, name, last + 1), records.now, source, attempt, piece))
        last += len(piece)
    return replace(streams, spans=streams.spans | {name: (before, last)})


def _source(streams: Streams, write: Write, owner: str) -> str:
    name = ":".join(write.step) if write.step else owner
    return name if streams.round == 1 else f"{name}@{streams.round}"


def _pieces(values: list[bytes], size: int) -> list[tuple[bytes, ...]]:
    each = max(len(values) * _PIECE_BYTES // max(size, 1), 1)
    return [tuple(values[n : n + each]) for n in range(0, len(values), each)]


def hand_on(
    old: Streams, run_id: str, next_run_id: str, is_same_work: bool
) -> tuple[Streams, Streams]:
    """The old run's, and the next one's."""
    spans = {name: (last, last) for name, (_, last) in old.spans.items()}
    attempts = old.attempts if is_same_work else 0
    new = Streams(spans, 0, 0, run_id, "", old.round + (not is_same_work), attempts, attempts)
    return replace(old, next_run_id=next_run_id), new
