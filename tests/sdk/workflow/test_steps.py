"""Activities, timers and asyncio inside a workflow."""

import asyncio
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

import pytest

import perdure
from tests.sdk.support import AT_ONCE, ONCE, eventually
from tests.sdk.workflow.support import add_one, events, go, has, refuse, run, working


@dataclass
class Invoice:
    due: date
    total: Decimal


async def test_values_keep_their_types_through_a_workflow(client):
    @perdure.activity
    def double(invoice: Invoice, *, days: int = 0) -> Invoice:
        return Invoice(invoice.due + timedelta(days), invoice.total * 2)

    @perdure.workflow
    async def bill(invoice: Invoice) -> Invoice:
        return await perdure.run(double, await perdure.run(double, invoice), days=1)

    async with working(client, bill, double):
        result = await client.run(bill, Invoice(date(2030, 1, 31), Decimal("0.10")))
    assert result == Invoice(date(2030, 2, 1), Decimal("0.40"))


async def test_a_started_step_runs_alongside_the_next(embedded, cache):
    met = asyncio.Barrier(2)

    @perdure.activity
    async def meet(name: str) -> str:
        await met.wait()
        return name

    @perdure.workflow
    async def both() -> list[str]:
        first = await perdure.start(meet, "a")
        return [await perdure.run(meet, "b"), await first, await first.result()]

    assert await run(embedded, both, also=[meet], cache=cache) == ["b", "a", "a"]


async def test_an_activity_knows_its_workflow(embedded):
    @perdure.activity
    async def who() -> list[str | None]:
        info = perdure.context().info
        return [info.workflow_id, info.workflow_type, info.id]

    @perdure.workflow(id="w-1")
    async def asks() -> list[list[str | None]]:
        return [await perdure.run(who), await perdure.run(who.options(local=True))]

    assert await run(embedded, asks, also=[who]) == [["w-1", "asks", "1"], ["w-1", "asks", "2"]]


async def test_asyncio_works(embedded, cache):
    @perdure.workflow
    async def uses_asyncio() -> list[int]:
        queue, lock, ready, seen = asyncio.Queue(1), asyncio.Lock(), asyncio.Event(), []

        async def produce(number):
            await ready.wait()
            async with lock:
                await queue.put(await perdure.run(add_one, number))

        async with asyncio.TaskGroup() as group:
            for number in range(3):
                group.create_task(produce(number))
            await asyncio.sleep(0.001)
            ready.set()
            seen += [await asyncio.wait_for(queue.get(), 1000) for _ in range(3)]
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.001):
                await asyncio.Event().wait()
        return seen + await asyncio.gather(*(perdure.run(add_one, n) for n in (10, 20)))

    assert await run(embedded, uses_asyncio, cache=cache) == [1, 2, 3, 11, 21]


async def test_wait_and_as_completed_keep_their_order(embedded, cache):
    @perdure.workflow
    async def races() -> list[int]:
        slow = await perdure.start(add_one.options(delay=1000), 0)
        quick = await perdure.start(add_one, 1)
        done, pending = await perdure.wait([slow, quick], return_when="FIRST_COMPLETED")
        assert (done, pending) == ([quick], [slow])
        assert await perdure.wait([slow], timeout=0.001) == ([], [slow])

        async def after(steps: int) -> int:
            for number in range(steps):
                await perdure.run(add_one, number)
            return steps

        first = after(0)
        return [await next_done for next_done in perdure.as_completed([after(2), first])]

    assert await run(embedded, races, cache=cache) == [0, 2]


async def test_a_timer_outlives_its_worker(embedded, clock):
    @perdure.workflow
    async def naps() -> float:
        began = perdure.now()
        await perdure.sleep(timedelta(days=30))
        return (perdure.now() - began) / timedelta(days=1)

    async with working(embedded, naps):
        handle = await embedded.start(naps)
        await has(handle, "timer_started")
    clock.advance(30 * 86400)
    async with working(embedded, naps):
        assert 30 <= await handle < 30.01


async def test_random_values_are_the_same_on_replay_and_differ_by_run(embedded):
    @perdure.activity
    async def echo(text: str) -> str:
        return text

    @perdure.workflow
    async def draws() -> str:
        drawn = f"{perdure.uuid()} {perdure.random().random()} {perdure.now()}"
        assert await perdure.run(echo, drawn) == drawn
        return drawn[:36]

    assert len({await run(embedded, draws, also=[echo], cache=0) for _ in range(2)}) == 2


