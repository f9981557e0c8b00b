"""Cancellation reaches activities and children, and leaves room to compensate."""

import asyncio

import pytest

import perdure
from tests.sdk.support import eventually
from tests.sdk.workflow.support import add_one, events, go, has, refuse, run, working


class Work:
    def __init__(self):
        self.log = []

    @perdure.activity
    async def hold(self, name: str) -> None:
        self.log.append(f"{name} began")
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.02)
            self.log.append(f"{name} stopped")

    @perdure.activity
    async def undo(self) -> None:
        self.log.append("undone")


@pytest.mark.parametrize("local", [False, True])
async def test_compensation_follows_the_end_of_the_activity(embedded, cache, local):
    work = Work()

    @perdure.workflow(task_timeout=1)
    async def saga() -> None:
        try:
            await perdure.run(Work.hold.options(local=local), "a")
        except asyncio.CancelledError:
            await perdure.run(Work.undo)
            raise

    async with working(embedded, saga, work, cache=cache):
        handle = await embedded.start(saga)
        await eventually(lambda: work.log)
        await handle.cancel()
        with pytest.raises(perdure.Cancelled):
            await handle
    assert work.log == ["a began", "a stopped", "undone"]
    perdure.replay(await handle.history(), [saga])


async def test_it_reaches_children_and_steps_that_are_not_awaited(embedded, cache):
    work = Work()

    @perdure.workflow(id="child")
    async def child() -> None:
        await perdure.run(Work.hold, "inner")

    @perdure.workflow
    async def parent() -> None:
        await perdure.start(Work.hold, "aside")
        await perdure.start(child)
        await perdure.sleep(1000)

    async with working(embedded, parent, child, work, cache=cache):
        handle = await embedded.start(parent)
        await eventually(lambda: len(work.log) == 2)
        await handle.cancel()
        with pytest.raises(perdure.Cancelled):
            await handle
        assert sorted(work.log[2:]) == ["aside stopped", "inner stopped"]
    assert (await embedded.handle("child").describe()).status is perdure.Status.CANCELED
    perdure.replay(await handle.history(), [parent])


async def test_a_task_group_cancels_in_the_same_order_on_replay(embedded):
    @perdure.workflow
    async def group() -> str:
        try:
            async with asyncio.TaskGroup() as tasks:
                for number in range(20):
                    tasks.create_task(perdure.run(add_one.options(queue="nobody"), number))
                    tasks.create_task(perdure.sleep(1000))
                tasks.create_task(perdure.run(refuse, "no"))
        except* perdure.Failed:
            await perdure.run(add_one, 0)
        return "recovered"

    assert await run(embedded, group, cache=0) == "recovered"


async def test_a_cancelled_handle_raises_cancelled(embedded, cache):
    @perdure.workflow
    async def changes_its_mind() -> list[str]:
        sent = await perdure.start(add_one.options(queue="nobody"), 1)
        await perdure.run(add_one, 1)
        unsent, names = await perdure.start(refuse, "never"), []
        for handle in (unsent, sent):
            await handle.cancel()
            with pytest.raises(perdure.Cancelled) as cancelled:
                await handle
            names.append(cancelled.value.name)
        return names

    assert await run(embedded, changes_its_mind, cache=cache) == ["refuse", "add_one"]


@pytest.mark.parametrize(("on_cancel", "requests"), [("wait", 1), ("request", 1), ("abandon", 0)])
async def test_a_timeout_cancels_the_step_inside_it(embedded, on_cancel, requests):
    @perdure.workflow
    async def impatient() -> None:
        async with asyncio.timeout(0.001):
            await perdure.run(add_one.options(queue="nobody", on_cancel=on_cancel), 1)

    async with working(embedded, impatient):
        handle = await embedded.start(impatient)
        with pytest.raises(perdure.Failed, match="TimeoutError"):
            await handle
    assert len(await events(handle, "activity_task_cancel_requested")) == requests


async def test_a_workflow_cancelled_before_it_began_still_cleans_up(embedded):
    @perdure.workflow
    async def shrugs() -> int:
        try:
            await go.receive()
        except asyncio.CancelledError:
            return await perdure.run(add_one, 1)
        return 0

    handle = await embedded.start(shrugs)
    await handle.cancel()
    async with working(embedded, shrugs):
        assert await handle == 2


async def test_eviction_runs_no_cleanup_step(embedded):
    work = Work()

    @perdure.workflow
    async def tidy() -> None:
        try:
            await go.receive()
        finally:
            await perdure.run(Work.undo)

    async with working(embedded, tidy, work, cache=1):
        handles = [await embedded.start(tidy) for _ in range(4)]
        for handle in handles:
            await has(handle, "workflow_task_completed")
        assert work.log == []
        for handle in handles:
            await handle.signal(go)
            await handle
    assert work.log == ["undone"] * 4
