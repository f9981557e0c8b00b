"""Runs the HTTP application on a socket, inside the server's own event loop."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from perdure.server import addresses
from perdure.server.http import connections
from perdure.server.tls import ServerTls


class Listener(uvicorn.Server):
    def __init__(self, app: ASGIApp, tls: ServerTls | None, grace_seconds: int) -> None:
        config = uvicorn.Config(
            app,
            http="h11",
            timeout_keep_alive=connections.KEEP_ALIVE_SECONDS,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            log_level="error",
            access_log=False,  # a query can hold a filter, with users' values in it
            proxy_headers=False,
            timeout_graceful_shutdown=grace_seconds,
        )
        config.load()
        config.ssl = tls.context() if tls else None
        super().__init__(config)
        self._stopping = asyncio.Event()

    def start(self, listening: socket.socket) -> None:
        self._listening = listening
        self._serving = asyncio.create_task(self.serve([]))

    async def stop(self) -> None:
        self._stopping.set()
        await self._serving

    async def main_loop(self) -> None:
        """Uvicorn's own would wake ten times a second, and its listener accepts without limit."""
        accepted = connections.Connections(addresses.most_connections())
        accepting = asyncio.create_task(accepted.accept(self._listening, self._new_connection))
        await self._stopping.wait()
        accepting.cancel()
        await asyncio.wait([accepting])
        self._listening.close()
        for connection in list(accepted.idle):
            if connection.cycle is None:  # the others may have a reply still to send
                connection.drop()

    def _new_connection(self) -> connections.Connection:
        return connections.Connection(self.config, self.server_state, {})

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the process's business."""
        yield
