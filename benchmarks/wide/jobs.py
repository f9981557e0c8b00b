"""Standalone activities of every kind."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import perdure
from benchmarks.measure import paced
from benchmarks.systems.perdure import step
from benchmarks.wide import seeding
from benchmarks.wide.bench import JOBS, Bench, Countdown, adding, expect, repeat, scenario
from benchmarks.wide.elsewhere import far_step, start_worker

FAILURES = 4
BEATS = 4
STARTERS = 256


@perdure.activity
async def echo(text: str) -> str:
    return text


@perdure.activity
def in_thread(number: int) -> int:
    return number + 1


@perdure.activity(executor="process")
def in_process(number: int) -> int:
    return number + 1


@perdure.activity(limit=perdure.Limit(concurrent=1000))
async def limited(number: int) -> int:
    return number + 1


@perdure.activity(retry=perdure.Retry(initial=0.01, backoff=1))
async def flaky(number: int) -> int:
    if perdure.context().info.attempt <= FAILURES:
        raise ConnectionError("the gateway answered 503")
    return number + 1


@scenario("limit", 2000, "jobs", baseline="jobs", function=limited)
@scenario("process-activities", 200, "jobs", function=in_process)
@scenario("sync-activities", 2000, "jobs", function=in_thread)
@scenario("jobs", 2000, "jobs", function=step)
async def plain(bench: Bench, function: Any) -> None:
    call = adding(await bench.client(function), function)
    await repeat(call, 64)  # starts the threads or processes
    await bench.time(call, bench.size)


@scenario("payload-2mb-served", 10, "jobs", length=2_000_000, served=True)
@scenario("payload-100kb-served", 100, "jobs", length=100_000, served=True)
@scenario("payload-100b-served", 1000, "jobs", length=100, served=True)
@scenario("payload-2mb", 10, "jobs", length=2_000_000)
@scenario("payload-100kb", 100, "jobs", length=100_000)
@scenario("payload-100b", 1000, "jobs", length=100)
async def payloads(bench: Bench, length: int, served: bool = False) -> None:
    """The text is both the input and the result."""
    if served:
        bench.serve()
    client, text = await bench.client(echo), "x" * length

    async def call(_: int) -> None:
        expect(await client.run(echo, text), text)

    await bench.time(call, bench.size, callers=min(64, 16_000_000 // length))


@scenario("sync-client", 500, "jobs")
async def sync_client(bench: Bench) -> None:
    """Sixteen threads, as in a web server, with the worker on the same server."""
    bench.serve()
    await bench.client(step)
    client = bench.stack.enter_context(perdure.connect_sync(bench.url))
    threads = bench.stack.enter_context(ThreadPoolExecutor(16))

    def run_all(count: int) -> None:
        results = threads.map(lambda number: client.run(step, number), range(count))
        expect(list(results), list(range(1, count + 1)))

    await asyncio.to_thread(run_all, 16)
    bench.begin()
    await asyncio.to_thread(run_all, bench.size)
    bench.end(bench.size)


@scenario("retry-storm", 300, "jobs at once", "attempt")
async def retry_storm(bench: Bench) -> None:
    call = adding(await bench.client(flaky), flaky)
    await bench.time(call, bench.size, callers=bench.size, units=FAILURES + 1)


@scenario("heartbeats", 1000, "activities", "heartbeat")
async def heartbeats(bench: Bench) -> None:
    """Each reports once a second, so only the CPU time says anything."""
    running, done = Countdown(bench.size), Countdown(bench.size)

    @perdure.activity(name="beating", heartbeat=60)
    async def beating(number: int) -> None:
        running.tick()
        await running.finished.wait()
        await asyncio.sleep(number / bench.size)
        for beat in range(BEATS):
            perdure.context().heartbeat(beat)
            await asyncio.sleep(1)
        done.tick()
        await asyncio.Future()

    client = await bench.client(beating, concurrency=bench.size)
    await repeat(lambda number: client.start(beating, number), bench.size, STARTERS)
    await running.finished.wait()
    bench.begin()
    await done.finished.wait()
    bench.end(bench.size * BEATS)


@scenario("cancels", 1000, "running", "cancel")
async def cancels(bench: Bench) -> None:
    """One after another, on a worker that holds many attempts."""
    running, count = Countdown(bench.size), min(bench.scaled(300), bench.size - 1)

    @perdure.activity(name="endless")
    async def endless() -> None:
        running.tick()
        await asyncio.Future()

    client = await bench.client(endless, concurrency=bench.size)
    await repeat(lambda n: client.start(endless.options(id=str(n))), bench.size, STARTERS)
    await running.finished.wait()
    await bench.time(lambda n: client.handle(str(n), kind="activity").cancel(), count, callers=1)


@scenario("waiters", 1000, "waiting callers", baseline="jobs")
async def waiters(bench: Bench) -> None:
    """Times other jobs, while these callers wait for results that are a day away."""
    client = await bench.client(step)
    for _ in range(bench.size):
        bench.stack.callback(asyncio.create_task(client.run(step.options(delay=86_400), 0)).cancel)
    await client.run(step, 0)  # behind them all
    await bench.time_jobs(client)


@scenario("queues", 100, "queues")
async def queues(bench: Bench) -> None:
    steps = [step.options(queue=f"queue-{number}") for number in range(bench.size)]
    client = await bench.client(*steps)
    calls = [adding(client, one) for one in steps]
    await bench.time(lambda number: calls[number % bench.size](number), bench.scaled(JOBS))


@scenario("queue-rate", 100, "free slots")
async def queue_rate(bench: Bench) -> None:
    """A backlog leaves a queue at 500 a second, so only the CPU time says anything."""
    count = bench.scaled(1000)
    left = Countdown(count)
    await seeding.store_open(bench.url, queued := left.activity(), count + bench.size)
    client = await bench.client()
    await client.limit_queue(per_second=500)
    bench.begin()
    await bench.work(client, queued, concurrency=bench.size)
    await left.finished.wait()
    bench.end(count)


@scenario("limit-full-key", 10_000, "waiting", baseline="limit")
async def full_key(bench: Bench) -> None:
    """Times a free key's jobs, while the full key's first ones never end."""

    @perdure.activity(name="keyed", limit=perdure.Limit(concurrent=100, key=lambda n: n < 0))
    async def keyed(number: int) -> int:
        if number < 0:
            await asyncio.Future()
        return number + 1

    client = await bench.client(keyed, concurrency=200)
    await repeat(lambda _: client.start(keyed, -1), bench.size, STARTERS)
    await bench.time(adding(client, keyed), bench.scaled(JOBS))


@scenario("overload-served", 1, "times capacity", larger=3, served=True)
@scenario("overload", 1, "times capacity", larger=3)
async def overload(bench: Bench, served: bool = False) -> None:
    """Calls keep coming, however few have ended. It counts those that end meanwhile."""
    if served:
        bench.serve()
        await start_worker(bench, client := await bench.client())
    else:
        client = await bench.client(step)
    call, done, calls = adding(client, far_step if served else step), 0, set()
    await bench.time(call, bench.scaled(JOBS))
    at_peak = bench.figures["wall_us"]

    async def count(number: int) -> None:
        nonlocal done
        await call(number)
        done += 1

    rate, seconds = bench.size * 1e6 / at_peak, 4
    bench.begin()
    end = time.perf_counter() + seconds
    async for _ in paced(rate, seconds):
        calls.add(task := asyncio.create_task(count(0)))
        task.add_done_callback(calls.discard)
        if time.perf_counter() > end:
            break
    bench.end(done)
    bench.figures["share_of_peak"] = at_peak / bench.figures["wall_us"]
    for task in list(calls):
        task.cancel()
