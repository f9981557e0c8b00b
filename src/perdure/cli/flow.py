"""`perdure flow`."""

import asyncio
import json
import logging
import sys
import threading
import webbrowser
from collections.abc import Iterable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from cyclopts import App, Parameter

from perdure import runtime
from perdure.cli.support import flow_files, process, session
from perdure.cli.support.options import ConsolePort, Database, Namespace
from perdure.cli.support.sources import load_module
from perdure.core.errors import InvalidArgument
from perdure.flows import reading
from perdure.flows.document import Flow, json_schema
from perdure.flows.problems import BadFlow
from perdure.protocol import flows
from perdure.protocol.flows import ListFlows, SaveFlow
from perdure.sdk import Client, Worker, connect
from perdure.sdk.client.connection import unique_id
from perdure.sdk.definitions.functions import Function
from perdure.server import Server

log = logging.getLogger("perdure.flows")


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
    read, activities = flow_files.read_all(files), flow_files.activities_in(modules)

    async def main() -> None:
        async with connect(db, namespace=namespace) as client:
            await client._connection.call(flows.RegisterActivities(namespace, activities))
            for file, flow in read:
                print(f"{flow.name} is at version {await publish_one(client, file, flow)}")

    asyncio.run(main())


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
    is_file = "." in flow or "/" in flow  # no flow's name has either
    if is_file and version:
        raise InvalidArgument("--version goes with a flow's name, not with a file")
    if detach and modules:
        raise InvalidArgument("--module runs a worker until the flow ends, so it cannot --detach")
    if not is_file:
        session.check_exists(db)
    read = flow_files.read_all([Path(flow)] if is_file else [])
    loaded = [load_module(name) for name in modules]

    async def main() -> None:
        async with AsyncExitStack() as stack:
            client = await stack.enter_async_context(connect(db, namespace=namespace))
            if loaded:
                await stack.enter_async_context(Worker(client, loaded, flows=True, grace=1))
            name, number, call = flow, version, client._connection.call
            for file, found in read:
                name, number = found.name, await publish_one(client, file, found)
            stored: flows.StoredFlow = await call(flows.GetFlow(namespace, name, False, number))
            given = json.dumps(_inputs(reading.read(stored.document), inputs))
            about = name, id or f"{name}-{unique_id()}", given, stored.version, unique_id()
            started: flows.StartedFlow = await call(flows.StartFlow(namespace, *about))
            if detach:
                return print(started.id)
            print(f"Started {started.id}, on version {started.version}.", file=sys.stderr)
            result = await client.handle(started.id, run_id=started.run_id)
            return print(json.dumps(result, indent=2, ensure_ascii=False))

    try:
        asyncio.run(main())
    except KeyboardInterrupt:
        sys.exit("perdure: stopped waiting; a flow that has started goes on")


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
    transport = runtime.transport_for(db)
    if not isinstance(transport, runtime.Embedded):
        raise InvalidArgument(f"{db} is a server, and its console has the designer already")
    modules, files = _sort(paths)
    read = flow_files.read_all(files)

    async def main() -> None:
        stop = process.stop_signal()
        async with (
            Server(transport, host="127.0.0.1", port=0, http_port=port) as server,
            connect(db) as client,
            Worker(client, modules, flows=True, grace=2),
        ):
            await _add_new(client, read)
            address = f"{server.http_url}/namespaces/{client.namespace}/flows"
            print(f"The designer is at {address}. Ctrl-C stops it.", flush=True)
            if not no_browser:
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            await stop.wait()

    process.run(main())


@app.command
def schema() -> None:
    """Print the JSON Schema of flow files."""
    print(json.dumps(json_schema(), indent=2))


async def publish_one(client: Client, file: Path, flow: Flow) -> int:
    call, document = client._connection.call, reading.write(flow)
    checked: flows.CheckedFlow = await call(flows.CheckFlow(client.namespace, document))
    flow_files.report(file, checked.problems)
    if not all(problem.is_warning for problem in checked.problems):
        raise InvalidArgument(f"{file} has errors, and is not published")
    summary: flows.FlowSummary = await call(flows.PublishFlow(client.namespace, document))
    if summary.is_changed:
        flow_files.report(file, ["note: the designer's draft has other changes, and keeps them"])
    return summary.version


def _inputs(flow: Flow, pairs: Iterable[str]) -> dict[str, Any]:
    types = {input.name: input.type for input in flow.inputs}
    given: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals or name in given:
            raise InvalidArgument(f"give each input once, as NAME=VALUE; not {pair!r}")
        given[name] = text
        if types.get(name) != "string":
            with suppress(BadFlow):  # then it is text, and the server says if that does not fit
                given[name] = reading.parse_json(text)
    return given


def _sort(paths: Iterable[str]) -> tuple[list[ModuleType], list[Path]]:
    modules, files = [], []
    for name in paths:
        if (path := Path(name)).is_dir():
            files += sorted(path.glob("*.flow.json"))
            loaded = [load_module(str(file)) for file in sorted(path.glob("[!_]*.py"))]
            modules += [m for m in loaded if any(isinstance(v, Function) for v in vars(m).values())]
        elif path.suffix == ".json":
            files.append(path)
        else:
            modules.append(load_module(name))
    return modules, files


async def _add_new(client: Client, read: list[tuple[Path, Flow]]) -> None:
    """A flow that the database has may have been edited since, so its file does not replace it."""
    call = client._connection.call
    known = {entry.name for entry in (await call(ListFlows(client.namespace))).entries}
    for file, flow in read:
        if flow.name not in known:
            try:
                await publish_one(client, file, flow)
            except InvalidArgument:
                await call(SaveFlow(client.namespace, reading.write(flow)))
                log.warning("%s has errors, so it is only a draft", file)
