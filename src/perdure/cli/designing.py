"""`perdure flow design`."""

import logging
import threading
import webbrowser
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from perdure import runtime
from perdure.cli import flow_files, flows, process
from perdure.cli.working import load_module
from perdure.core.errors import InvalidArgument
from perdure.flows import reading
from perdure.flows.document import Flow
from perdure.protocol.flows import ListFlows, SaveFlow
from perdure.sdk import Client, Worker, connect
from perdure.sdk.functions import Function
from perdure.server import Server

log = logging.getLogger("perdure.flows")


def design(paths: Iterable[str], url: str, port: int, opens_browser: bool) -> None:
    transport = runtime.transport_for(url)
    if not isinstance(transport, runtime.Embedded):
        raise InvalidArgument(f"{url} is a server, and its console has the designer already")
    modules, files = _sort(paths)
    read = flow_files.read_all(files)

    async def main() -> None:
        stop = process.stop_signal()
        async with (
            Server(transport, host="127.0.0.1", port=0, http_port=port) as server,
            connect(url) as client,
            Worker(client, modules, flows=True, grace=2),
        ):
            await _add_new(client, read)
            address = f"{server.http_url}/namespaces/{client.namespace}/flows"
            print(f"The designer is at {address}. Ctrl-C stops it.", flush=True)
            if opens_browser:
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            await stop.wait()

    process.run(main())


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
                await flows.publish_one(client, file, flow)
            except InvalidArgument:
                await call(SaveFlow(client.namespace, reading.write(flow)))
                log.warning("%s has errors, so it is only a draft", file)
