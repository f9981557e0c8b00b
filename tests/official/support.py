"""What the tests of the official SDK share."""

import asyncio
import uuid
from contextlib import contextmanager, suppress
from datetime import timedelta

import pytest
from temporalio import activity
from temporalio.api.workflowservice import v1 as api
from temporalio.client import ActivityFailureError
from temporalio.common import RetryPolicy
from temporalio.service import RPCError
from temporalio.worker import Worker

MOMENT = timedelta(milliseconds=10)
HOUR = timedelta(hours=1)
QUICK_RETRIES = RetryPolicy(initial_interval=MOMENT)


@activity.defn
async def echo(value: str) -> str:
    return value


class Queue:
    """A task queue of one test's own."""

    def __init__(self, client):
        self.client = client
        self.name = unique_name()

    async def start(self, function, *arguments, **options):
        usual = {"id": unique_name(), "start_to_close_timeout": HOUR, "retry_policy": QUICK_RETRIES}
        return await self.client.start_activity(
            function, args=arguments, task_queue=self.name, **usual | options
        )

    def worker(self, *functions):
        return Worker(self.client, task_queue=self.name, activities=functions)

    async def run(self, function, *arguments, **options):
        """Starts an activity and serves it until it closes. Gives its handle."""
        handle = await self.start(function, *arguments, **options)
        async with self.worker(function), asyncio.timeout(20):
            with suppress(ActivityFailureError):
                await handle.result()
        return handle

    async def pick_up(self):
        """Takes the next task without a worker. Gives the task and a handle to report on it."""
        request = api.PollActivityTaskQueueRequest(
            namespace=self.client.namespace, task_queue={"name": self.name}
        )
        task = await self.client.workflow_service.poll_activity_task_queue(
            request, timeout=timedelta(seconds=20)
        )
        return task, self.client.get_async_activity_handle(task_token=task.task_token)


def unique_name():
    return f"t{uuid.uuid4().hex[:12]}"


async def failure_of(handle):
    with pytest.raises(ActivityFailureError) as caught:
        await handle.result()
    return caught.value.cause


@contextmanager
def refused(status, match=None):
    with pytest.raises(RPCError, match=match) as caught:
        yield
    assert caught.value.status == status, caught.value
