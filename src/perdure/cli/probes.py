"""A worker's HTTP port: metrics, and the answers to an orchestrator's probes."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send
from temporalio.api.workflowservice.v1 import GetClusterInfoRequest

from perdure.core.errors import Error
from perdure.sdk.connection import Connection
from perdure.server import addresses
from perdure.server.http.listener import Listener

_HEALTH_SECONDS = 3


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
        if path == "/live":
            return PlainTextResponse("alive\n")
        if path == "/health":
            trouble = await self._trouble()
            return PlainTextResponse(f"{trouble or 'working'}\n", 503 if trouble else 200)
        if path in ("/", "/metrics"):
            from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

            return Response(
                await asyncio.to_thread(generate_latest), 200, None, CONTENT_TYPE_LATEST
            )
        return PlainTextResponse("there are /metrics, /health and /live\n", 404)

    async def _trouble(self) -> str | None:
        if not self._is_working():
            return "the worker is starting or stopping"
        try:
            await asyncio.wait_for(self._connection.send(GetClusterInfoRequest()), _HEALTH_SECONDS)
        except (Error, TimeoutError):
            # Anyone may ask, and the cause could name the database. The worker's log has it.
            return "the worker cannot use its server or database"
        return None
