from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from perdure.cli.commands.options import ConsolePort, Database, Namespace

app = App(name="flow", help="Design, check, compile, publish and run flows.")

Modules = Annotated[
    tuple[str, ...],
    Parameter(
        name=("--module", "-m"),
        help="A module whose activities the flow calls, beside those that workers have registered.",
    ),
]


@app.command
def check(
    *files: Annotated[Path, Parameter(required=True)],
    modules: Modules = (),
    db: Database = "perdure.db",
    namespace: Namespace = "default",
) -> None:
    """Report each flow's problems by step and field. The exit status is 1 if any has an error.

    Parameters
    ----------
    files
        Flow files. One can be a child of another.
    db
        The database or server that knows the activities and child flows, if there is one.
    """
    from perdure.cli import flow_files

    flow_files.check(files, modules, db, namespace)


@app.command(name="compile")
def compile_(
    file: Path,
    /,
    *,
    modules: Modules = (),
    db: Database = "perdure.db",
    namespace: Namespace = "default",
) -> None:
    """Print a flow as a Python workflow.

    Parameters
    ----------
    file
        A flow file.
    db
        The database or server that knows the activities and child flows, if there is one.
    """
    from perdure.cli import flow_files

    flow_files.compile_file(file, modules, db, namespace)


@app.command
def publish(
    *files: Annotated[Path, Parameter(required=True)],
    modules: Modules = (),
    db: Database = "perdure.db",
    namespace: Namespace = "default",
) -> None:
    """Make a new version of each flow that has changed. Open runs stay on theirs.

    Parameters
    ----------
    files
        Flow files.
    db
        The database, or a server.
    """
    from perdure.cli import flows

    flows.publish(files, modules, db, namespace)


@app.command
def run(
    flow: str,
    /,
    *inputs: str,
    version: int = 0,
    id: str | None = None,
    detach: bool = False,
    modules: Modules = (),
    db: Database = "perdure.db",
    namespace: Namespace = "default",
) -> None:
    """Run a flow, and print its result as JSON.

    Parameters
    ----------
    flow
        The name of a published flow, or a .json file, which is published first.
    inputs
        NAME=VALUE. The value is JSON, or plain text for an input of the type string.
    version
        A version other than the latest.
    id
        The run's workflow id.
    detach
        Print the id, and do not wait.
    modules
        Run a worker for flows and this module's activities, until the flow ends.
    db
        The database, or a server.
    """
    from perdure.cli import flows

    flows.run(flow, inputs, version, id, detach, modules, db, namespace)


@app.command
def design(
    *paths: str,
    db: Database = "perdure.db",
    port: ConsolePort = 8233,
    no_browser: bool = False,
) -> None:
    """Open the designer, with a server on loopback and a worker in one process.

    Parameters
    ----------
    paths
        Modules with activities, flow files, or folders of both. New flows are published.
    db
        The database.
    no_browser
        Only print the address.
    """
    from perdure.cli import designing

    designing.design(paths, db, port, not no_browser)


@app.command
def schema() -> None:
    """Print the JSON Schema of flow files."""
    import json

    from perdure.flows.document import json_schema

    print(json.dumps(json_schema(), indent=2))
