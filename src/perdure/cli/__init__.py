"""The `perdure` command: one module for each noun, and `support` for what they share.

A command's function is its options, its docstring is its help, and its body calls the SDK.
"""

import gc
import io
import os
import sys
from typing import Any, Literal

from cyclopts import App, Parameter
from cyclopts.config import Env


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
# Each is loaded only when it is used, so that help is quick.
_COMMANDS = {
    "serve": ("serve:serve", "Serve a database to SDKs, Temporal's CLI and the console."),
    "worker": ("worker:worker", "Run the activities and workflows of some modules."),
    "replay": ("replay:replay", "Name the open workflows that new code would break."),
    "damaged": ("damaged:damaged", "List the stored records that the engine cannot process."),
    "ui": ("ui:ui", "Open the console on an application's database."),
    "key": ("key:app", "Create, list and revoke the API keys that a server asks for."),
    "backup": ("transfer:backup", "Save the database to a new SQLite file, while work goes on."),
    "copy": ("transfer:copy", "Copy a whole database, open work included, to a new one."),
    "migrate": ("transfer:migrate", "Move a database to this release's format."),
    "activity": ("activity:app", "Start, find, inspect and steer activities."),
    "workflow": ("workflow:app", "Start, find, inspect and steer workflows."),
    "schedule": ("schedule:app", "Start workflows and activities at set times."),
    "flow": ("flow:app", "Design, check, compile, publish and run flows."),
    "build": ("build:app", "See, promote, roll back and wait for versions of the code."),
    "workers": ("build:workers", "List the workers that are alive."),
    "queue": ("queue:app", "See backlogs and workers, and limit a queue's rate."),
    "limit": ("limit:app", "See and change the limits that hold across all workers."),
    "namespace": ("namespace:app", "Create, list, edit and delete namespaces."),
    "endpoint": ("endpoint:app", "Let workflows call a Nexus service, by a name."),
    "inbox": ("inbox:app", "See, retry and discard transactional starts that were refused."),
    "demo": ("demo.show:run", "Run flaky jobs, kill their worker halfway, and watch them resume."),
}
for _name, (_target, _help) in _COMMANDS.items():
    # Kubernetes sets PERDURE_SERVE_PORT for a service perdure-serve, so these name their variables.
    _config: Any = {"config": ()} if _name in ("serve", "worker") else {}
    app.command(f"perdure.cli.{_target}", name=_name, help=_help, **_config)


@app.command
def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script that completes commands and options in a shell."""
    print(app.generate_completion(shell=shell))


def run() -> None:
    """As a process of its own. Collecting while it imports, or as it exits, finds nothing."""
    gc.set_threshold(200_000)
    try:
        main()
    finally:
        gc.freeze()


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
        from perdure.cli.support.logs import redact
        from perdure.cli.support.output import clean

        # An error can quote an id, or another program's message.
        sys.exit(clean(f"perdure: {redact(str(error))}", keep="\n").replace("\n", "\n  "))
