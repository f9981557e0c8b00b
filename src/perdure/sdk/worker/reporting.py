"""Sends what an attempt tells while it runs: its chunks, its true cost, and a hold."""

import asyncio
import contextvars
from collections import deque
from contextlib import suppress

from temporalio.api.common.v1 import Payload

from perdure.core.errors import InvalidArgument, NotFound, Refusal
from perdure.core.stream.state import LOGS, Write
from perdure.core.time import Span
from perdure.protocol.streams import ReportAttempt
from perdure.sdk.client.connection import Connection
from perdure.sdk.errors import Fail

_REQUEST_BYTES = 1024 * 1024
_REQUEST_CHUNKS = 5000


class Reporter:
    """Safe on any thread. One request is under way at a time, and the next takes all that waits."""

    def __init__(
        self, connection: Connection, token: bytes, loop: asyncio.AbstractEventLoop
    ) -> None:
        self._connection, self._token, self.loop = connection, token, loop
        self._chunks: deque[tuple[str, Payload]] = deque()
        self._costs: deque[tuple[str, int]] = deque()
        self._hold: Span = 0
        self._number = 0
        self._sender: asyncio.Task[None] | None = None
        self._is_due = False
        self._is_over = False  # the engine takes no more from this attempt
        self.refusal: Refusal | None = None  # of chunks that are now lost

    def write(self, stream: str, value: Payload) -> None:
        if self.refusal is not None and stream != LOGS:
            raise self.failure()
        if not self._is_over:
            self._chunks.append((stream, value))
            self._send_soon()

    def failure(self) -> Fail:
        """A reader must not take an attempt that has lost chunks for one that is whole."""
        is_final = isinstance(self.refusal, InvalidArgument)
        return Fail(str(self.refusal), retry=not is_final, type="StreamFull" if is_final else None)

    def spend(self, limit: str, cost: int) -> None:
        self._costs.append((limit, cost))
        self._send_soon()

    def hold(self, span: Span) -> None:
        self._hold = span

    async def finish(self) -> None:
        self._begin()
        if self._sender is not None:
            await self._sender

    def _send_soon(self) -> None:
        if not self._is_due:
            self._is_due = True
            with suppress(RuntimeError):  # the worker has closed, and a thread goes on
                self.loop.call_soon_threadsafe(self._begin)

    def _begin(self) -> None:
        if self._sender is None:
            self._sender = self.loop.create_task(self._send(), context=contextvars.Context())

    async def _send(self) -> None:
        try:
            while request := self._take():
                await self._connection.call(request, persist=True)
        except Refusal as refusal:
            self.refusal = None if isinstance(refusal, NotFound) else refusal
            self._is_over = True
            self._chunks.clear()
        finally:
            self._sender = None

    def _take(self) -> ReportAttempt | None:
        self._is_due = False
        if self._is_over or not (self._chunks or self._costs or self._hold):
            return None
        self._number += 1
        request = ReportAttempt(self._connection.namespace, self._token, self._number, [])
        request.hold, self._hold = self._hold, 0
        while self._costs:
            limit, cost = self._costs.popleft()
            request.spent = (request.spent if limit else {}) | {limit: cost}
        by_stream: dict[str, list[Payload]] = {}
        room = _REQUEST_BYTES
        for _ in range(min(len(self._chunks), _REQUEST_CHUNKS)):
            stream, value = self._chunks.popleft()
            by_stream.setdefault(stream, []).append(value)
            if (room := room - len(value.data)) <= 0:
                break
        request.writes = [Write(stream, values) for stream, values in by_stream.items()]
        return request
