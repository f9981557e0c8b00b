"""Perdure on its default settings, through three of its doors."""

import asyncio
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path

import perdure
from benchmarks.measure import STEPS, Running, gathered
from benchmarks.postgres_server import postgres_server
from benchmarks.processes import HOST, free_port, serving


@perdure.activity
async def step(number: int) -> int:
    return number + 1


@perdure.activity(heartbeat=30, limit=perdure.Limit(concurrent=1000))
async def guarded_step(number: int) -> int:
    perdure.context().heartbeat()
    return number + 1


@perdure.activity(queue="elsewhere")
async def remote_step(number: int) -> int:
    return number + 1


@perdure.workflow
async def pipeline(number: int) -> int:
    for _ in range(STEPS):
        number = await perdure.run(step, number)
    return number


@perdure.workflow
async def fanout(number: int) -> int:
    return gathered(
        number, await asyncio.gather(*(perdure.run(step, number) for _ in range(STEPS)))
    )


@perdure.workflow
async def guarded(number: int) -> int:
    async with asyncio.timeout(600):
        for _ in range(STEPS):
            number = await perdure.run(guarded_step, number)
    return number


go = perdure.Signal[int]("go")


@perdure.workflow
async def signalled(number: int) -> int:
    for _ in range(STEPS):
        await go.receive()
        number = await perdure.run(step, number)
    return number


@perdure.workflow
async def remote(number: int) -> int:
    for _ in range(STEPS):
        number = await perdure.run(remote_step, number)
    return number


@perdure.workflow
async def child(number: int) -> int:
    return number + 1


@perdure.workflow
async def children(number: int) -> int:
    return gathered(
        number, await asyncio.gather(*(perdure.run(child, number) for _ in range(STEPS)))
    )


FUNCTIONS = {"job": step, "traced": pipeline} | {
    shape.name: shape for shape in (pipeline, fanout, guarded, signalled, remote, children)
}


@contextmanager
def perdure_server(directory: Path, http_port: int | None = None) -> Iterator[tuple[str, int]]:
    """Yield the address and process id of a fresh server."""
    port = free_port()
    command = [sys.executable, "-m", "perdure", "serve", "--db", directory / "perdure.db"]
    with serving([*command, "--port", port, "--http-port", http_port or "off"], port) as pid:
        yield f"{HOST}:{port}", pid


@asynccontextmanager
async def native_sdk(workload: str, url: str, server_pid: int | None) -> AsyncIterator[Running]:
    async def signal_each_step(number: int) -> int:
        handle = await client.start(signalled, number)
        for turn in range(STEPS):
            await handle.signal(go, turn)
        return await handle

    if workload == "traced":
        trace_with_no_exporter()
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(perdure.connect(url))
        own = [*set(FUNCTIONS.values()), guarded_step, child]
        for functions in [own, [remote_step]] if workload == "remote" else [own]:
            await stack.enter_async_context(perdure.Worker(client, functions))
        run = partial(client.run, FUNCTIONS[workload])
        yield Running(signal_each_step if workload == "signalled" else run, server_pid)


def trace_with_no_exporter() -> None:
    """Every span is sampled and made."""
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider

    trace.set_tracer_provider(TracerProvider())


@asynccontextmanager
async def embedded(workload: str, directory: Path) -> AsyncIterator[Running]:
    async with native_sdk(workload, str(directory / "perdure.db"), None) as running:
        yield running


@asynccontextmanager
async def on_postgres(workload: str, directory: Path) -> AsyncIterator[Running]:
    with postgres_server(directory) as (url, pid):
        async with native_sdk(workload, url, pid) as running:
            yield running


@asynccontextmanager
async def served(workload: str, directory: Path) -> AsyncIterator[Running]:
    with perdure_server(directory) as (address, pid):
        async with native_sdk(workload, f"grpc://{address}", pid) as running:
            yield running


@asynccontextmanager
async def under_temporal_sdk(workload: str, directory: Path) -> AsyncIterator[Running]:
    # Imported late, so that the native trials do not carry Temporal's worker.
    from benchmarks.systems.temporal import temporal_sdk

    with perdure_server(directory) as (address, pid):
        async with temporal_sdk(workload, address, pid) as running:
            yield running
