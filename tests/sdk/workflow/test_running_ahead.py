"""A worker that holds a run commits an activity's result together with the run's next step."""

import asyncio
from contextvars import ContextVar
from datetime import timedelta

import pytest

import perdure
from perdure.protocol.workflows import Advance
from perdure.sdk.client.connection import Connection
from tests.sdk.support import eventually
from tests.sdk.workflow.support import add_one, events, go, has, run, working

seen = perdure.Query[int]("seen")


@pytest.fixture
def steps(monkeypatch):
    """Whether each step that ran ahead was taken."""
    taken, send = [], Connection.send

    def spy(self, request, *options):
        reply = send(self, request, *options)
        if isinstance(request, Advance) and request.results:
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


@pytest.mark.parametrize("size", [2000, 300_000, 3_000_000])
async def test_values_of_any_size_run_ahead(client, steps, size):
    @perdure.activity
    async def grow(text: str) -> str:
        return text + "!"

    @perdure.workflow
    async def relay(text: str) -> str:
        for _ in range(3):
            text = await perdure.run(grow, text)
        return text

    assert await run(client, relay, "x" * size, also=[grow]) == "x" * size + "!!!"
    assert steps == [True] * 3


async def test_each_activity_of_a_chain_has_a_key_a_task_and_variables_of_its_own(client):
    variable, seen = ContextVar("variable", default=None), []

    @perdure.activity
    async def look() -> None:
        seen.append((perdure.context().info.idempotency_key, asyncio.current_task()))
        assert variable.get() is None
        variable.set("left over")

    @perdure.workflow
    async def looks() -> None:
        for _ in range(20):
            await perdure.run(look.options(retry=perdure.Retry(max_attempts=1)))

    await run(client, looks, also=[look])
    assert [len(set(column)) for column in zip(*seen, strict=True)] == [20, 20]


async def test_an_earlier_activity_of_a_chain_still_has_its_result_and_its_attempt(client):
    async with working(client, count, identity="one"):
        handle = await client.start(count, 5)
        await handle
    [attempt] = await handle.activity("2").attempts()
    assert (attempt.number, attempt.worker, attempt.error) == (1, "one", None)
    assert await handle.activity("2") == 2


@pytest.mark.parametrize("concurrency", [1, 3])
async def test_chains_keep_to_the_workers_slots_and_let_other_work_in(client, concurrency):
    running, most, stop = set(), [], []

    @perdure.activity
    async def busy() -> bool:
        running.add(task := asyncio.current_task())
        most.append(len(running))
        await asyncio.sleep(0)
        running.remove(task)
        return bool(stop)

    @perdure.workflow
    async def spin() -> None:
        while not await perdure.run(busy):
            pass

    async with working(client, spin, busy, concurrency=concurrency):
        handles = [await client.start(spin) for _ in range(concurrency)]
        await eventually(lambda: len(most) > 20)
        handles.append(await client.start(spin))
        stop.append(await client.run(add_one, 1))
        await asyncio.gather(*(handle.result() for handle in handles))
    assert max(most) <= concurrency


async def test_a_worker_that_stops_in_a_chain_costs_no_attempt(client):
    async with working(client, count, grace=5):
        handle = await client.start(count, 300)
        await has(handle, "activity_task_completed", 3)
    async with working(client, count):
        assert await handle == 300
    started = await events(handle, "activity_task_started")
    assert {event.activity_task_started_event_attributes.attempt for event in started} == {1}


@perdure.activity(
    heartbeat=30, limit=perdure.Limit(concurrent=5), retry=perdure.Retry(initial=0.01)
)
async def guarded(number: int) -> int:
    perdure.context().heartbeat(number)
    if perdure.context().info.attempt == 1:
        raise OSError("once")
    return number + 1


@perdure.workflow
async def shaped(shape: str) -> int:
    if shape == "fan-out":
        return sum(await asyncio.gather(*(perdure.run(add_one, 0) for _ in range(4))))
    number = 0
    async with asyncio.timeout(600):
        for turn in range(4):
            if shape == "signalled":
                await go.receive()
            step = guarded.options(id=f"step {turn}", summary="one more")
            number = await perdure.run(step if shape == "guarded" else add_one, number)
    return number


@pytest.mark.parametrize("shape", ["fan-out", "guarded", "signalled"])
async def test_steps_of_every_shape_run_ahead(client, steps, shape):
    signals = 4 if shape == "signalled" else 0
    handle = await client.start(shaped, shape)
    for _ in range(signals):
        await handle.signal(go)
    async with working(client, shaped, guarded):
        assert await handle == 4
    assert steps == [True] * (len(steps) if shape == "fan-out" else 4) and steps
    perdure.replay(await handle.history(), [shaped])