async def test_a_failure_can_be_caught_and_names_its_step(embedded, cache):
    @perdure.activity(start_to_close=0.01, retry=ONCE)
    async def hang() -> None:
        await asyncio.Event().wait()

    @perdure.workflow
    async def falls_back() -> list[object]:
        with pytest.raises(perdure.Failed) as failed:
            await perdure.run(refuse, "no")
        with pytest.raises(perdure.TimedOut) as late:
            await perdure.run(hang)
        error = failed.value
        return [error.name, error.type, error.details, late.value.name, late.value.timeout]

    expected = ["refuse", "Refused", {"code": 400}, "hang", "start_to_close"]
    assert await run(embedded, falls_back, also=[hang], cache=cache) == expected


async def test_the_caller_gets_the_root_cause_through_a_child(embedded):
    @perdure.activity(retry=perdure.Retry(initial=0, max_attempts=3))
    async def charge() -> None:
        raise ConnectionError("the bank is away")

    @perdure.workflow(id="pay-1")
    async def pay() -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(perdure.run(charge))

    @perdure.workflow(id="order-1")
    async def order() -> None:
        await perdure.run(pay)

    with pytest.raises(perdure.Failed) as failed:
        await run(embedded, order, also=[pay, charge])
    error = failed.value
    assert str(error).splitlines()[:4] == [
        "ConnectionError: the bank is away",
        "charge (id 1) failed on attempt 3; Retry(max_attempts=...) allows no more.",
        "pay (id pay-1) failed on attempt 1.",
        "order (id order-1) failed on attempt 1.",
    ]
    assert (error.name, error.step, error.type) == ("order", "charge", "ConnectionError")
    assert "raise ConnectionError" in error.traceback
    assert "await perdure.run(pay)" in error.traceback


async def test_a_fan_out_past_the_servers_limit_is_queued(embedded):
    @perdure.workflow
    async def wide() -> int:
        return sum(await asyncio.gather(*(perdure.run(add_one, n) for n in range(2100))))

    assert await run(embedded, wide) == sum(range(1, 2101))


async def test_large_inputs_are_spread_over_workflow_tasks(served, cache):
    @perdure.activity
    async def measure(data: bytes) -> int:
        return len(data)

    @perdure.workflow
    async def heavy() -> int:
        return sum(await asyncio.gather(*(perdure.run(measure, bytes(2**20)) for _ in range(5))))

    async with working(served, heavy, measure, cache=cache):
        handle = await served.start(heavy)
        assert await handle == 5 * 2**20
    scheduled = await events(handle, "activity_task_scheduled")
    tasks = [
        e.activity_task_scheduled_event_attributes.workflow_task_completed_event_id
        for e in scheduled
    ]
    assert max(map(tasks.count, tasks)) == 2


async def test_a_history_of_many_pages_is_replayed_by_a_new_worker(client):
    @perdure.workflow
    async def long() -> int:
        number = 0
        for _ in range(60):
            number = await perdure.run(add_one, number)
        await go.receive()
        return number

    async with working(client, long):
        handle = await client.start(long)
        await has(handle, "workflow_task_completed", 61)
    await handle.signal(go)
    async with working(client, long):
        assert await handle == 60


async def test_a_workflows_activity_can_be_operated(embedded):
    is_mended = False

    @perdure.activity(id="sync", retry=perdure.Retry(initial=1000))
    async def sync() -> str:
        if not is_mended:
            raise OSError("down")
        return "synced"

    @perdure.workflow
    async def nightly() -> str:
        return await perdure.run(sync)

    async def has_failed():
        return [one for one in (await handle.describe()).activities if one.last_error]

    async with working(embedded, nightly, sync):
        handle = await embedded.start(nightly)
        await eventually(has_failed)
        activity = embedded.handle(handle.id).activity("sync")
        await activity.pause()
        assert (await activity.describe()).state == "paused"
        assert (await activity.attempts())[0].error == "OSError: down"
        with pytest.raises(perdure.WrongState, match="belongs to the workflow"):
            await activity.cancel()
        is_mended = True
        await activity.update_options(retry=AT_ONCE)
        await activity.unpause()
        assert await handle == await activity == "synced"


async def test_a_step_id_that_is_used_twice_means_the_later_step(client):
    @perdure.workflow
    async def twice() -> None:
        for number in (1, 2):
            await perdure.run(add_one.options(id="x"), number)

    async with working(client, twice):
        await (handle := await client.start(twice))
    assert await handle.activity("x") == 3
