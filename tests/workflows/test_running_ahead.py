"""A worker that holds a run commits an activity's result together with the run's next step."""

import asyncio
from datetime import timedelta

import pytest

import perdure
from perdure.protocol import messages
from perdure.sdk.connection import Connection
from tests.workflows.support import add_one, events, go, has, run, working

seen = perdure.Query[int]("seen")


@pytest.fixture
def steps(monkeypatch):
    """Whether each step that ran ahead was taken."""
    taken, send = [], Connection.send

    def spy(self, request, patience=None):
        reply = send(self, request, patience)
        if isinstance(request, messages.CompleteStep | messages.TakeStride):
            reply.add_done_callback(lambda _: taken.append(reply.exception() is None))
        return reply

    monkeypatch.setattr(Connection, "send", spy)
    return taken


@perdure.workflow
async def count(times: int) -> int:
    number = 0
    seen.handle(lambda: number)
    for _ in range(times):
        number = await perdure.run(add_one, number)
    return number


def outline(history):
    """The events without what differs from run to run."""
    for event in history.events:
        about = getattr(event, event.WhichOneof("attributes"))
        links = {f.name: value for f, value in about.ListFields() if f.name.endswith("event_id")}
        yield event.event_id, event.event_type, links, str(getattr(about, "result", ""))


async def test_the_history_is_that_of_a_run_that_never_ran_ahead(client, steps):
    outlines = []
    for cache in (1000, 0):
        async with working(client, count, cache=cache):
            handle = await client.start(count, 5)
            assert await handle == 5
        outlines.append(list(outline(await handle.history())))
    assert outlines[0] == outlines[1]
    assert steps == [True] * 5


@perdure.workflow
async def read_the_clock() -> list[float]:
    times = []
    for number in range(3):
        await perdure.run(add_one, number)
        times.append(perdure.now().timestamp())
    return times


async def test_the_time_that_the_code_saw_is_the_one_recorded(client, steps):
    async with working(client, read_the_clock):
        handle = await client.start(read_the_clock)
        times = await handle
    started = (await events(handle, "workflow_task_started"))[1:]
    assert times == pytest.approx([e.event_time.ToMicroseconds() / 1e6 for e in started], abs=1e-6)
    assert len(steps) == 3


async def test_a_jump_of_the_engines_clock_is_seen(embedded, clock, steps):
    @perdure.activity(start_to_close=timedelta(days=1))
    async def take_long() -> None:
        clock.advance(2)

    @perdure.workflow
    async def time_it() -> float:
        began = perdure.now()
        await perdure.run(take_long)
        return (perdure.now() - began).total_seconds()

    assert await run(embedded, time_it, also=[take_long]) >= 2
    assert steps == [False]


async def test_a_signal_that_the_worker_has_not_seen_is_not_passed_over(embedded, steps):
    @perdure.activity
    async def race() -> None:
        # Its commit comes just before this attempt's, and its task only after.
        signalling.append(asyncio.create_task(embedded.handle("racing").signal(go)))
        await asyncio.sleep(0)

    @perdure.workflow
    async def racing() -> int:
        await perdure.run(race)
        await go.receive()
        return await perdure.run(add_one, 1)

    signalling = []
    async with working(embedded, racing, race):
        handle = await embedded.start(racing.options(id="racing"))
        assert await handle == 2
    perdure.replay(await handle.history(), [racing])
    assert True not in steps


async def test_local_activities_begin_only_once_the_step_is_durable(embedded, steps):
    @perdure.activity(local=True)
    async def count_steps() -> int:
        return len(steps)

    @perdure.workflow
    async def mixed() -> int:
        await perdure.run(add_one, 1)
        return await perdure.run(count_steps)

    assert await run(embedded, mixed, also=[count_steps]) == 1


async def test_a_bug_after_the_step_loses_no_result(embedded):
    @perdure.workflow
    async def buggy() -> None:
        raise KeyError(await perdure.run(add_one, 1))

    async with working(embedded, buggy, on_bug=None):
        handle = await embedded.start(buggy)
        await has(handle, "workflow_task_failed")
    [started] = await events(handle, "activity_task_started")
    assert started.activity_task_started_event_attributes.attempt == 1
    assert len(await events(handle, "activity_task_completed")) == 1


async def test_queries_see_a_count_that_never_goes_back(client):
    async with working(client, count):
        handle = await client.start(count, 100)
        answers = [await handle.query(seen) for _ in range(20)]
        assert await handle == 100
    assert answers == sorted(answers)
