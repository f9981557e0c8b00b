from perdure.cli.commands.options import ConsolePort, Database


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
    from perdure.cli import logs
    from perdure.cli.ui import serve_console

    logs.configure("text", "info")
    serve_console(db, port, opens_browser=not no_browser)
