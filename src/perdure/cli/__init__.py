"""The `perdure` command."""

import io
import os
import sys
from typing import Literal

from cyclopts import App, Parameter
from cyclopts.config import Env

from perdure.cli.commands import demo, key, serve, transfer, ui, worker


def _version() -> str:
    from importlib import metadata

    return metadata.version("perdure")


app = App(
    name="perdure",
    help="Durable activities and workflows for Python.",
    help_format="plaintext",  # a Markdown parser would take a quarter of the time that help takes
    version=_version,
    default_parameter=Parameter(negative=()),
    config=Env("PERDURE_", show=False),  # as PERDURE_ACTIVITY_START_QUEUE
)
# These name their variables, since Kubernetes sets PERDURE_SERVE_PORT for a service perdure-serve.
app.command(serve.serve, config=())
app.command(worker.worker, config=())
app.command(
    "perdure.cli.commands.replay:replay",
    name="replay",
    help="Name the open workflows that new code would break.",
)
app.command(
    "perdure.cli.commands.damaged:damaged",
    name="damaged",
    help="List the stored records that the engine cannot process.",
)
app.command(ui.ui)
app.command(key.app)
app.command(transfer.backup)
app.command(transfer.copy)
app.command(transfer.migrate)
# Loaded only when they are used, so that help is quick.
for _name, _help in {
    "activity": "Start, find, inspect and steer activities.",
    "workflow": "Start, find, inspect and steer workflows.",
    "schedule": "Start workflows and activities at set times.",
    "flow": "Design, check, compile, publish and run flows.",
    "queue": "See backlogs and workers, and limit a queue's rate.",
    "limit": "See and change the limits that hold across all workers.",
    "namespace": "Create, list and edit namespaces.",
    "inbox": "See, retry and discard transactional starts that were refused.",
}.items():
    app.command(f"perdure.cli.commands.{_name}:app", name=_name, help=_help)
app.command(demo.demo)


@app.command
def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script that completes commands and options in a shell."""
    print(app.generate_completion(shell=shell))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Windows would pipe JSON in a code page
    try:
        try:
            app(sys.argv[1:])
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os._exit(141)
    except UnicodeEncodeError as error:
        sys.exit(f"perdure: {error.object[:100]!a} is not valid text in {error.encoding}")
    except Exception as error:
        from perdure.core.errors import Error

        if not isinstance(error, Error):
            raise
        from perdure.cli.logs import redact
        from perdure.cli.output import clean

        # An error can quote an id, or another program's message.
        sys.exit(clean(f"perdure: {redact(str(error))}", keep="\n").replace("\n", "\n  "))
