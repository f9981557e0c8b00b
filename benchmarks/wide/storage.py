"""Databases that are full, shared or slow."""

import asyncio
import time
from typing import Any

import apsw

from benchmarks.postgres_server import postgres_server
from benchmarks.systems.perdure import step
from benchmarks.wide import seeding
from benchmarks.wide.bench import Bench, Countdown, adding, expect, scenario
from benchmarks.wide.elsewhere import far_step, start_worker

SYNC_SECONDS = 0.005
PAGE = 50


def _use_postgres(bench: Bench) -> None:
    bench.url, _ = bench.stack.enter_context(postgres_server(bench.directory))


@scenario("postgres-backlog", 5000, "queued", on_postgres=True)
@scenario("backlog", 100_000, "queued")
async def backlog(bench: Bench, on_postgres: bool = False) -> None:
    """On SQLite it is served, to show the server's memory."""
    if on_postgres:
        _use_postgres(bench)
    left = Countdown(bench.size)
    await seeding.store_open(bench.url, queued := left.activity(), bench.size)
    if not on_postgres:
        bench.serve()
    bench.begin()
    await bench.client(queued)
    await left.finished.wait()
    bench.end(bench.size)


@scenario("timers-asleep", 100_000, "timers", baseline="jobs")
async def timers_asleep(bench: Bench) -> None:
    await seeding.store_open(bench.url, step.options(delay=86_400), bench.size)
    await bench.time_jobs(await bench.client(step))


@scenario("lists", 20_000, "stored", "page")
async def lists(bench: Bench) -> None:
    await seeding.store_closed(bench.url, bench.size)
    client = await bench.client()

    async def first_page(_: int) -> None:
        summaries = client.list("ExecutionStatus = 'Completed'")
        for _ in range(min(PAGE, bench.size)):
            await anext(summaries)

    await bench.time(first_page, 100, callers=1)


@scenario("counts", 20_000, "stored", "1,000 stored")
async def counts(bench: Bench) -> None:
    await seeding.store_closed(bench.url, bench.size)
    client = await bench.client()
    bench.begin()
    for _ in range(10):
        expect(await client.count("ExecutionStatus = 'Completed'"), bench.size)
    bench.end(10 * bench.size / 1000)


@scenario("retention", 10_000, "expired", "removal")
async def retention(bench: Bench) -> None:
    """Until the stored runs are gone, while callers keep the engine busy."""
    await seeding.store_closed(bench.url, bench.size)
    client = await bench.client(step)
    last = await client.start(step, 0)
    await last
    call = adding(client, step)

    async def keep_busy() -> None:
        while True:
            await call(0)

    callers = [asyncio.create_task(keep_busy()) for _ in range(64)]
    bench.begin()
    await client.set_retention(0.5)
    while await client.count(f"ActivityId = '{last.id}'", kind="activity"):
        await asyncio.sleep(0.05)
    bench.end(bench.size)
    for caller in callers:
        caller.cancel()


@scenario("two-processes-both-work", 1000, "jobs", baseline="jobs", both=True)
@scenario("two-processes", 1000, "jobs", baseline="jobs", both=False)
async def two_processes(bench: Bench, both: bool) -> None:
    """Each has an engine of its own on the one file. This one makes the calls."""
    client = await bench.client()
    await start_worker(bench, client)
    if both:
        await bench.work(client, far_step)
    await bench.time(adding(client, far_step), bench.size)


class _SlowFile(apsw.VFSFile):
    def xSync(self, flags: int) -> None:
        time.sleep(SYNC_SECONDS)
        super().xSync(flags)


class _SlowDisk(apsw.VFS):
    """Every read and write passes through Python too, which adds to the CPU time."""

    def xOpen(self, name: Any, flags: list[int]) -> apsw.VFSFile:
        return _SlowFile("unix", name, flags)


@scenario("slow-disk", 64, "callers", baseline="jobs")
async def slow_disk(bench: Bench) -> None:
    disk = _SlowDisk("slow", base="unix", makedefault=True)
    bench.stack.callback(disk.unregister)
    client = await bench.client(step, concurrency=max(bench.size, 100))
    await bench.time(adding(client, step), 30 * bench.size, callers=bench.size)


@scenario("postgres-full", 100_000, "stored", baseline="postgres", is_full=True)
@scenario("postgres", 1000, "jobs", is_full=False)
async def postgres(bench: Bench, is_full: bool) -> None:
    _use_postgres(bench)
    if is_full:
        await seeding.store_closed_on_postgres(bench.url, bench.size)
        await bench.time_jobs(await bench.client(step))
    else:
        await bench.time(adding(await bench.client(step), step), bench.size)
