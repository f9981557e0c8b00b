"""Temporal's Python SDK, and its server on a SQLite file."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

import psutil
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.service import GrpcCompression
from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

from benchmarks.measure import STEPS, Running, gathered
from benchmarks.temporal_server import temporal_server

QUEUE, OTHER_QUEUE = "benchmark", "elsewhere"
TIMEOUT = timedelta(minutes=1)
POLLERS = PollerBehaviorSimpleMaximum(16)
SLOTS = 200


@activity.defn
async def step(number: int) -> int:
    return number + 1


@activity.defn
async def guarded_step(number: int) -> int:
    activity.heartbeat()
    return number + 1


@workflow.defn
class Child:
    @workflow.run
    async def run(self, number: int) -> int:
        return number + 1


@workflow.defn
class Shape:
    signals = 0

    @workflow.signal
    def go(self) -> None:
        self.signals += 1

    @workflow.run
    async def run(self, shape: str, number: int) -> int:
        # Local activities would be faster, but are not durable until their workflow task ends.
        call = partial(workflow.execute_activity, step, start_to_close_timeout=TIMEOUT)
        if shape == "guarded":
            call = partial(call.func, guarded_step, **call.keywords, heartbeat_timeout=TIMEOUT)
        elif shape == "remote":
            call = partial(call, task_queue=OTHER_QUEUE)
        elif shape == "children":
            call = partial(workflow.execute_child_workflow, Child.run)
        if shape in ("fanout", "children"):
            return gathered(number, await asyncio.gather(*(call(number) for _ in range(STEPS))))
        async with asyncio.timeout(600 if shape == "guarded" else None):
            for turn in range(STEPS):
                if shape == "signalled":
                    await workflow.wait_condition(lambda turn=turn: self.signals > turn)
                number = await call(number)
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

    async def shape(number: int) -> int:
        about = {"id": str(number), "task_queue": QUEUE, "request_eager_start": True}
        handle = await client.start_workflow(Shape.run, args=[workload, number], **about)
        for _ in range(STEPS if workload == "signalled" else 0):
            await handle.signal(Shape.go)
        return await handle.result()

    async with AsyncExitStack() as stack:
        for queue in [QUEUE, OTHER_QUEUE] if workload == "remote" else [QUEUE]:
            worker = Worker(
                client,
                task_queue=queue,
                activities=[step, guarded_step],
                workflows=[Shape, Child] if workload != "job" and queue == QUEUE else [],
                # The sandbox would import this module again for every run.
                workflow_runner=UnsandboxedWorkflowRunner(),
                activity_task_poller_behavior=POLLERS,
                workflow_task_poller_behavior=POLLERS,
                max_concurrent_activities=SLOTS,
                max_concurrent_workflow_tasks=SLOTS,
            )
            await stack.enter_async_context(worker)
        yield Running(job if workload == "job" else shape, server_pid)


@asynccontextmanager
async def dev_server(workload: str, directory: Path) -> AsyncIterator[Running]:
    with temporal_server(directory / "temporal.db") as address:
        [server] = psutil.Process().children()
        async with temporal_sdk(workload, address, server.pid) as running:
            yield running
