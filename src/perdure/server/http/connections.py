"""Accepts HTTP connections, and keeps silent or slow ones from using up the server's files."""

import asyncio
import logging
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

log = logging.getLogger("perdure.server")

HEADER_SECONDS = 10  # for a request's headers, and for a TLS handshake
# Over a load balancer's usual 60 s. Otherwise it would send a request as the server closes.
KEEP_ALIVE_SECONDS = 75
_UNREAD_REPLY_SECONDS = 60
_PAUSE_AFTER_ERROR_SECONDS = 0.1


class Connections:
    """At the cap, a new connection takes the place of the one that has been idle longest."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.open: set[Connection] = set()
        self.idle: dict[Connection, None] = {}

    async def accept(self, listening: socket.socket, make: Callable[[], "Connection"]) -> None:
        loop = asyncio.get_running_loop()
        listening.setblocking(False)
        while True:
            try:
                accepted, _ = await loop.sock_accept(listening)
            except OSError as error:
                log.warning("cannot accept an HTTP connection: %s", error)
                await asyncio.sleep(_PAUSE_AFTER_ERROR_SECONDS)
                continue
            if len(self.open) >= self._most and self.idle:
                next(iter(self.idle)).drop()
            if len(self.open) < self._most:
                make().begin(accepted, self)
            else:
                accepted.close()
            await asyncio.sleep(0)  # so that a dropped connection's file is closed


class Connection(H11Protocol):
    """h11 bounds the size of headers. This bounds how long a client may take."""

    _deadline: asyncio.TimerHandle | None = None
    _is_kept_alive = False

    def begin(self, accepted: socket.socket, among: Connections) -> None:
        self._among = among
        among.open.add(self)
        self._await_request(HEADER_SECONDS)
        self._handshake = self.loop.create_task(self._connect(accepted))

    async def _connect(self, accepted: socket.socket) -> None:
        try:
            await self.loop.connect_accepted_socket(lambda: self, accepted, ssl=self.config.ssl)
        except OSError:
            self._forget()

    def drop(self) -> None:
        self._forget()
        self._handshake.cancel()
        with suppress(AttributeError):  # it has no transport until the handshake is over
            self.transport.abort()

    def data_received(self, data: bytes) -> None:
        if self._is_kept_alive:
            self._await_request(HEADER_SECONDS)
        super().data_received(data)
        self._note_request()

    def on_response_complete(self) -> None:
        self._await_request(KEEP_ALIVE_SECONDS)
        self._is_kept_alive = True
        super().on_response_complete()
        self._note_request()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._drop_after(_UNREAD_REPLY_SECONDS)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._note_request()

    def connection_lost(self, exc: Any) -> None:
        self._forget()
        super().connection_lost(exc)

    def _await_request(self, seconds: float) -> None:
        self._is_kept_alive = False
        if self in self._among.open:
            self._among.idle[self] = None
            self._drop_after(seconds)

    def _note_request(self) -> None:
        """While one is being served, the application has the deadlines."""
        if self.cycle is not None and not self.cycle.response_complete:
            self._is_kept_alive = False
            self._among.idle.pop(self, None)
            self._drop_after(None)

    def _drop_after(self, seconds: float | None) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
        self._deadline = None if seconds is None else self.loop.call_later(seconds, self.drop)

    def _forget(self) -> None:
        self._among.open.discard(self)
        self._among.idle.pop(self, None)
        self._drop_after(None)
