"""Native workflows and activities beside those of Temporal's SDK."""

from datetime import timedelta

import pytest
from temporalio import activity, workflow
from temporalio.client import Client, WorkflowFailureError
from temporalio.exceptions import ApplicationError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

import perdure
from tests.sdk.workflow.support import go, refuse, working

MINUTE = timedelta(minutes=1)


@activity.defn
async def shout(text: str) -> str:
    if not text:
        raise ApplicationError("nothing to shout", type="Empty", non_retryable=True)
    return text.upper()


@workflow.defn
class Official:
    @workflow.run
    async def run(self, number: int) -> int:
        there = {"task_queue": "default", "result_type": int}
        number = await workflow.execute_activity(
            "add_one", number, start_to_close_timeout=MINUTE, **there
        )
        return await workflow.execute_child_workflow("tenfold", number, **there)


@perdure.workflow
async def tenfold(number: int) -> int:
    return number * 10


@pytest.fixture
async def official(served_place, shared_server):
    return await Client.connect(shared_server.address, namespace=served_place.namespace)


async def test_workflows_call_each_others_activities_and_children(served, official):
    their_activity = perdure.remote("shout", str).options(queue="official")
    their_workflow = perdure.remote("Official", int, kind="workflow").options(queue="official")

    @perdure.workflow
    async def native() -> list[object]:
        with pytest.raises(perdure.Failed) as failed:
            await perdure.run(their_activity, "")
        loud = await perdure.run(their_activity, "hi")
        return [failed.value.type, loud, await perdure.run(their_workflow, 1)]

    theirs = Worker(
        official,
        task_queue="official",
        activities=[shout],
        workflows=[Official],
        workflow_runner=UnsandboxedWorkflowRunner(),
    )
    async with theirs, working(served, native, tenfold):
        assert await served.run(native) == ["Empty", "HI", 20]


async def test_the_official_client_drives_a_native_workflow(served, official):
    @perdure.workflow
    async def counter() -> None:
        counts = []
        perdure.Query[list[int]]("counts").handle(lambda: counts)
        perdure.Update[int, None]("note").handle(counts.append)
        await go.receive()
        await perdure.run(refuse, "closed")

    async with working(served, counter):
        handle = await official.start_workflow("counter", id="counter", task_queue="default")
        await handle.execute_update("note", 3)
        assert await handle.query("counts") == [3]
        await handle.signal("go")
        with pytest.raises(WorkflowFailureError) as failed:
            await handle.result()
    step = failed.value.cause
    assert (step.activity_type, step.cause.type) == ("refuse", "Refused")
    history = perdure.History.from_json((await handle.fetch_history()).to_json())
    perdure.replay(history, [counter])


mended = set()


@activity.defn
async def fragile(name: str) -> str:
    if name not in mended:
        raise ApplicationError(f"{name} is broken", non_retryable=True)
    mended.remove(name)  # so that a second run would fail
    return name


@workflow.defn
class Fragile:
    @workflow.run
    async def run(self) -> list[str]:
        limit = {"start_to_close_timeout": MINUTE}
        alongside = workflow.start_activity(fragile, "a", **limit)
        await workflow.wait([alongside])
        return [
            await workflow.execute_activity(fragile, "b", **limit),
            await alongside,
            await workflow.execute_local_activity(fragile, "c", **limit),
            await workflow.execute_local_activity(fragile, "d", **limit),
            await workflow.execute_activity(fragile, "e", **limit),
        ]


async def test_an_official_workflow_is_resumed(served, official):
    runner = UnsandboxedWorkflowRunner()
    functions = {"workflows": [Fragile], "activities": [fragile]}
    async with Worker(official, task_queue="official", workflow_runner=runner, **functions):
        mended.update("bc")
        await official.start_workflow(Fragile.run, id="fragile", task_queue="official")
        handle = served.handle("fragile")
        for name in "ade":
            with pytest.raises(perdure.Failed, match=f"{name} is broken"):
                await handle
            mended.add(name)
            await handle.resume(force=name == "a")
        assert await handle == list("bacde")
