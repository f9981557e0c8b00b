"""How long each of the console's pages waits for its data, with a million executions stored.

Run it as `python -m benchmarks.console`. A few executions are run for real, and one of them is
then copied in SQL, with its times spread over the hour that the overview's charts cover.
"""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import asyncpg
import httpx
from rich.console import Console
from rich.table import Column, Table

import perdure
from benchmarks.measure import cpu_seconds
from benchmarks.postgres_server import postgres_server
from perdure.core.activity.state import Activity
from perdure.core.time import MINUTE, NEVER
from perdure.core.workflow.state import Workflow
from perdure.store import open_database
from perdure.store.tables import TABLE_OF
from tests.serving import ServerProcess

TARGET_MS = 200
ROUNDS = 5
# What the database is filled with: copies of the execution that has this id.
FILLINGS = {"closed": Activity, "queued": Activity, "failing": Activity, "workflows": Workflow}
_FIRST_KEY = 10**9


@perdure.activity(retry=perdure.Retry(initial=3600, max_interval=3600))
async def job(fails: bool) -> None:
    if fails:
        raise ConnectionError("the gateway answered 503")


@perdure.workflow
async def fan_out(steps: int) -> None:
    for _ in range(steps // 50):
        await asyncio.gather(*(perdure.run(job, False) for _ in range(50)))


async def run_originals(url: str) -> None:
    async with perdure.connect(url) as client, perdure.Worker(client, [job, fan_out]):
        failing = await client.start(job.options(id="failing"), True)
        await client.start(job.options(id="queued", queue="unserved"), False)
        await client.run(job.options(id="closed"), False)
        await client.run(fan_out.options(id="workflows"), 0)
        await client.run(fan_out.options(id="long"), 3300)  # 10,000 events
        while (await failing.describe()).attempt == 1:
            await asyncio.sleep(0.01)


def copy(url: str, id: str, size: int) -> None:
    table, database = TABLE_OF[FILLINGS[id]], open_database(url)
    created_at = f"{database.now() - 59 * MINUTE} + i * {58 * MINUTE // size}"
    changed = {
        "key": f"{_FIRST_KEY} + i",
        "id": f"'order-' || ({_FIRST_KEY} + i)",
        "created_at": created_at,
        "closed_at": f"CASE closed_at WHEN {NEVER} THEN closed_at ELSE {created_at} + {MINUTE} END",
    }
    columns = table.key + table.others
    numbers = (
        "WITH RECURSIVE numbers(i) AS"
        f" (SELECT CAST(1 AS BIGINT) UNION ALL SELECT i + 1 FROM numbers WHERE i < {size})"
    )
    original = f"SELECT * FROM {table.name} WHERE {table.top_level} AND id = '{id}'"
    database.begin(True)
    database.query(
        f"{numbers} INSERT INTO {table.name} ({', '.join(columns)})"
        f" SELECT {', '.join(changed.get(name, name) for name in columns)}"
        f" FROM numbers, ({original}) AS original"
    )
    if id == "queued":
        database.query(
            f"{numbers} INSERT INTO ready SELECT namespace, queue, type, priority, due_at + i,"
            f" {_FIRST_KEY} + i, since, route, 0 FROM numbers,"
            " (SELECT * FROM ready) AS original"
        )
    database.commit()
    database.close()
    if url.startswith("postgresql:"):
        asyncio.run(vacuum(url))


async def vacuum(url: str) -> None:
    """Autovacuum would have done this while the rows came in."""
    async with asyncpg.create_pool(url, min_size=1) as pool:
        await pool.execute("VACUUM ANALYZE")


def pages(kind: str, run_id: str) -> Iterator[tuple[str, list[tuple[str, dict[str, Any]]]]]:
    """The calls that each page makes before it can show its data."""
    yield "Overview", [("perdure/GetHealth", {}), ("perdure/GetTrends", {})]
    for name, filter in {
        "List": "",
        "List, open": "ExecutionStatus IN ('Running', 'Paused')",
        "List, completed": "ExecutionStatus IN ('Completed')",
        "List, a rare status": "ExecutionStatus IN ('Failed', 'TimedOut')",
        "List, a rare type": f"{kind.title()}Type = 'rare'",
        "List, a rare queue": "TaskQueue = 'rare'",
        "List, one id": f"{kind.title()}Id = 'order-{_FIRST_KEY + 1}'",
    }.items():
        yield name, [("perdure/ListExecutions", {"kind": kind, "filter": filter, "pageSize": 50})]
    yield "List's counts", [("perdure/CountExecutions", {"kind": kind})]
    yield "Activity", [("perdure/InspectActivity", {"id": "failing"})]
    run = {"execution": {"workflowId": "long"}}
    yield (
        "Workflow of 10,000 events, first rows",
        [
            ("temporal/DescribeWorkflowExecution", run),
            ("perdure/InspectWorkflow", {"runId": run_id}),
            ("temporal/GetWorkflowExecutionHistory", run | {"maximumPageSize": 250}),
        ],
    )


def measure(url: str, kind: str) -> dict[str, str]:
    """For each page, the median wait, and the CPU time of this process and its servers."""
    with ServerProcess(url, http=True) as server, httpx.Client(timeout=60) as http:

        def call(method: str, body: dict[str, Any]) -> Any:
            address = f"{server.http_url}/api/v1/{method}"
            return (
                http.post(address, json={"namespace": "default"} | body).raise_for_status().json()
            )

        def milliseconds(calls: list[tuple[str, dict[str, Any]]]) -> tuple[float, float]:
            used, began = cpu_seconds(os.getpid()), time.perf_counter()
            for method, body in calls:
                call(method, body)
            return 1000 * (time.perf_counter() - began), 1000 * (cpu_seconds(os.getpid()) - used)

        run_id, figures = call("perdure/AwaitWorkflow", {"id": "long"})["runId"], {}
        for name, calls in pages(kind, run_id):
            rounds = [milliseconds(calls) for _ in range(ROUNDS)]
            wait, cpu = map(statistics.median, zip(*rounds, strict=True))
            figures[name] = f"{wait:.0f} ({cpu:.0f})"
        return figures


@contextmanager
def empty_database(on_postgres: bool) -> Iterator[str]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if on_postgres:
            yield stack.enter_context(postgres_server(folder))[0]
        else:
            yield str(folder / "perdure.db")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1_000_000, help="executions to store")
    parser.add_argument("--fillings", nargs="+", choices=FILLINGS, default=list(FILLINGS))
    parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
    options = parser.parse_args()
    results = {}
    for filling in options.fillings:
        with empty_database(options.postgres) as url:
            asyncio.run(run_originals(url))
            copy(url, filling, options.size)
            results[filling] = measure(url, FILLINGS[filling].__name__.lower())
    table = Table(
        "Page",
        *(Column(filling, justify="right") for filling in results),
        title=f"Median ms (and CPU ms) with {options.size:,} executions; the target is {TARGET_MS}",
    )
    for page in next(iter(results.values())):
        table.add_row(page, *(figures[page] for figures in results.values()))
    Console().print(table)


if __name__ == "__main__":
    main()
