"""`perdure serve`."""

import logging
from pathlib import Path
from typing import Any

from perdure import runtime
from perdure.cli import process
from perdure.core.errors import InvalidArgument
from perdure.core.settings import Settings
from perdure.server import Server, ServerTls

log = logging.getLogger("perdure.server")


def tls_from(cert: Path | None, key: Path | None, client_ca: Path | None) -> ServerTls | None:
    if cert and key:
        return ServerTls(cert, key, client_ca)
    if cert or key or client_ca:
        raise InvalidArgument("TLS needs both --tls-cert and --tls-key")
    return None


def serve_until_stopped(url: str, settings: Settings, **options: Any) -> None:
    """The options are those of Server."""
    transport = runtime.transport_for(url)
    if not isinstance(transport, runtime.Embedded):
        raise InvalidArgument(f"a server needs a database, and {url} is a server; pass --db FILE")
    transport.settings = settings

    async def main() -> None:
        stop = process.stop_signal()
        server = Server(transport, **options)
        if not await process.wait_until_up(transport, stop):
            return
        async with server:
            urls = {"grpc_url": server.url, "http_url": server.http_url}
            where = " and ".join(filter(None, urls.values()))
            keys = "API keys are required" if server.enforces_keys else "no API key is needed"
            log.info("serving %s on %s; %s", transport.shown, where, keys, extra=urls)
            await process.wait_until_stopped(transport, stop)
            log.info("stopping; the calls that have come in are answered first")

    process.allow_many_files()
    process.run(main())
