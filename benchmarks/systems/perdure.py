"""Perdure on its default settings, through three of its doors."""

import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path

import perdure
from benchmarks.measure import STEPS, Running
from benchmarks.postgres_server import postgres_server
from benchmarks.processes import HOST, free_port, serving


@perdure.activity
async def step(number: int) -> int:
    return number + 1


@perdure.workflow
async def pipeline(number: int) -> int:
    for _ in range(STEPS):
        number = await perdure.run(step, number)
    return number


FUNCTIONS = {"job": step, "pipeline": pipeline}


@contextmanager
def perdure_server(directory: Path, http_port: int | None = None) -> Iterator[tuple[str, int]]:
    """Yield the address and process id of a fresh server."""
    port = free_port()
    command = [sys.executable, "-m", "perdure", "serve", "--db", directory / "perdure.db"]
    with serving([*command, "--port", port, "--http-port", http_port or "off"], port) as pid:
        yield f"{HOST}:{port}", pid


@asynccontextmanager
async def native_sdk(workload: str, url: str, server_pid: int | None) -> AsyncIterator[Running]:
    async with perdure.connect(url) as client, perdure.Worker(client, list(FUNCTIONS.values())):
        yield Running(partial(client.run, FUNCTIONS[workload]), server_pid)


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
