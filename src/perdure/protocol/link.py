"""Calls as futures of one event loop, sent in batches."""

import asyncio
import copy
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from perdure.protocol.calls import Call, Transport


class _Reply(asyncio.Future[Any]):
    __slots__ = ("call", "transport")
    call: Call | None
    transport: Transport

    def cancel(self, msg: Any = None) -> bool:
        if self.call is not None and not self.call.abandoned:
            self.call.abandoned = True
            self.transport.abandon(self.call)
        return super().cancel(msg)


class Link:
    def __init__(self, transport: Transport, unclaimed: Callable[[Call], None] | None = None):
        """`unclaimed` gets each call whose reply came after its caller had left."""
        self._transport = transport
        self._unclaimed = unclaimed
        self._loop = asyncio.get_running_loop()
        self._outgoing: list[Call] = []
        self.is_native = False

    def call(
        self, request: Any, patience: float | None = None, size: int = 0, sdk: str = ""
    ) -> "asyncio.Future[Any]":
        reply = _Reply(loop=self._loop)
        reply.call = Call(request, self, reply, patience)
        reply.call.is_native, reply.call.size, reply.call.sdk = self.is_native, size, sdk
        reply.transport = self._transport
        if not self._outgoing:
            self._flush_soon()
        self._outgoing.append(reply.call)
        return reply

    def _flush_soon(self) -> None:
        self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        calls, self._outgoing = self._outgoing, []
        self._transport.send(calls)

    def deliver(self, calls: list[Call]) -> None:
        with suppress(RuntimeError):  # the loop has closed, and its callers with it
            self._loop.call_soon_threadsafe(self._resolve, calls)

    def _resolve(self, calls: list[Call]) -> None:
        for call in calls:
            reply: _Reply = call.tag
            reply.call = None  # no cycle, so that payloads are freed at once
            if reply.cancelled():
                if self._unclaimed is not None:
                    self._unclaimed(call)
            elif isinstance(call.reply, Exception):
                # Calls can share an error, and raising it adds to its traceback.
                reply.set_exception(copy.copy(call.reply))
            else:
                reply.set_result(call.reply)
