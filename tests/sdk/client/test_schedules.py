"""`client.schedule`."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

import perdure
from perdure import Schedule
from tests.sdk.support import eventually

MAY = datetime(2024, 5, 1, tzinfo=UTC)


@perdure.activity(start_to_close=7, heartbeat=5, retry=perdure.Retry(max_attempts=2), priority=2)
async def ping(host: str, *, port: int = 80) -> str:
    return f"{host}:{port}"


@perdure.workflow
async def check(host: str) -> str:
    return await perdure.run(ping, host)


async def test_an_activity_runs_on_time_with_its_options(client):
    async with perdure.Worker(client, [ping]):
        schedule = await client.schedule(Schedule("s", every=1, max_runs=1), ping, "a", port=8)

        async def runs():
            return (await schedule.describe()).recent

        [run] = await eventually(runs)
        assert await client.handle(run.id) == "a:8"
    about = await client.handle(run.id).describe()
    assert (about.start_to_close.seconds, about.heartbeat.seconds) == (7, 5)
    assert (about.retry.max_attempts, about.priority) == (2, 2)
    assert await client.count("TemporalScheduledById = 's'") == 1
    described = await schedule.describe()
    assert (described.kind, described.runs_left, described.upcoming) == ("activity", 0, [])
    assert described.recent[0].status == "Completed"


async def test_a_workflow_is_backfilled_one_run_at_a_time(embedded):
    nightly = Schedule("s", cron="@daily", paused=True)
    schedule = await embedded.schedule(nightly, check.options(id="check"), "a")
    await schedule.backfill(MAY, MAY + timedelta(days=1))
    assert [run.id async for run in embedded.list()] == ["check-2024-05-01T00:00:00Z"]
    async with perdure.Worker(embedded, [check, ping]):
        await eventually(lambda: embedded.count("WorkflowId STARTS_WITH 'check-2024-05-02'"))
        assert await embedded.handle("check-2024-05-02T00:00:00Z") == "a:80"


async def test_scheduling_again_replaces_it_but_keeps_a_pause_and_the_count(embedded, clock):
    schedule = await embedded.schedule(Schedule("s", every=3600, max_runs=1), ping, "a")
    clock.advance(3600)
    await schedule.pause("incident")

    again = Schedule("s", cron="5 4 * * *", max_runs=1)
    await asyncio.gather(*(embedded.schedule(again, ping, "b") for _ in range(30)))
    described = await schedule.describe()
    assert (described.when, described.paused, described.note) == (["5 4 * * *"], True, "incident")
    assert described.runs_left == 0
    await embedded.schedule(Schedule("s", max_runs=3), ping, "b")
    assert (await schedule.describe()).runs_left == 3


async def test_an_exclusion_covers_whole_minutes(embedded):
    quiet = Schedule("s", every=20, offset=5, exclude="0 0 * * *")
    schedule = await embedded.schedule(quiet, ping, "a")

    times = await schedule.times(MAY, MAY + timedelta(seconds=90))

    assert [(time - MAY).seconds for time in times] == [65, 85]


def test_the_sync_client(place):
    with place.connect_sync() as client:
        schedule = client.schedule(Schedule("s", cron="15 0 0 1 1 * 2090"), check, "a")
        schedule.trigger()
        [listed] = client.schedules()
        assert (listed.id, listed.type, listed.when) == ("s", "check", ["15 0 0 1 1 * 2090"])
        assert client.schedule_handle("s").describe().runs == client.count() == 1
        schedule.delete()
        with pytest.raises(perdure.NotFound):
            schedule.describe()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"cron": "every day"}, "5 to 7 fields"),
        ({"every": 0.5}, "whole number"),
        ({"offset": 5}, "only to every"),
        ({"time_zone": "Paris"}, "unknown time zone"),
        ({"start": datetime(2030, 1, 1)}, "with a time zone"),
        ({"overlap": "queue"}, "buffer_all"),
        ({"max_runs": 0}, "1 or more"),
    ],
)
def test_a_mistake_fails_where_it_is_written(fields, words):
    with pytest.raises(perdure.InvalidArgument, match=words):
        Schedule("s", **fields)


async def test_a_call_that_could_not_run_is_refused(embedded):
    with pytest.raises(perdure.BadValue, match="host"):
        await embedded.schedule(Schedule("s"), ping, 5)
    with pytest.raises(perdure.InvalidArgument, match="delay"):
        await embedded.schedule(Schedule("s"), ping.options(delay=5), "a")
