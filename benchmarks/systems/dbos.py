"""DBOS, inside the caller's process, on SQLite or PostgreSQL.

Workflows are called directly. A queue would be closer to an activity, but adds a polling delay.
"""

import asyncio
import sqlite3
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import sqlalchemy
from dbos import DBOS, SetWorkflowTimeout

from benchmarks.measure import STEPS, Running, gathered
from benchmarks.postgres_server import postgres_server


@DBOS.workflow()
def job(number: int) -> int:
    return number + 1


@DBOS.step()
def step(number: int) -> int:
    return number + 1


@DBOS.workflow()
def pipeline(number: int) -> int:
    for _ in range(STEPS):
        number = step(number)
    return number


@DBOS.workflow()
def fanout(number: int) -> int:
    """On threads, its steps go in turn, which is quicker than its coroutines in a gather."""
    return gathered(number, [step(number) for _ in range(STEPS)])


def guarded(number: int) -> int:
    with SetWorkflowTimeout(600):
        return pipeline(number)


@DBOS.workflow()
def waits_for_signals(number: int) -> int:
    for _ in range(STEPS):
        DBOS.recv("go")
        number = step(number)
    return number


def signalled(number: int) -> int:
    handle = DBOS.start_workflow(waits_for_signals, number)
    for turn in range(STEPS):
        DBOS.send(handle.workflow_id, turn, "go")
    return handle.get_result()


@DBOS.workflow()
def children(number: int) -> int:
    return gathered(number, [job(number) for _ in range(STEPS)])


FUNCTIONS = {one.__name__: one for one in (job, pipeline, fanout, guarded, signalled, children)}


@asynccontextmanager
async def launched(
    workload: str, url: str, threads: int, server_pid: int | None = None
) -> AsyncIterator[Running]:
    DBOS(
        config={
            "name": "benchmark",
            "system_database_url": url,
            "log_level": "ERROR",
            "enable_otlp": False,
        }
    )
    DBOS.launch()
    try:
        # Plain functions on a few threads beat both coroutines and a thread for every caller.
        with ThreadPoolExecutor(threads) as pool:
            function = FUNCTIONS["pipeline" if workload == "traced" else workload]
            call = partial(asyncio.get_running_loop().run_in_executor, pool, function)
            yield Running(call, server_pid)
    finally:
        DBOS.destroy()


@asynccontextmanager
async def on_sqlite(workload: str, directory: Path) -> AsyncIterator[Running]:
    @sqlalchemy.event.listens_for(sqlalchemy.Engine, "connect")
    def tune(connection: sqlite3.Connection, _record: object) -> None:
        # DBOS leaves SQLite on its rollback journal, which syncs several times for each commit.
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA synchronous=FULL")

    # SQLite has one writer at a time, and a second thread would sleep in its busy handler.
    async with launched(workload, f"sqlite:///{directory / 'dbos.db'}", threads=1) as running:
        yield running


@asynccontextmanager
async def on_postgres(workload: str, directory: Path) -> AsyncIterator[Running]:
    with postgres_server(directory) as (url, pid):
        async with launched(workload, url, threads=8, server_pid=pid) as running:
            yield running
