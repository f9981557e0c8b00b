"""`perdure serve`."""

import logging

from perdure import runtime
from perdure.cli import process
from perdure.core.errors import InvalidArgument
from perdure.server import Server

log = logging.getLogger("perdure.server")


def serve_until_stopped(url: str, host: str, port: int) -> None:
    transport = runtime.transport_for(url)
    if not isinstance(transport, runtime.Embedded):
        raise InvalidArgument(f"a server needs a database, and {url} is a server; pass --db FILE")

    async def main() -> None:
        stop = process.stop_signal()
        async with Server(transport, host, port) as server:
            log.info("serving %s on grpc://%s", transport.url, server.address)
            await stop.wait()

    process.run(main())
