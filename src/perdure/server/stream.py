"""The native SDK's door: many calls on one stream."""

import asyncio
from collections import deque
from contextlib import suppress
from typing import Any

import grpc
import msgspec

from perdure.core.errors import InvalidArgument, Refusal
from perdure.protocol import frames
from perdure.protocol.calls import Call, Transport
from perdure.server.unary import Context, refuse

# A client that does not read its replies is not read from either.
_MOST_UNSENT_REPLIES = 10_000


def handler(transport: Transport, closing: asyncio.Event) -> grpc.GenericRpcHandler:
    async def handle(_requests: Any, context: Context) -> None:
        await _Session(transport, context).run(closing)

    method: Any = grpc.stream_stream_rpc_method_handler(handle)
    return grpc.method_handlers_generic_handler(
        frames.STREAM_SERVICE, {frames.STREAM_METHOD: method}
    )


class _Session:
    def __init__(self, transport: Transport, context: Context) -> None:
        self._transport = transport
        self._context = context
        self._loop = asyncio.get_running_loop()
        self._pending: dict[int, Call] = {}
        self._answered: deque[Call] = deque()
        self._has_replies = asyncio.Event()
        self._caught_up = asyncio.Event()

    async def run(self, closing: asyncio.Event) -> None:
        parts = [asyncio.create_task(c) for c in (self._read(), self._write(), closing.wait())]
        try:
            await asyncio.wait(parts, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for call in self._pending.values():
                call.abandoned = True
            for part in parts:
                part.cancel()
            await asyncio.gather(*parts, return_exceptions=True)

    async def _read(self) -> None:
        while isinstance(frame := await self._context.read(), bytes):
            try:
                entries = frames.read_frame(frame)
            except msgspec.DecodeError as error:
                refuse(self._context, InvalidArgument(f"malformed frame: {error}"))
                return
            self._take(entries)
            while len(self._answered) > _MOST_UNSENT_REPLIES:
                self._caught_up.clear()
                await self._caught_up.wait()

    def _take(self, entries: list[frames.Entry]) -> None:
        calls = []
        for number, name, body, patience in entries:
            if name == frames.ABANDON:
                if number in self._pending:
                    self._pending[number].abandoned = True
                continue
            # Written so that NaN counts as no limit.
            limit = max(patience, 0) if patience is not None and patience < 3600 else None
            call = self._pending[number] = Call(None, self, number, limit)
            try:
                call.request = frames.read_message(name, body)
                calls.append(call)
            except Refusal as refusal:
                call.reply = refusal
                self._note([call])
        self._transport.send(calls)

    def deliver(self, calls: list[Call]) -> None:
        with suppress(RuntimeError):  # the server has stopped
            self._loop.call_soon_threadsafe(self._note, calls)

    def _note(self, calls: list[Call]) -> None:
        self._answered.extend(calls)
        self._has_replies.set()

    async def _write(self) -> None:
        while await self._has_replies.wait():
            self._has_replies.clear()
            for frame in frames.frames(self._next_entry() for _ in range(len(self._answered))):
                await self._context.write(frame)
            self._caught_up.set()

    def _next_entry(self) -> frames.Entry:
        call = self._answered.popleft()
        self._pending.pop(call.tag, None)
        return frames.entry(call.tag, call.reply)
