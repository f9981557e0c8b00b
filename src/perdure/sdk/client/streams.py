"""Following an execution's streams, and the log lines that are kept of its attempts."""

from collections.abc import AsyncIterator, Callable, Generator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from perdure.protocol.streams import Chunks, ReadStreams, StreamPage
from perdure.sdk.client.connection import Connection
from perdure.sdk.converter import values
from perdure.sdk.durations import to_datetime

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Chunk(Generic[T]):
    offset: int  # from 1, with no gaps
    value: T
    attempt: int  # a higher one, from the same source, means that the source has begun again
    source: str  # the function that wrote it; for a workflow's activity, "name:id"
    at: datetime  # when it was stored


@dataclass(frozen=True)
class LogLine:
    at: datetime
    level: str
    logger: str
    message: str
    attempt: int
    source: str

    @classmethod
    def of(cls, chunk: Chunk[dict[str, str]]) -> "LogLine":
        line = chunk.value
        about = line["level"], line["logger"], line["message"], chunk.attempt, chunk.source
        return cls(datetime.fromisoformat(line["at"]), *about)

    def __str__(self) -> str:
        writer = f"{self.source} #{self.attempt}"
        return f"{self.at:%Y-%m-%d %H:%M:%S} {self.level} {writer}: {self.message}"


def checked_offset(after: int | None) -> int:
    if after is not None and type(after) is not int:
        raise TypeError(f"after is a chunk's offset, which is a whole number; not {after!r:.100}")
    return max(after or 0, 0)


async def pages(connection: Connection, request: ReadStreams) -> AsyncIterator[list[Chunks]]:
    """Until the execution has closed or, if the request does not wait, there is no more."""
    while True:
        page: StreamPage = await connection.call(request, persist=request.waits)
        if page.entries:
            yield page.entries
        if page.is_over or not (request.waits or page.has_more):
            return
        request = replace(
            request, run_id=page.run_id, after=page.after, last=None if page.after else request.last
        )


def unpack(entry: Chunks, decode: values.Decoder) -> list[Chunk[Any]]:
    about = entry.attempt, entry.source, to_datetime(entry.at)
    return [
        Chunk(offset, decode(value), *about)
        for offset, value in enumerate(entry.values, entry.offset)
    ]


async def flat(groups: AsyncIterator[list[T]]) -> AsyncIterator[T]:
    async for group in groups:
        for one in group:
            yield one


class Logs:
    """`await` gives the lines so far. `async for` goes on until the execution closes."""

    def __init__(self, read: Callable[[bool], AsyncIterator[list[Chunk[Any]]]]) -> None:
        self._read = read

    async def _groups(self, follow: bool) -> AsyncIterator[list[LogLine]]:
        async for group in self._read(follow):
            yield list(map(LogLine.of, group))

    async def _so_far(self) -> list[LogLine]:
        return [line async for line in flat(self._groups(False))]

    def __await__(self) -> Generator[Any, None, list[LogLine]]:
        return self._so_far().__await__()

    def __aiter__(self) -> AsyncIterator[LogLine]:
        return flat(self._groups(True))
