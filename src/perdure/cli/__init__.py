"""The `perdure` command."""

import sys
from importlib import metadata

from cyclopts import App, Parameter

from perdure.cli.commands import demo, key, serve, transfer, worker

app = App(
    name="perdure",
    help="Durable activities and workflows for Python.",
    help_format="plaintext",  # a Markdown parser would take a quarter of the time that help takes
    version=lambda: metadata.version("perdure"),
    default_parameter=Parameter(negative=()),
)
app.command(serve.serve)
app.command(worker.worker)
app.command(key.app)
app.command(transfer.backup)
app.command(transfer.copy)
app.command(demo.demo)


def main() -> None:
    try:
        app()
    except Exception as error:
        from perdure.core.errors import Error

        if not isinstance(error, Error):
            raise
        from perdure.cli.logs import redact

        sys.exit(f"perdure: {redact(str(error))}")
