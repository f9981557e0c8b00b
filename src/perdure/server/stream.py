"""The native SDK's door: many calls on one stream."""

import asyncio
from collections import deque
from contextlib import suppress
from types import NoneType
from typing import Any

import grpc

from perdure.core.errors import InvalidArgument, Refusal
from perdure.protocol import frames
from perdure.protocol.calls import Call
from perdure.server import access
from perdure.server.unary import Context, authorization, refuse
from perdure.server.unary_handler import UnaryHandler

# A client that does not read its replies is not read from either.
_MOST_UNSENT_REPLIES = 10_000


def handler(unary: UnaryHandler, closing: asyncio.Event) -> grpc.GenericRpcHandler:
    async def handle(_requests: Any, context: Context) -> None:
        await _Session(unary, context, closing).run()

    method: Any = grpc.stream_stream_rpc_method_handler(handle)
    return grpc.method_handlers_generic_handler(
        frames.STREAM_SERVICE, {frames.STREAM_METHOD: method}
    )


class _Session:
    def __init__(self, unary: UnaryHandler, context: Context, closing: asyncio.Event) -> None:
        self._transport = unary.transport
        self._authenticator = unary.authenticator
        self._counts = unary.metrics.calls
        self._context = context
        self._closing = closing
        self._authorization = authorization(context)
        self._loop = asyncio.get_running_loop()
        self._pending: dict[int, Call] = {}
        self._listings: set[Call] = set()  # see Grant.permit
        self._answered: deque[Call] = deque()
        self._has_replies = asyncio.Event()
        self._caught_up = asyncio.Event()

    async def run(self) -> None:
        # Left to the first write, these would be sent twice if the stream ended during it.
        await self._context.send_initial_metadata(())
        duties = self._keep_admitted(), self._read(), self._write(), self._drain()
        parts = [asyncio.create_task(duty) for duty in duties]
        try:
            done, _ = await asyncio.wait(parts, return_when=asyncio.FIRST_COMPLETED)
            for part in done:
                if not part.cancelled() and isinstance(error := part.exception(), Refusal):
                    self._counts[NoneType, type(error)] += 1
                    refuse(self._context, error)
        finally:
            for call in self._pending.values():
                call.abandoned = True
            for part in parts:
                part.cancel()
            await asyncio.gather(*parts, return_exceptions=True)

    async def _keep_admitted(self) -> None:
        """Ends the stream, with its long polls, once its key is no longer good."""
        while True:
            changed = self._authenticator.changed
            await self._authenticator.admit(self._authorization)
            await changed.wait()

    async def _drain(self) -> None:
        """The engine has answered every call by now, and the client should hear of each."""
        await self._closing.wait()
        self._caught_up.clear()
        self._has_replies.set()
        await self._caught_up.wait()

    async def _read(self) -> None:
        while isinstance(frame := await self._context.read(), bytes):
            grant = await self._authenticator.admit(self._authorization)
            try:
                entries = frames.read_frame(frame)
            except ValueError as error:
                raise InvalidArgument(f"malformed frame: {error}") from None
            self._take(entries, grant)
            while len(self._answered) > _MOST_UNSENT_REPLIES:
                self._caught_up.clear()
                await self._caught_up.wait()

    def _take(self, entries: list[frames.Entry], grant: access.Grant) -> None:
        if len(entries) > frames.MOST_ENTRIES:
            raise InvalidArgument(f"a frame holds at most {frames.MOST_ENTRIES:,} calls")
        is_limited = grant != access.EVERYTHING
        calls = []
        for number, name, body, patience in entries:
            if name == frames.ABANDON:
                if number in self._pending:
                    self._pending[number].abandoned = True
                continue
            if number in self._pending:
                raise InvalidArgument(f"call {number} is already open on this stream")
            # Written so that NaN counts as no limit.
            limit = max(patience, 0) if patience is not None and patience < 3600 else None
            call = self._pending[number] = Call(None, self, number, limit)
            call.size = len(body)
            call.is_native = True
            try:
                request = call.request = frames.read_message(name, body)
                if is_limited and (allowed := grant.permit(request)) is not request:
                    call.request = allowed
                    self._listings.add(call)
                calls.append(call)
            except Refusal as refusal:
                call.reply = refusal.with_traceback(None)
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
            if not self._answered:
                self._caught_up.set()

    def _next_entry(self) -> frames.Entry:
        call = self._answered.popleft()
        self._pending.pop(call.tag, None)
        if call in self._listings:
            self._listings.remove(call)
            call.reply = access.listing(call.reply)
        self._counts[type(call.request), type(call.reply)] += 1
        return frames.entry(call.tag, call.reply)
