"""Runs the HTTP application on a socket, inside the server's own event loop."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from perdure.server.http.app import App
from perdure.server.tls import ServerTls


class Listener(uvicorn.Server):
    def __init__(self, app: App, tls: ServerTls | None, grace_seconds: int) -> None:
        config = uvicorn.Config(
            app,
            http="h11",  # which bounds the size of headers, unlike httptools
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
        self._serving = asyncio.create_task(self.serve([listening]))

    async def stop(self) -> None:
        self._stopping.set()
        await self._serving

    async def main_loop(self) -> None:
        """Uvicorn's own would wake ten times a second."""
        await self._stopping.wait()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the process's business."""
        yield
