"""The `perdure` command. Each command imports what it needs, so that help is quick."""

import sys
from importlib import metadata
from typing import Annotated

from cyclopts import App, Parameter

app = App(
    name="perdure",
    help="Durable activities and workflows for Python.",
    version=lambda: metadata.version("perdure"),
    default_parameter=Parameter(negative=()),
)

Database = Annotated[str, Parameter(env_var="PERDURE_URL")]


@app.command
def serve(*, db: Database = "perdure.db", host: str = "127.0.0.1", port: int = 7233) -> None:
    """Serve a database to Temporal's SDKs and CLI, and to Perdure's SDK.

    Parameters
    ----------
    db
        The SQLite file, which is created if need be.
    host
        The address to listen on.
    port
        The gRPC port.
    """
    from perdure.cli.serving import serve_until_stopped

    serve_until_stopped(db, host, port)


@app.command
def worker(
    *modules: Annotated[str, Parameter(required=True)],
    db: Database = "perdure.db",
    namespace: str = "default",
    concurrency: int = 100,
    grace: float = 30,
) -> None:
    """Run the activities of some modules.

    Parameters
    ----------
    modules
        Modules, such as `app.jobs`, or files, such as `jobs.py`.
    db
        The SQLite file, or `grpc://host:port`.
    namespace
        The namespace to work in.
    concurrency
        How many activities of each queue run at once.
    grace
        Seconds that running activities get to finish, on SIGTERM or Ctrl-C.
    """
    from perdure.cli.working import work

    work(modules, db, namespace, concurrency, grace)


@app.command
def demo() -> None:
    """Run flaky jobs, kill their worker halfway, and watch them resume."""
    from perdure.cli.demo.show import run

    run()


def main() -> None:
    try:
        app()
    except Exception as error:
        from perdure.core.errors import Error

        if not isinstance(error, Error):
            raise
        sys.exit(f"perdure: {error}")
