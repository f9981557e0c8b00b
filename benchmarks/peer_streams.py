"""The peers' streams at their defaults, under the loads of `applications`.

Their readers are in the writers' process, which can only favour them.
"""

import asyncio
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

from dbos import DBOS
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.contrib.workflow_streams import WorkflowStream, WorkflowStreamClient
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.applications import TICKS, WRITERS, describe_lags
from benchmarks.systems import dbos
from benchmarks.temporal_server import temporal_server

CHUNKS = 50  # of each writer, which is enough for a steady rate


@activity.defn
async def tick() -> None:
    async with WorkflowStreamClient.from_within_activity() as client:
        for _ in range(TICKS):
            client.topic("ticks", type=float).publish(time.monotonic())
            await asyncio.sleep(0.02)


@workflow.defn
class Ticking:
    def __init__(self) -> None:
        self.stream = WorkflowStream()

    @workflow.run
    async def run(self) -> None:
        await workflow.execute_activity(tick, start_to_close_timeout=timedelta(minutes=1))
        await workflow.sleep(60)  # a closed workflow's stream cannot be read


async def temporal_latency(folder: Path) -> str:
    with temporal_server(folder / "temporal.db") as address:
        client, runner = await Client.connect(address), UnsandboxedWorkflowRunner()
        async with Worker(
            client, task_queue="q", workflows=[Ticking], activities=[tick], workflow_runner=runner
        ):
            await client.start_workflow(Ticking.run, id="ticking", task_queue="q")
            lags = []
            async for item in (
                WorkflowStreamClient.create(client, "ticking")
                .topic("ticks", type=float)
                .subscribe()
            ):
                lags.append(time.monotonic() - item.data)
                if len(lags) == TICKS:
                    break
    return describe_lags(lags)


@DBOS.step()
def write_tokens() -> None:
    for number in range(CHUNKS):
        DBOS.write_stream("tokens", f"token {number}")


@DBOS.workflow()
def talk() -> None:
    write_tokens()
    DBOS.close_stream("tokens")


def read_one(_: int) -> None:
    got = list(DBOS.read_stream(DBOS.start_workflow(talk).workflow_id, "tokens"))
    assert got == [f"token {number}" for number in range(CHUNKS)]


async def dbos_chunks(launch, folder: Path) -> str:
    async with launch("job", folder):
        with ThreadPoolExecutor(WRITERS) as pool:
            began = time.perf_counter()
            await asyncio.to_thread(list, pool.map(read_one, range(WRITERS)))
            return f"{WRITERS * CHUNKS / (time.perf_counter() - began):,.0f} a second"


async def main() -> None:
    for name, measure in {
        "latency, Temporal": temporal_latency,
        "chunks, DBOS on PostgreSQL": lambda folder: dbos_chunks(dbos.on_postgres, folder),
        "chunks, DBOS on SQLite": lambda folder: dbos_chunks(dbos.on_sqlite, folder),
    }.items():
        with tempfile.TemporaryDirectory() as folder:
            print(f"{name}: {await measure(Path(folder))}", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
