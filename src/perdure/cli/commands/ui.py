from typing import Annotated

from cyclopts import Parameter

from perdure.cli.commands.options import Database


def ui(
    *,
    db: Database = "perdure.db",
    port: Annotated[
        int, Parameter(name=("--port", "--http-port"), env_var="PERDURE_HTTP_PORT")
    ] = 8233,
    no_browser: bool = False,
) -> None:
    """Open the console on an application's database, beside the running application.

    Parameters
    ----------
    db
        The database.
    port
        The port, on this machine only. 0 picks a free one.
    no_browser
        Only print the address.
    """
    from perdure.cli import logs
    from perdure.cli.ui import serve_console

    logs.configure("text", "info")
    serve_console(db, port, opens_browser=not no_browser)
