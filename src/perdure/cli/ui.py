"""`perdure ui`."""

import logging
import threading
import webbrowser

from perdure import runtime
from perdure.cli import process, session
from perdure.core.errors import InvalidArgument
from perdure.server import Server

log = logging.getLogger("perdure.server")


def serve_console(url: str, port: int, opens_browser: bool) -> None:
    session.check_exists(url)
    transport = runtime.transport_for(url)
    if not isinstance(transport, runtime.Embedded):
        raise InvalidArgument(f"{url} is a server, and has its own console on its HTTP port")

    async def main() -> None:
        stop = process.stop_signal()
        async with Server(transport, port=0, http_port=port, worker_url=transport.shown) as server:
            log.info(
                "the console of %s is at %s; Ctrl-C stops it", transport.shown, server.http_url
            )
            if opens_browser:  # on a thread, since a browser in the terminal would block the loop
                threading.Thread(
                    target=webbrowser.open, args=[server.http_url], daemon=True
                ).start()
            await stop.wait()

    process.run(main())
