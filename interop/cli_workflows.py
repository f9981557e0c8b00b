"""Workflows on Temporal's Python SDK, for the `temporal` command to operate on."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy


@workflow.defn
class Basket:
    """Holds items until it is checked out."""

    def __init__(self):
        self._items = []
        self._checked_out = False

    @workflow.run
    async def run(self):
        await workflow.wait_condition(lambda: self._checked_out)
        return await workflow.execute_child_workflow(Receipt.run, self._items)

    @workflow.signal
    def put(self, item):
        self._items.append(item)

    @workflow.signal
    def check_out(self):
        self._checked_out = True

    @workflow.query
    def items(self):
        return self._items

    @workflow.update
    def take(self, item):
        self._items.remove(item)
        return len(self._items)

    @take.validator
    def check_take(self, item):
        if item not in self._items:
            raise ValueError(f"there is no {item}")


@workflow.defn
class Receipt:
    @workflow.run
    async def run(self, items):
        return " and ".join(items)


@workflow.defn
class Delegate:
    """Runs one activity on the queue named after the workflow, where the test plays the worker."""

    @workflow.run
    async def run(self):
        return await workflow.execute_activity(
            "resize",
            activity_id="job",
            task_queue=workflow.info().workflow_id,
            start_to_close_timeout=timedelta(minutes=5),
            retry_policy=RetryPolicy(initial_interval=timedelta(hours=1), maximum_attempts=3),
        )
