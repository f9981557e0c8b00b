"""A worker's HTTP port: metrics, and the answers to an orchestrator's probes."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from perdure.core.errors import Unavailable
from perdure.runtime import health
from perdure.sdk.client.connection import Connection
from perdure.server import addresses
from perdure.server.http.listener import Listener


class Probes:
    """They run on the worker's own event loop, so none is answered while that is blocked."""

    def __init__(self, connection: Connection, is_working: Callable[[], bool]) -> None:
        self._connection = connection
        self._is_working = is_working

    @asynccontextmanager
    async def serving(self, host: str, port: int) -> AsyncIterator[None]:
        listener = Listener(self, None, grace_seconds=1)
        listener.start(addresses.listen(addresses.resolve(host), port, "--metrics-port"))
        try:
            yield
        finally:
            await listener.stop()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._respond(scope["path"])
        await response(scope, receive, send)

    async def _respond(self, path: str) -> Response:
        if path in ("/live", "/health"):
            try:
                health.check_alive(self._connection.transport)
                if path == "/health":
                    await self._check_ready()
            except Unavailable as error:
                return PlainTextResponse(f"{error}\n", 503)
            return PlainTextResponse("ok\n")
        if path in ("/", "/metrics"):
            from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

            return Response(
                await asyncio.to_thread(generate_latest), 200, None, CONTENT_TYPE_LATEST
            )
        return PlainTextResponse("there are /metrics, /health and /live\n", 404)

    async def _check_ready(self) -> None:
        if not self._is_working():
            raise Unavailable("the worker is starting or stopping")
        await health.check_ready(self._connection.transport, self._connection.send)
