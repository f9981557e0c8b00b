"""gRPC's standard health service, which answers as `/health` does."""

import asyncio
from collections.abc import AsyncIterator, Collection
from typing import Any

import grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse as Response
from grpc_health.v1.health_pb2_grpc import HealthServicer

from perdure.core.errors import Unavailable
from perdure.server.unary_handler import UnaryHandler

_WATCH_SECONDS = 2


class Health(HealthServicer):
    def __init__(self, unary: UnaryHandler, services: Collection[str]) -> None:
        self._unary = unary
        self._services = {"", *services}

    async def Check(self, request: Any, context: Any) -> Response:
        if request.service not in self._services:
            await context.abort(grpc.StatusCode.NOT_FOUND)
        return await self._probe(request.service)

    async def Watch(self, request: Any, context: Any) -> AsyncIterator[Response]:
        told = None
        while True:
            if (response := await self._probe(request.service)) != told:
                yield (told := response)
            await asyncio.sleep(_WATCH_SECONDS)

    async def _probe(self, service: str) -> Response:
        if service not in self._services:
            return Response(status=Response.SERVICE_UNKNOWN)
        try:
            await self._unary.check_health()
        except Unavailable:
            return Response(status=Response.NOT_SERVING)
        return Response(status=Response.SERVING)
