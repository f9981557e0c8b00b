"""Temporal's Python SDK, and its server on a SQLite file."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

import psutil
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.service import GrpcCompression
from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from benchmarks.measure import STEPS, Running
from benchmarks.temporal_server import temporal_server

QUEUE = "benchmark"
TIMEOUT = timedelta(minutes=1)
POLLERS = PollerBehaviorSimpleMaximum(16)
SLOTS = 200


@activity.defn
async def step(number: int) -> int:
    return number + 1


@workflow.defn
class Pipeline:
    @workflow.run
    async def run(self, number: int) -> int:
        # Local activities would be faster, but are not durable until their workflow task ends.
        for _ in range(STEPS):
            number = await workflow.execute_activity(step, number, start_to_close_timeout=TIMEOUT)
        return number


@asynccontextmanager
async def temporal_sdk(workload: str, address: str, server_pid: int) -> AsyncIterator[Running]:
    """Drive any server that speaks Temporal's protocol."""
    # On loopback, compression only costs CPU.
    client = await Client.connect(address, grpc_compression=GrpcCompression.NONE)

    async def job(number: int) -> int:
        return await client.execute_activity(
            step, number, id=str(number), task_queue=QUEUE, start_to_close_timeout=TIMEOUT
        )

    async def pipeline(number: int) -> int:
        return await client.execute_workflow(
            Pipeline.run, number, id=str(number), task_queue=QUEUE, request_eager_start=True
        )

    async with Worker(
        client,
        task_queue=QUEUE,
        activities=[step],
        workflows=[Pipeline] if workload == "pipeline" else [],
        # The sandbox would import this module again for every run.
        workflow_runner=UnsandboxedWorkflowRunner(),
        activity_task_poller_behavior=POLLERS,
        workflow_task_poller_behavior=POLLERS,
        max_concurrent_activities=SLOTS,
        max_concurrent_workflow_tasks=SLOTS,
    ):
        yield Running({"job": job, "pipeline": pipeline}[workload], server_pid)


@asynccontextmanager
async def dev_server(workload: str, directory: Path) -> AsyncIterator[Running]:
    with temporal_server(directory / "temporal.db") as address:
        [server] = psutil.Process().children()
        async with temporal_sdk(workload, address, server.pid) as running:
            yield running
