"""The server's life: listen, serve, stop."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from shlex import quote
from types import TracebackType
from typing import Self
from urllib.parse import urlsplit

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from perdure.core.nexus import addresses as nexus_addresses
from perdure.protocol import frames
from perdure.protocol.calls import Transport
from perdure.runtime import Embedded
from perdure.server import addresses, stream, unary
from perdure.server.addresses import CannotListen
from perdure.server.authentication import Authenticator
from perdure.server.health import Health
from perdure.server.http.app import App
from perdure.server.http.guards import Guards
from perdure.server.http.listener import Listener
from perdure.server.http.nexus import CALLBACK_PATH
from perdure.server.http.pages import checked_prefix
from perdure.server.metrics import Metrics
from perdure.server.tls import ServerTls
from perdure.server.unary_handler import UnaryHandler

log = logging.getLogger("perdure.server")

_OPTIONS = (
    # Well over the payload limit, so that an oversized result ends its activity with a clear
    # failure where a refusal here would have it run again.
    ("grpc.max_receive_message_length", frames.MESSAGE_BYTES),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_ping_strikes", 0),
    # Finds vanished pollers, which would otherwise be given tasks.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.server_handshake_timeout_ms", 10_000),
    # Clients then connect again, so a server that has joined gets its share of them.
    ("grpc.max_connection_age_ms", 300_000),
    ("grpc.max_connection_age_grace_ms", 120_000),  # longer than any long poll
    # Beyond its default of 1,000, gRPC cancels new calls that Python has not yet picked up.
    ("grpc.server.max_pending_requests", 50_000),
    ("grpc.server.max_pending_requests_hard_limit", 100_000),
)
_DRAIN_SECONDS = 10
_LAST_WRITES_SECONDS = 1
# A native client reads nothing more once it has been told that the server is going.
_LAST_READS_SECONDS = 0.02


class Server:
    """An async context manager that owns its transport. Port 0 picks a free port."""

    def __init__(
        self,
        transport: Transport,
        host: str = "127.0.0.1",
        port: int = 7233,
        *,
        http_port: int | None = None,
        tls: ServerTls | None = None,
        allowed_hosts: Sequence[str] = (),
        ignore_keys: bool = False,
        path_prefix: str = "",
        worker_url: str = "",  # what the console tells workers to open, if not this server
        public_url: str = "",  # of the HTTP port, as outside Nexus handlers reach it
        shares_port: bool = False,  # otherwise a second server on it is a mistake
    ) -> None:
        self._shares_port = shares_port
        self._public_url = public_url.rstrip("/")
        if public_url:
            allowed_hosts = [*allowed_hosts, urlsplit(public_url).netloc]
            nexus_addresses.host_and_port(public_url)
        self._sending: asyncio.Task[None] | None = None
        self._worker_url = worker_url
        self._transport = transport
        self._host = addresses.resolve(host)
        self.port = port
        self.http_port = http_port
        self._tls = tls
        self._ignore_keys = ignore_keys
        self._guards = Guards(addresses.is_loopback(self._host), allowed_hosts)
        self._path_prefix = checked_prefix(path_prefix)
        self._closing = asyncio.Event()
        self._metrics = Metrics()
        if isinstance(transport, Embedded):
            transport.observer = self._metrics.on_commit

    @property
    def enforces_keys(self) -> bool:
        return self._authenticator.is_enforced

    @property
    def address(self) -> str:
        return addresses.join(self._host, self.port)

    @property
    def url(self) -> str:
        return f"{'grpcs' if self._tls else 'grpc'}://{self.address}"

    @property
    def http_url(self) -> str | None:
        if self.http_port is None:
            return None
        return f"{'https' if self._tls else 'http'}://{addresses.join(self._host, self.http_port)}"

    async def __aenter__(self) -> Self:
        self._authenticator = Authenticator(self._transport, self._ignore_keys)
        handler = UnaryHandler(self._transport, self._authenticator, self._metrics)
        app = App(handler, self._guards, self._path_prefix, lambda: self._worker_url or self.url)
        self._http = Listener(app, self._tls, _DRAIN_SECONDS)
        with ExitStack() as undo:
            await asyncio.to_thread(self._transport.open)
            undo.callback(self._transport.close)
            await self._authenticator.open()
            undo.callback(self._authenticator.close)
            self._check_exposure()
            listening = None
            if self.http_port is not None:
                listening = addresses.listen(self._host, self.http_port, "--http-port")
                self.http_port = undo.enter_context(listening).getsockname()[1]
            if not self._shares_port:  # gRPC does not say why it cannot bind
                addresses.listen(self._host, self.port, "--port").close()
            await self._start_grpc(handler)
            if listening is not None:
                self._http.start(listening)
            undo.pop_all()
        if isinstance(self._transport, Embedded) and (
            hosts := self._transport.settings.outbound_hosts
        ):
            from perdure.server.outbound import Sender  # its HTTP client is slow to import

            self._sending = asyncio.create_task(
                Sender(self._transport, hosts, self._callback_url).run()
            )
        return self

    def _callback_url(self) -> str | None:
        return self.http_url and (self._public_url or self.http_url) + CALLBACK_PATH

    def _check_exposure(self) -> None:
        if addresses.is_loopback(self._host):
            return
        if not self._authenticator.is_enforced and not (self._tls and self._tls.client_ca):
            database = getattr(self._transport, "shown", self._transport.url)  # with no password
            create = f"perdure key create admin --all-namespaces --db {quote(database)}"
            fix = "Drop --ignore-keys" if self._ignore_keys else "Create a key first"
            raise CannotListen(
                f"refusing to listen on {self._host}, where anyone on the network could read and "
                f"run your work. {fix}:\n\n    {create}\n\n"
                "Or require client certificates, with --tls-cert, --tls-key and --tls-client-ca."
            )
        if self._tls is None:
            log.warning("without --tls-cert, keys and payloads cross the network unencrypted")

    async def _start_grpc(self, handler: UnaryHandler) -> None:
        doors = [*unary.handlers(handler), stream.handler(handler, self._closing)]
        cap = "grpc.max_allowed_incoming_connections", addresses.most_connections()
        shared = "grpc.so_reuseport", int(self._shares_port)
        self._grpc = server = grpc.aio.server(handlers=doors, options=(*_OPTIONS, cap, shared))
        names = [service.full_name for service in unary.SERVICES]
        health_pb2_grpc.add_HealthServicer_to_server(Health(handler, names), server)
        reflection.enable_server_reflection(
            [*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server
        )
        if self._tls is None:
            self.port = server.add_insecure_port(self.address)
        else:
            self.port = server.add_secure_port(self.address, self._tls.credentials())
        await server.start()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        stopped = asyncio.gather(*([] if self.http_port is None else [self._http.stop()]))
        if self._sending is not None:
            self._sending.cancel()
            await asyncio.wait([self._sending])
        # Closing the engine answers every call, so that none waits for the grace period.
        self._authenticator.close()
        await asyncio.to_thread(self._transport.close)
        self._closing.set()
        await asyncio.sleep(_LAST_READS_SECONDS)
        await self._grpc.stop(_LAST_WRITES_SECONDS)
        await stopped
