"""`perdure flow publish` and `run`."""

import asyncio
import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

from perdure.cli import flow_files, session
from perdure.cli.working import load_module
from perdure.core.errors import InvalidArgument
from perdure.flows import reading
from perdure.flows.document import Flow
from perdure.flows.problems import BadFlow
from perdure.protocol import flows
from perdure.sdk import Client, Worker, connect
from perdure.sdk.connection import unique_id


def publish(files: Sequence[Path], modules: Iterable[str], url: str, namespace: str) -> None:
    read, activities = flow_files.read_all(files), flow_files.activities_in(modules)

    async def main() -> None:
        async with connect(url, namespace=namespace) as client:
            await client._connection.call(flows.RegisterActivities(namespace, activities))
            for file, flow in read:
                print(f"{flow.name} is at version {await publish_one(client, file, flow)}")

    asyncio.run(main())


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


def run(
    target: str,
    inputs: Sequence[str],
    version: int,
    id: str | None,
    detach: bool,
    modules: Sequence[str],
    url: str,
    namespace: str,
) -> None:
    is_file = "." in target or "/" in target  # no flow's name has either
    if is_file and version:
        raise InvalidArgument("--version goes with a flow's name, not with a file")
    if detach and modules:
        raise InvalidArgument("--module runs a worker until the flow ends, so it cannot --detach")
    if not is_file:
        session.check_exists(url)
    read = flow_files.read_all([Path(target)] if is_file else [])
    loaded = [load_module(name) for name in modules]

    async def main() -> None:
        async with AsyncExitStack() as stack:
            client = await stack.enter_async_context(connect(url, namespace=namespace))
            if loaded:
                await stack.enter_async_context(Worker(client, loaded, flows=True, grace=1))
            name, number, call = target, version, client._connection.call
            for file, flow in read:
                name, number = flow.name, await publish_one(client, file, flow)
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
