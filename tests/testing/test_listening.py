"""Temporal's own SDK, and a remote native client, against `Environment.listen`."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from temporalio import activity, workflow
from temporalio import client as temporal
from temporalio.common import RetryPolicy
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

import perdure
from perdure.testing import Environment

DAY = timedelta(days=1)
MOMENT = timedelta(milliseconds=1)


@activity.defn
async def flaky() -> int:
    await asyncio.sleep(0.02)
    if activity.info().attempt < 3:
        raise OSError("down")
    return activity.info().attempt


@workflow.defn
class Monthly:
    @workflow.run
    async def run(self, by: int) -> float:
        for _ in range(30):
            await asyncio.sleep(DAY.total_seconds())
        retry = RetryPolicy(initial_interval=DAY, backoff_coefficient=1)
        options = {"start_to_close_timeout": MOMENT, "schedule_to_start_timeout": MOMENT}
        return await workflow.execute_activity(flaky, retry_policy=retry, **options) / by


@workflow.defn
class Tick:
    @workflow.run
    async def run(self) -> None:
        pass


def worker(client):
    runner = UnsandboxedWorkflowRunner()
    functions = {"workflows": [Monthly, Tick], "activities": [flaky]}
    return Worker(client, task_queue="q", workflow_runner=runner, **functions)


async def test_time_skips_for_the_official_sdk(perdure_env):
    client, began = await temporal.Client.connect(perdure_env.listen()), perdure_env.now()
    async with worker(client):
        options = {"id": "m", "task_queue": "q", "execution_timeout": 33 * DAY}
        assert await client.execute_workflow(Monthly.run, 1, **options) == 3
    assert perdure_env.now() - began == 32 * DAY


async def test_its_bug_ends_the_wait(perdure_env):
    client = await temporal.Client.connect(perdure_env.listen())
    async with worker(client):
        with pytest.raises(RPCError, match=r"(?s)blocked by a bug.*division by zero"):
            await client.execute_workflow(Monthly.run, 0, id="m", task_queue="q")


async def test_a_schedule_fires_at_each_time_that_is_passed():
    async with Environment(start=datetime(2030, 1, 1, tzinfo=UTC)) as env:
        client = await temporal.Client.connect(env.listen())
        action = temporal.ScheduleActionStartWorkflow(Tick.run, id="tick", task_queue="q")
        spec = temporal.ScheduleSpec(cron_expressions=["0 9 * * *"])
        async with worker(client):
            await client.create_schedule("daily", temporal.Schedule(action, spec))
            await env.advance(7 * DAY)
        assert await env.client.count("ExecutionStatus = 'Completed'") == 7


async def test_an_application_connects_by_url(perdure_env):
    @perdure.activity(delay=DAY)
    async def later() -> str:
        return "done"

    async with (
        perdure.connect(f"grpc://{perdure_env.listen()}") as client,
        perdure.Worker(client, [later]),
    ):
        assert await client.run(later) == "done"
