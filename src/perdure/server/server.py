"""The gRPC server's life: listen, serve, stop."""

import asyncio
import socket
from types import TracebackType
from typing import Any, Self

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from perdure.core.errors import Error
from perdure.protocol import frames
from perdure.protocol.calls import Transport
from perdure.server import stream, unary

_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or a second server would silently share the port
    # Well over the payload limit, so that an oversized result ends its activity with a clear
    # failure where a refusal here would have it run again.
    ("grpc.max_receive_message_length", frames.MESSAGE_BYTES),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_ping_strikes", 0),
    # Finds vanished pollers, which would otherwise be given tasks.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    # Beyond its default of 1,000, gRPC cancels new calls that Python has not yet picked up.
    ("grpc.server.max_pending_requests", 50_000),
    ("grpc.server.max_pending_requests_hard_limit", 100_000),
)
_GRACE_SECONDS = 1


class CannotListen(Error):
    pass


class Server:
    """An async context manager that owns its transport. Port 0 picks a free port."""

    def __init__(self, transport: Transport, host: str = "127.0.0.1", port: int = 7233) -> None:
        self._transport = transport
        self._host = host
        self.port = port
        self._closing = asyncio.Event()

    @property
    def address(self) -> str:
        return f"[{self._host}]:{self.port}" if ":" in self._host else f"{self._host}:{self.port}"

    async def __aenter__(self) -> Self:
        self._check_address()
        await asyncio.to_thread(self._transport.open)
        doors = [*unary.handlers(self._transport), stream.handler(self._transport, self._closing)]
        self._server = server = grpc.aio.server(handlers=doors, options=_OPTIONS)
        names = [service.full_name for service in unary.SERVICES]
        self._health: Any = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        for name in names:
            await self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
        reflection.enable_server_reflection(
            [*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server
        )
        self.port = server.add_insecure_port(self.address)
        await server.start()
        return self

    def _check_address(self) -> None:
        """gRPC does not say why it cannot bind."""
        try:
            if not 0 <= self.port <= 65535:
                raise OSError("a port is a number up to 65535")
            for family, *_, address in socket.getaddrinfo(self._host, self.port)[:1]:
                socket.create_server(address, family=family).close()
        except OSError as error:
            cause = (error.strerror or str(error)).partition(" (while")[0]
            raise CannotListen(
                f"cannot listen on {self.address}: {cause}. Choose another with --host or --port."
            ) from None

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        await self._health.enter_graceful_shutdown()
        stopped = asyncio.ensure_future(self._server.stop(_GRACE_SECONDS))
        # Closing the engine answers every call, so that none waits for the grace period.
        await asyncio.to_thread(self._transport.close)
        self._closing.set()
        await stopped
