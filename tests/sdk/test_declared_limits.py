"""A function's limits hold however it is started, and for as long as its code runs."""

import asyncio
import threading
from collections import Counter

import pytest

import perdure
from tests.sdk.support import AT_ONCE, ONCE, described, eventually, reason_of


async def waiting(client, name, count):
    async def has_that_many():
        return any((one.name, one.waiting) == (name, count) for one in await client.limits())

    await eventually(has_that_many)


async def test_limits_hold_for_work_started_by_name_before_any_worker(client):
    running, peaks, go = Counter(), Counter(), asyncio.Event()

    @perdure.activity(
        retry=ONCE, limit=[perdure.Limit(3), perdure.Limit(2, key=lambda who, text: who)]
    )
    async def ask(who: str, text: str = "") -> int:
        for key in (who, "all"):
            running[key] += 1
            peaks[key] = max(peaks[key], running[key])
        await go.wait()
        running.subtract((who, "all"))
        return perdure.context().info.attempt

    @perdure.workflow
    async def asks() -> list[int]:
        return [await perdure.run(perdure.remote("ask"), "a") for _ in range(3)]

    handles = [await client.start(perdure.remote("ask"), who) for who in "aaaabb"]
    handles.append(await client.start(ask.options(limit=None), "a"))
    async with perdure.Worker(client, [ask, asks]), perdure.Worker(client, [ask]):
        run = await client.start(asks)
        await waiting(client, "ask/key", 4)
        await eventually(lambda: running["all"] == 3)
        go.set()
        assert (await asyncio.gather(*handles), await run) == ([1] * 7, [1] * 3)
    assert (peaks["all"], max(peaks["a"], peaks["b"])) == (3, 2)


@pytest.mark.parametrize(("argument", "error"), [({}, "KeyError"), ({"id": "x" * 500}, "key")])
async def test_a_task_whose_key_cannot_be_worked_out_fails_without_running(
    embedded, argument, error
):
    @perdure.activity(limit=perdure.Limit(1, key=lambda order: order["id"]))
    async def ship(order: dict[str, str]) -> None:
        raise AssertionError("it ran")

    async with perdure.Worker(embedded, [ship]):
        with pytest.raises(perdure.Failed, match=error):
            await embedded.run(perdure.remote("ship").options(retry=ONCE), argument)


async def test_a_local_call_by_name_cannot_pass_a_limit_by(embedded):
    @perdure.activity(limit=perdure.Limit(1))
    async def ask() -> None: ...

    @perdure.workflow
    async def asks() -> None:
        await perdure.run(perdure.remote("ask").options(local=True))

    async with perdure.Worker(embedded, [ask, asks]):
        with pytest.raises(perdure.Failed, match="has a limit"):
            await embedded.run(asks)


@pytest.mark.parametrize("kind", ["thread", "coroutine"])
async def test_no_worker_retries_an_attempt_whose_code_still_runs(client, kind):
    events, may_end = [], threading.Event()

    def thread() -> None:
        events.append(attempt := perdure.context().info.attempt)
        if attempt == 1:
            may_end.wait(30)
            events.append("ended")

    async def coroutine() -> None:
        try:
            await asyncio.sleep(30 if perdure.context().info.attempt == 1 else 0)
        finally:
            await asyncio.to_thread(thread)

    job = perdure.activity(locals()[kind], start_to_close=0.3, retry=AT_ONCE)
    async with perdure.Worker(client, [job]), perdure.Worker(client, [job]):
        handle = await client.start(job)
        try:
            await described(handle, attempt=2)
            assert "has yet to stop" in await reason_of(handle)
        finally:
            may_end.set()
        await handle
    assert events[:3] == [1, "ended", 2]


async def test_a_deploy_changes_a_limit_for_waiting_work_and_old_callers(embedded):
    def version(**rule):
        @perdure.activity(name="ask", limit=perdure.Limit(**rule) if rule else None)
        async def ask() -> None: ...

        return ask

    async def in_force(worker, caller=None):
        async with perdure.Worker(embedded, [worker]):
            if caller:
                await embedded.run(caller)
            return [(one.concurrent, one.rate) for one in await embedded.limits()]

    old = version(concurrent=10)
    await embedded.start(old)
    assert await in_force(version(concurrent=1)) == [(1, None)]
    assert await in_force(version(concurrent=20, rate=5), old) == [(10, 5)]
    assert await in_force(old, old) == [(10, None)]
    assert await in_force(version(concurrent=30)) == [(30, None)]
    assert await in_force(version(), version(concurrent=40)) == [(40, None)]


async def test_tasks_that_the_old_limit_had_let_in_keep_to_the_new_one(client):
    running, order = [], []

    @perdure.activity(limit=perdure.Limit(1))
    async def ask(number: int) -> int:
        running.append(order.append(number))
        await client.count()  # time for others to start
        try:
            return len(running)
        finally:
            running.pop()

    handles = [await client.start(ask.options(limit=perdure.Limit(5)), n) for n in range(8)]
    async with perdure.Worker(client, [ask]):
        assert await asyncio.gather(*handles) == [1] * 8
    assert order == list(range(8))
