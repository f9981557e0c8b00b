from datetime import UTC, datetime

import pytest

import perdure
from perdure.testing import Environment

HOUR = 3600


@pytest.fixture
def env():
    with Environment(start=datetime(2030, 1, 1, 0, 30, tzinfo=UTC)) as env:
        yield env


@perdure.activity
async def report() -> None: ...


@perdure.activity
async def other() -> None: ...


def version(env, build, schedule):
    return env.worker([report.options(schedule=schedule), other], build=build)


async def hours(env):
    return sorted([one.id[-9:-7] async for one in env.client.list()])


async def ids(env):
    return [one.id async for one in env.client.schedules()]


async def test_it_runs_and_outlasts_a_restart(env):
    async with version(env, "one", "@hourly"):
        await env.advance(HOUR)
    await env.advance(HOUR)
    assert (await ids(env), await hours(env)) == (["report"], ["01", "02"])


async def test_the_newest_live_build_decides_and_it_stops_once_none_declares_it(env):
    async with version(env, "one", "0 1,5 * * *"):
        await env.advance(HOUR)
        # The second is an old worker that restarts.
        async with version(env, "two", "0 2 * * *"), version(env, "one", "0 1,5 * * *"):
            await env.advance(2 * HOUR)
        await env.advance(2 * HOUR)  # a rollback
        await (three := version(env, "three", None)).__aenter__()
        assert await ids(env) == ["report"]
    await env.advance(48 * HOUR)
    await three.__aexit__(None, None, None)
    assert (await ids(env), await hours(env)) == ([], ["01", "02", "05"])


async def test_it_stops_when_its_function_has_gone_and_a_pause_survives_a_rollback(env):
    async with version(env, "one", "@hourly"):
        await env.client.schedule_handle("report").pause("not now")
    async with env.worker([other], build="two"):
        assert await ids(env) == []
    async with version(env, "one", "@hourly"):
        assert (await env.client.schedule_handle("report").describe()).note == "not now"
        await env.advance(2 * HOUR)
    assert await hours(env) == []


async def test_another_program_on_the_queue_costs_it_no_time(env):
    stranger = other.options(name="stranger")
    async with version(env, "one", "@hourly"):
        await env.advance(1)
    async with env.worker([stranger]):
        await env.advance(HOUR)
        async with version(env, "one", "@hourly"):
            await env.advance(1)
    assert await hours(env) == ["01"]


async def test_a_schedule_object_on_a_workflow(client):
    @perdure.workflow(
        schedule=perdure.Schedule("nightly", cron="0 3 * * *", time_zone="Asia/Tokyo")
    )
    async def sweep(limit: int = 5) -> int:
        return limit

    async with perdure.Worker(client, [sweep]):
        assert await client.handle((await client.schedule_handle("nightly").trigger()).id) == 5


async def test_what_cannot_be_declared_is_refused_before_the_worker_starts(embedded):
    with pytest.raises(perdure.InvalidArgument, match="cron"):
        report.options(schedule="at nine")

    @perdure.activity(schedule="@daily")
    async def needy(day: str) -> None: ...

    with pytest.raises(TypeError, match="passes no arguments"):
        perdure.Worker(embedded, [needy])
    with pytest.raises(perdure.InvalidArgument, match="Team is not defined"):
        async with perdure.Worker(
            embedded, [report.options(schedule="@daily", search_attributes={"Team": "a"})]
        ):
            pass


async def test_two_programs_cannot_declare_one_id(env):
    nightly = perdure.Schedule("nightly", cron="@daily")
    async with env.worker([report.options(schedule=nightly)]):
        with pytest.raises(perdure.InvalidArgument, match="'nightly' for report"):
            await env.worker([other.options(schedule=nightly, queue="other")]).__aenter__()
