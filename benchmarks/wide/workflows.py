"""Workflows that are wide, long, asleep or spoken to."""

import asyncio

import perdure
from benchmarks.measure import STEPS
from benchmarks.systems.perdure import pipeline, step
from benchmarks.wide.bench import Bench, adding, expect, scenario
from benchmarks.wide.elsewhere import far_step, start_worker

WINDOW = 500  # steps
FANNED_STEPS = 4000
REPLAYED_STEPS = 10_000

add = perdure.Signal[int]("add")
total = perdure.Query[int]("total")
add_now = perdure.Update[int, int]("add_now")


@perdure.workflow
async def chain(steps: int) -> int:
    number = 0
    while number < steps:
        number = await perdure.run(step, number)
    return number


@perdure.workflow
async def child(number: int) -> int:
    return number + 1


@perdure.workflow
async def fan(width: int, of_children: bool) -> int:
    branch = child if of_children else step
    return sum(await asyncio.gather(*(perdure.run(branch, 0) for _ in range(width))))


@perdure.workflow
async def far_pipeline(number: int) -> int:
    for _ in range(STEPS):
        number = await perdure.run(far_step, number)
    return number


@perdure.workflow
async def nap(number: int) -> int:
    await perdure.sleep(0.1)
    return number + 1


@perdure.workflow
async def counter() -> None:
    count = 0

    def increase(amount: int) -> int:
        nonlocal count
        count += amount
        return count

    total.handle(lambda: count)
    add_now.handle(increase)
    async for amount in add:
        increase(amount)


@scenario("pipelines", 100, "pipelines", "step")
async def pipelines(bench: Bench) -> None:
    client = await bench.client(pipeline, step)
    await bench.time(adding(client, pipeline, STEPS), bench.size, callers=32, units=STEPS)


@scenario("pipelines-apart", 100, "pipelines", "step", baseline="pipelines")
async def pipelines_apart(bench: Bench) -> None:
    """The server, the workflow's worker and the activities' worker are three processes."""
    bench.serve()
    client = await bench.client(far_pipeline)
    await start_worker(bench, client)
    await bench.time(adding(client, far_pipeline, STEPS), bench.size, callers=32, units=STEPS)


@scenario("fan-out-children", 200, "children at once", "child", of_children=True)
@scenario("fan-out", 200, "steps at once", "step", of_children=False)
async def fan_out(bench: Bench, of_children: bool) -> None:
    client = await bench.client(fan, step, child)

    async def call(_: int) -> None:
        expect(await client.run(fan, bench.size, of_children), bench.size)

    count = max(bench.scaled(FANNED_STEPS) // bench.size, 1)
    await bench.time(call, count, callers=1, units=bench.size)


@scenario("late-step", 5, "steps before", "step", larger=5000)
async def late_step(bench: Bench) -> None:
    @perdure.activity(name=step.name)
    async def watched(number: int) -> int:
        if number == bench.size:
            bench.begin()
        return number + 1

    client = await bench.client(chain, watched)
    await client.run(chain, 1)
    await client.run(chain, bench.size + WINDOW)
    bench.end(WINDOW)


@scenario("replay", 500, "steps", "step")
async def replay(bench: Bench) -> None:
    """With no cache, a worker reads and replays the whole history to answer a query."""

    @perdure.workflow(name="long")
    async def long(steps: int) -> None:
        number = 0
        while number < steps:
            number = await perdure.run(step, number)
        total.handle(lambda: number)

    client = await bench.client()
    async with perdure.Worker(client, [long, step]):
        handle = await client.start(long, bench.size)
        await handle
    await bench.work(client, long, cache=0)

    async def call(_: int) -> None:
        expect(await handle.query(total), bench.size)

    count = max(bench.scaled(REPLAYED_STEPS) // bench.size, 1)
    await bench.time(call, count, callers=1, units=bench.size)


@scenario("timers-firing", 500, "workflows at once", "workflow")
async def timers_firing(bench: Bench) -> None:
    await bench.time(adding(await bench.client(nap), nap), bench.size, callers=bench.size)


@scenario("updates", 150, "messages", "message", verb="update")
@scenario("queries", 300, "messages", "message", verb="query")
@scenario("signal-burst", 300, "signals at once", "signal", verb="signal", at_once=True)
@scenario("signals", 300, "messages", "message", verb="signal")
async def messages(bench: Bench, verb: str, at_once: bool = False) -> None:
    """All go to one workflow."""
    handle = await (await bench.client(counter)).start(counter)
    arguments = {"signal": (add, 1), "query": (total,), "update": (add_now, 1)}[verb]
    callers = bench.size if at_once else 1
    await bench.time(lambda _: getattr(handle, verb)(*arguments), bench.size, callers)
    expect(await handle.query(total), 0 if verb == "query" else bench.size + 1)
