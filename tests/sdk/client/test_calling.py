"""Starting activities, and finding them again."""

import asyncio
from datetime import timedelta

import pytest

import perdure
from perdure import Status, Worker
from tests.sdk.support import ONCE, described, run


@perdure.activity
async def double(number: int) -> int:
    return number * 2


@perdure.activity(retry=ONCE)
async def check(is_good: bool) -> str:
    assert is_good
    return "good"


async def test_run_gives_the_result_and_start_an_awaitable_handle(client):
    async with Worker(client, [double]):
        handle = await client.start(double.options(id="job"), 2)
        assert (handle.id, await handle, await handle.result()) == ("job", 4, 4)
        numbers = await asyncio.gather(*(client.run(double, n) for n in range(200)))
    assert numbers == list(range(0, 400, 2))


async def test_work_outlives_the_client_that_started_it(place):
    async with place.connect() as first:
        await first.start(double.options(id="job"), 21)
    async with place.connect() as second, Worker(second, [double]):
        assert await second.handle("job", returns=int) == 42


async def test_an_open_id_is_refused_unless_the_caller_attaches(client):
    job = double.options(id="job")
    first = await client.start(job, 1)
    with pytest.raises(perdure.AlreadyExists, match='if_exists="attach"'):
        await client.start(job, 2)
    assert (await client.start(job.options(if_exists="attach"), 2)).run_id == first.run_id
    async with Worker(client, [double]):
        assert await first == 2
        assert await client.run(job, 3) == 6
        assert await first == 2


@pytest.mark.parametrize(
    ("if_exists", "was_good", "runs_again"),
    [
        ("attach", True, True),
        ("reuse", True, False),
        ("reuse", False, False),
        ("reuse_unless_failed", True, False),
        ("reuse_unless_failed", False, True),
    ],
)
async def test_a_closed_id_follows_if_exists(client, if_exists, was_good, runs_again):
    job = check.options(id="job", if_exists=if_exists)
    async with Worker(client, [check]):
        first = await client.start(job, was_good)
        await asyncio.gather(first.result(), return_exceptions=True)
        assert ((await client.start(job, True)).run_id != first.run_id) == runs_again
        if was_good or runs_again:
            assert await client.run(job, True) == "good"


async def test_a_delay_holds_it_back(embedded, clock):
    async with Worker(embedded, [double]):
        handle = await embedded.start(double.options(delay=timedelta(hours=1)), 1)
        assert await embedded.run(double, 2) == 4
        assert (await handle.describe()).state == "scheduled"
        clock.advance(3600)
        assert await handle == 2


async def test_a_lower_priority_number_goes_first(embedded):
    order = []

    @perdure.activity
    async def note(priority: int | None) -> None:
        order.append(priority)

    handles = [await embedded.start(note.options(priority=p), p) for p in (5, None, 1)]
    async with Worker(embedded, [note], concurrency=1):
        await asyncio.gather(*handles)
    assert order == [1, None, 5]


async def test_a_bare_activity_gets_ten_attempts_of_ten_minutes(embedded):
    now = await (await embedded.start(double, 1)).describe()
    assert (now.queue, now.start_to_close) == ("default", timedelta(minutes=10))
    assert (now.retry.max_attempts, now.retry.max_interval) == (10, timedelta(minutes=1))


async def test_list_and_count_take_a_filter(client):
    await run(client, double.options(id="done"), 1)
    await client.start(check.options(id="open", queue="idle"), True)
    entries = [entry async for entry in client.list()]
    assert [(entry.id, entry.status, entry.reason) for entry in entries] == [
        ("open", Status.RUNNING, "no worker is polling queue 'idle'"),
        ("done", Status.COMPLETED, None),
    ]
    assert await client.count("ExecutionStatus = 'Completed'") == 1
    assert await client.count("CloseTime IS NULL AND ActivityId STARTS_WITH 'op'") == 1
    with pytest.raises(perdure.InvalidArgument, match="Colour"):
        await client.count("Colour = 'red'")


async def test_a_list_goes_on_past_one_page(embedded):
    await asyncio.gather(*(embedded.start(double, n) for n in range(1100)))
    assert len({entry.id async for entry in embedded.list()}) == 1100


async def test_giving_up_a_wait_leaves_the_work(client):
    handle = await client.start(double, 4)
    with pytest.raises(TimeoutError):
        await handle.result(timeout=0.02)
    async with Worker(client, [double]):
        assert await handle == 8


async def test_options_change_while_it_is_open(client):
    handle = await client.start(double.options(queue="idle"), 4)
    await handle.update_options(queue="default", heartbeat=70)
    await described(handle, queue="default", heartbeat=timedelta(seconds=70))
    async with Worker(client, [double]):
        assert await handle == 8


async def test_a_deleted_id_is_not_found(client):
    handle = await client.start(double.options(id="job"), 4)
    await handle.delete()
    with pytest.raises(perdure.NotFound, match="job"):
        await handle


async def test_a_queue_limited_to_zero_waits_until_the_limit_is_lifted(embedded):
    await embedded.limit_queue(per_second=0)
    async with Worker(embedded, [double]):
        handle = await embedded.start(double, 1)
        assert "rate limit" in (await anext(embedded.list())).reason
        await embedded.limit_queue(per_second=None)
        assert await handle == 2


async def test_a_closed_client_says_so(place):
    async with place.connect() as client:
        pass
    with pytest.raises(perdure.Unavailable, match="closed"):
        await client.start(double, 1)
