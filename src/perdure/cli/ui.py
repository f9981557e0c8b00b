"""`perdure ui`."""

import logging
import threading
import webbrowser

from perdure import runtime
from perdure.cli.support import logs, process, session
from perdure.cli.support.options import ConsolePort, Database
from perdure.core.errors import InvalidArgument
from perdure.server import Server

log = logging.getLogger("perdure.server")


def ui(
    *,
    db: Database = "perdure.db",
    port: ConsolePort = 8233,
    no_browser: bool = False,
) -> None:
    """Open the console on an application's database, beside the running application.

    Parameters
    ----------
    db
        The database.
    no_browser
        Only print the address.
    """
    logs.configure("text", "info")
    session.check_exists(db)
    transport = runtime.transport_for(db)
    if not isinstance(transport, runtime.Embedded):
        raise InvalidArgument(f"{db} is a server, and has its own console on its HTTP port")

    async def main() -> None:
        stop = process.stop_signal()
        async with Server(transport, port=0, http_port=port, worker_url=transport.shown) as server:
            log.info(
                "the console of %s is at %s; Ctrl-C stops it", transport.shown, server.http_url
            )
            if not no_browser:  # on a thread, since a browser in the terminal would block the loop
                threading.Thread(
                    target=webbrowser.open, args=[server.http_url], daemon=True
                ).start()
            await stop.wait()

    process.run(main())
