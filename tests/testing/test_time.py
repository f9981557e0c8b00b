"""The clock of `perdure.testing`."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

import pytest

import perdure
from perdure.testing import Environment

DAY = timedelta(days=1)
approved = perdure.Signal[None]("approved")
progress = perdure.Query[int]("progress")


@pytest.fixture
def env(perdure_env):
    return perdure_env


@perdure.activity
async def double(number: int) -> int:
    return number * 2


@perdure.workflow
async def daily(days: int) -> int:
    total = 0
    progress.handle(lambda: total)
    for _ in range(days):
        await perdure.sleep(DAY)
        total += await perdure.run(double, 1)
    return total


@perdure.workflow
async def approval() -> str:
    try:
        await approved.receive(timeout=3 * DAY)
    except TimeoutError:
        return "expired"
    return "approved"


async def test_thirty_days_pass_exactly(env):
    began = env.now()
    async with env.worker([daily, double]):
        assert await env.client.run(daily, 30) == 60
    assert env.now() - began == 30 * DAY


async def test_time_stands_still_until_the_test_waits_for_a_result(env):
    began = env.now()
    async with env.worker([approval]):
        handle = await env.client.start(approval)
        await asyncio.sleep(0.1)
        await handle.signal(approved)
        assert (await handle, env.now()) == ("approved", began)
        assert (await env.client.run(approval), env.now()) == ("expired", began + 3 * DAY)


async def test_advance_runs_all_that_falls_due_and_no_more(env):
    async with env.worker([daily, double]):
        handle = await env.client.start(daily, 5)
        await env.advance(2 * DAY - timedelta(microseconds=1))
        assert await handle.query(progress) == 2
        await env.advance(timedelta(microseconds=1))
        assert await handle.query(progress) == 4
        await env.advance(1000 * DAY)
        assert await handle == 10


async def test_no_timeout_fires_while_work_runs_or_is_queued_for_a_worker(env):
    @perdure.activity(start_to_close=0.001, schedule_to_start=0.001, heartbeat=0.001)
    def slow() -> int:
        time.sleep(0.02)
        return perdure.context().info.attempt

    @perdure.workflow(start_to_close=0.001)
    async def hurried() -> list[int]:
        return await asyncio.gather(*(perdure.run(slow) for _ in range(8)))

    began = env.now()
    async with env.worker([hurried, slow], concurrency=1):
        assert await env.client.run(hurried) == [1] * 8
    assert env.now() == began


async def test_one_wait_does_not_outrun_a_caller_that_has_more_to_start(env):
    async def one_by_one():
        for number in range(20):
            await env.client.run(double, number)
        return env.now()

    began = env.now()
    async with env.worker([approval, double]):
        assert await asyncio.gather(env.client.run(approval), one_by_one()) == ["expired", began]


async def test_backoff_and_delay_are_skipped(env):
    @perdure.activity(retry=perdure.Retry(initial=3600, backoff=2, max_interval=DAY), delay=DAY)
    async def flaky() -> None:
        if perdure.context().info.attempt < 4:
            raise OSError("down")

    began = env.now()
    async with env.worker([flaky]):
        await env.client.run(flaky)
    assert env.now() - began == DAY + timedelta(hours=1 + 2 + 4)


async def test_a_rate_limit_is_waited_out(env):
    began = env.now()
    await env.client.limit_queue(per_second=0.01)
    async with env.worker([double]):
        await asyncio.gather(*(env.client.run(double, n) for n in range(4)))
    assert (env.now() - began).total_seconds() == pytest.approx(300)


async def test_a_task_that_no_worker_serves_times_out(env):
    with pytest.raises(perdure.TimedOut) as raised:
        await env.client.run(double.options(schedule_to_start=DAY), 1)
    assert raised.value.timeout == "schedule_to_start"


async def test_an_activity_sleeps_on_the_clock_and_keeps_its_lease(env):
    @perdure.activity(start_to_close=100, retry=perdure.Retry(initial=1))
    async def export() -> int:
        attempt = perdure.context().info.attempt
        for _ in range(200 if attempt == 1 else 50):
            await env.sleep(1)
        return attempt

    began = env.now()
    async with env.worker([export]):
        assert await env.client.run(export) == 2
    assert env.now() - began == timedelta(seconds=100 + 1 + 50)


async def test_forced_time_passes_a_running_activity(env):
    @perdure.activity(start_to_close=60, retry=perdure.Retry(max_attempts=1))
    async def hang() -> None:
        running.set()
        await asyncio.Event().wait()

    running = asyncio.Event()
    async with env.worker([hang]):
        handle = await env.client.start(hang)
        await running.wait()
        await env.advance(60, force=True)
        with pytest.raises(perdure.TimedOut):
            await handle


async def test_a_wait_that_nothing_will_end_leaves_the_clock_alone(env):
    @perdure.workflow
    async def patient() -> None:
        await approved.receive()

    began = env.now()
    async with env.worker([patient]):
        handle = await env.client.start(patient)
        with pytest.raises(TimeoutError):
            await handle.result(timeout=0.2)
    assert env.now() == began


async def test_a_query_follows_a_run_that_continues_as_new(env):
    @perdure.workflow
    async def counter(count: int) -> None:
        progress.handle(lambda: count)
        await approved.receive()
        perdure.continue_as_new(counter, count + 1)

    async with env.worker([counter]):
        handle = await env.client.start(counter, 0)
        await handle.signal(approved)
        await env.advance()
        assert await handle.query(progress) == 1


async def test_a_chosen_start_and_no_skipping():
    start = datetime(2030, 2, 28, tzinfo=UTC)
    async with Environment(start=start, skip_time=False) as env, env.worker([approval]):
        result = asyncio.create_task(env.client.run(approval))
        await env.advance(DAY)
        await asyncio.sleep(0.1)
        assert (result.done(), env.now()) == (False, datetime(2030, 3, 1, tzinfo=UTC))
        await env.advance(2 * DAY)
        assert await result == "expired"


def test_without_an_event_loop(env):
    with env.worker([daily, double]):
        handle = env.sync_client.start(daily, 3)
        env.advance_sync(DAY)
        assert handle.query(progress) == 2
        assert handle.result() == 6


async def test_misuse_is_named(env):
    with pytest.raises(perdure.InvalidArgument, match="time zone"):
        Environment(start=datetime(2030, 1, 1))
    with pytest.raises(perdure.InvalidArgument, match="negative"):
        await env.advance(-1)
    with pytest.raises(RuntimeError, match="advance"):
        await env.sleep(1)
