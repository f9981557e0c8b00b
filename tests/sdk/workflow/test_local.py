"""Local activities."""

import asyncio
import threading

import pytest

import perdure
from tests.sdk.support import AT_ONCE, ONCE, eventually
from tests.sdk.workflow.support import add_one, events, has, refuse, run, working


async def test_it_is_retried_and_not_run_again_on_replay(embedded, cache):
    attempts = []

    @perdure.activity(local=True, retry=AT_ONCE)
    def flaky(text: str) -> str:
        attempts.append(perdure.context().info.attempt)
        if len(attempts) < 3:
            raise OSError("busy")
        return text.upper()

    @perdure.workflow
    async def mixes() -> list[object]:
        text = await perdure.run(flaky, "a")
        by_name = await perdure.run(perdure.remote("add_one", int).options(local=True), 1)
        return [text, await perdure.run(add_one, by_name)]

    assert await run(embedded, mixes, cache=cache) == ["A", 3]
    assert attempts == [1, 2, 3]


async def test_its_failures_can_be_caught(embedded, cache):
    @perdure.activity(local=True, retry=ONCE, start_to_close=0.01)
    async def hang() -> None:
        await asyncio.Event().wait()

    @perdure.workflow
    async def catches() -> list[str]:
        with pytest.raises(perdure.Failed, match="not retried") as failed:
            await perdure.run(refuse.options(local=True), "no")
        with pytest.raises(perdure.TimedOut) as late:
            await perdure.run(hang)
        with pytest.raises(perdure.TimedOut, match="attempt") as overall:
            await perdure.run(hang.options(start_to_close=60, schedule_to_close=0.01))
        await perdure.run(add_one, 1)
        return [failed.value.type, late.value.timeout, overall.value.timeout]

    expected = ["Refused", "start_to_close", "schedule_to_close"]
    assert await run(embedded, catches, cache=cache) == expected


async def test_a_slow_one_outlasts_workflow_tasks_and_holds_up_no_other_step(embedded, cache):
    may_end, began = asyncio.Event(), []

    @perdure.activity(local=True)
    async def slow() -> int:
        began.append(True)
        await may_end.wait()
        return 5

    @perdure.workflow(task_timeout=2)
    async def both() -> int:
        return sum(await asyncio.gather(perdure.run(slow), perdure.run(add_one, 1)))

    async with working(embedded, both, cache=cache):
        handle = await embedded.start(both)
        await has(handle, "activity_task_completed")
        may_end.set()
        assert await handle == 7
    assert len(began) == 1 + len(await events(handle, "workflow_task_timed_out"))
    perdure.replay(await handle.history(), [both])


async def test_one_that_its_worker_left_begins_again(embedded):
    began = []

    @perdure.activity(local=True)
    async def once_stuck() -> int:
        began.append(True)
        if len(began) == 1:
            await asyncio.Event().wait()
        return len(began)

    @perdure.workflow
    async def calls() -> int:
        return await perdure.run(once_stuck)

    async with working(embedded, calls):
        handle = await embedded.start(calls)
        await eventually(lambda: began)
    async with working(embedded, calls):
        assert await handle == 2
    assert not await events(handle, "workflow_task_timed_out")


async def test_large_results_are_spread_over_workflow_tasks(served):
    @perdure.activity(local=True)
    async def blob() -> bytes:
        return bytes(2**20)

    @perdure.workflow
    async def heavy() -> int:
        return sum(map(len, await asyncio.gather(*(perdure.run(blob) for _ in range(5)))))

    assert await run(served, heavy) == 5 * 2**20


async def test_a_thread_that_timed_out_is_not_overlapped_and_spends_no_others_attempt(embedded):
    events = []

    @perdure.activity(local=True, start_to_close=0.1, retry=perdure.Retry(0.001, max_attempts=2))
    def slow(name: str) -> int:
        attempt = perdure.context().info.attempt
        events.append(f"{name}{attempt}")
        if (name, attempt) == ("a", 1):
            threading.Event().wait(0.5)
            events.append("ended")
        return attempt

    @perdure.workflow
    async def both() -> list[int]:
        return await asyncio.gather(perdure.run(slow, "a"), perdure.run(slow, "b"))

    assert await run(embedded, both, threads=1) == [2, 1]
    assert events[:2] == ["a1", "ended"]
