"""Workers that stop, stall and die, and a server that restarts."""

import asyncio
import functools
import os
import threading
import time
import types

import pytest

import perdure
from benchmarks.processes import free_port
from perdure import Worker
from perdure.sdk.worker import cpus
from tests.sdk import jobs
from tests.sdk.support import Place, described, eventually
from tests.serving import ServerProcess


async def test_concurrency_bounds_the_attempts(client):
    running, gate = [], asyncio.Event()

    @perdure.activity
    async def hold() -> None:
        running.append(True)
        await gate.wait()

    async with Worker(client, [hold], concurrency=3):
        handles = [await client.start(hold) for _ in range(8)]
        await eventually(lambda: len(running) >= 3)
        assert [(await h.describe()).state for h in handles].count("started") == 3
        gate.set()
        await asyncio.gather(*handles)
    assert len(running) == 8


async def test_a_stopping_worker_finishes_its_attempts_and_takes_no_more(client):
    gate = asyncio.Event()

    @perdure.activity
    async def finish() -> int:
        await gate.wait()
        perdure.context().heartbeat("draining")
        await described(first, heartbeat_details="draining")
        return perdure.context().info.attempt

    async with Worker(client, [finish], concurrency=1):
        first, second = await client.start(finish), await client.start(finish)
        await described(first, state="started")
        await asyncio.sleep(0.1)
        gate.set()

    assert await first.result(timeout=10) == 1
    now = await second.describe()
    assert (now.state, now.attempt) == ("scheduled", 1)


async def test_workers_that_come_and_go_spend_no_attempts(client):
    ran = []

    @perdure.activity
    async def note(number: int) -> int:
        ran.append(number)
        return perdure.context().info.attempt

    results = asyncio.gather(*(client.run(note, number) for number in range(200)))
    while not results.done():
        async with Worker(client, [note], concurrency=10):
            before = len(ran)
            while len(ran) == before and not results.done():
                await asyncio.sleep(0.002)
    assert (set(await results), sorted(ran)) == ({1}, list(range(200)))


async def test_a_killed_workers_tasks_move_and_a_blocked_workers_do_not(
    embedded_place, served_place, programs, tmp_path
):
    """In real time, so everything shares one wait for the lease."""

    @perdure.activity(queue="blocked")
    def occupy() -> int:
        perdure.context().heartbeat("begun")
        while not is_over:
            perdure.context().sleep(0.05)
        return perdure.context().info.attempt

    is_over = False
    places = embedded_place, served_place
    doomed = [programs.worker("tests.sdk.jobs", place) for place in places]
    async with (
        embedded_place.connect() as embedded,
        served_place.connect() as served,
        Worker(embedded, [occupy]),
        Worker(served, [occupy]),
    ):
        kept, lost = [], []
        for number, client in enumerate([embedded, served]):
            (folder := tmp_path / str(number)).mkdir()
            kept.append(await client.start(occupy))
            lost.append(await client.start(jobs.wait_async, folder))
            await described(kept[-1], heartbeat_details="begun")
            await described(lost[-1], heartbeat_details=7)
        for worker in doomed:
            worker.kill()
        killed_at = time.time()

        time.sleep(13)
        is_over = True

        assert [await handle for handle in kept] == [1, 1]
        for client, handle in zip([embedded, served], lost, strict=True):
            async with Worker(client, [jobs.wait_async]):
                assert await handle == "attempt 2 from 7"
            first, _ = await handle.attempts()
            assert "worker" in first.error
            assert first.ended_at.timestamp() - killed_at < 15


async def test_calls_and_attempts_survive_a_server_restart(tmp_path):
    gate = asyncio.Event()

    @perdure.activity(id="job")
    async def straddle() -> int:
        perdure.context().heartbeat("begun")
        await gate.wait()
        return perdure.context().info.attempt

    with ServerProcess(tmp_path / "perdure.db") as server:
        place = Place(f"grpc://{server.address}")
        async with place.connect() as client, Worker(client, [straddle, jobs.square]):
            handle = await client.start(straddle)
            before = asyncio.ensure_future(handle.result())
            await described(handle, heartbeat_details="begun")
            server.kill()
            gate.set()
            during = asyncio.ensure_future(client.run(jobs.square, 3))
            await asyncio.to_thread(server.start)
            assert (await before, await during, await client.count()) == (1, 9, 2)


async def test_a_missing_server_is_reported():
    url = f"grpc://127.0.0.1:{free_port()}"
    with pytest.raises(perdure.Unavailable, match="is `perdure serve` running"):
        async with perdure.connect(url):
            pass


async def test_worker_processes_share_the_work_and_stop_on_sigterm(place, client, programs):
    workers = [programs.worker("tests.sdk.jobs", place, "--concurrency", 1) for _ in range(2)]
    names = set()
    while len(names) < 2:
        handles = [await client.start(jobs.square, number) for number in range(20)]
        assert await asyncio.gather(*handles) == [number**2 for number in range(20)]
        names |= {(await handle.describe()).worker for handle in handles}

    # uvloop forks to start a program, which closes the worker's connections for a moment.
    words = list("abcdef")
    assert await asyncio.gather(*(client.run(jobs.shell_out, word) for word in words)) == words
    for worker in workers:
        worker.terminate()
    assert [worker.wait(30) for worker in workers] == [0, 0]


@perdure.workflow
async def idle() -> None:
    pass


async def test_a_worker_of_workflows_that_has_stopped_is_missed_at_once(embedded):
    async with Worker(embedded, [idle]):
        await embedded.run(idle)
    await embedded.start(idle)
    waiting = await anext(embedded.list())
    assert waiting.reason == "no worker is polling queue 'default'"


async def test_a_worker_that_holds_many_attempts_hears_of_each_cancel(client):
    running = []

    @perdure.activity
    async def endless() -> None:
        running.append(True)
        await asyncio.Future()

    async with Worker(client, [endless], concurrency=200, grace=0):
        handles = await asyncio.gather(*(client.start(endless) for _ in range(200)))
        await eventually(lambda: len(running) == 200)
        for handle in handles[:20]:
            await handle.cancel()
        for handle in handles[:20]:
            with pytest.raises(perdure.Cancelled):
                await handle.result(timeout=20)
        assert await client.count("ExecutionStatus = 'Running'") == 180


@pytest.mark.parametrize(
    ("swap", "at_first"),
    [
        (jobs.swap_tenant, "worker"),
        (jobs.swap_tenant_on_the_loop, "worker"),
        (jobs.swap_tenant_in_a_process, "nobody"),
    ],
)
async def test_no_attempt_sees_the_context_variables_of_another(embedded, swap, at_first):
    @perdure.workflow
    async def swaps() -> list[str]:
        ways = [swap, swap, jobs.swap_tenant_on_the_loop.options(local=True)] * 2
        return [await perdure.run(way, "step") for way in ways]

    jobs.tenant.set("worker")
    async with Worker(embedded, [swap, swaps], concurrency=1, processes=1):
        jobs.tenant.set("caller")
        assert [await embedded.run(swap, "job") for _ in range(3)] == [at_first] * 3
        assert await embedded.run(swaps) == [at_first, at_first, "worker"] * 2


def checked(function):
    @functools.wraps(function)
    async def wrapper(*args):
        return await function(*args)

    return wrapper


@pytest.mark.parametrize("decorate", [perdure.activity, perdure.workflow])
@pytest.mark.parametrize("above", [checked, functools.cache])
async def test_a_decorator_above_perdures_is_refused(embedded, decorate, above):
    async def wipe() -> None: ...

    module = types.ModuleType("admin")
    module.wipe, module.other = above(decorate(wipe)), jobs.square
    for given in (module.wipe, module):
        with pytest.raises(TypeError, match="a decorator stands above"):
            perdure.Worker(embedded, [given])
    with pytest.raises(TypeError, match="a decorator stands above"):
        await embedded.start(module.wipe)


async def test_methods_that_a_module_cannot_run_are_named(embedded, caplog):
    class Shop:
        @perdure.activity
        def price(self) -> None: ...

    module = types.ModuleType(__name__)
    module.Shop, module.other = Shop, jobs.square
    perdure.Worker(embedded, [module, Shop()])
    assert not caplog.text
    perdure.Worker(embedded, [module])
    assert "The activities of Shop are methods" in caplog.text


async def test_by_default_twenty_threads_run_and_no_task_waits_inside_the_worker(embedded):
    may_end = threading.Event()

    @perdure.activity
    def query() -> None:
        may_end.wait(30)

    handles = [await embedded.start(query) for _ in range(30)]
    async with perdure.Worker(embedded, [query]):
        await described(handles[19], state="started")
        states = [(await handle.describe()).state for handle in handles]
        may_end.set()
        await asyncio.gather(*handles)
    assert states == ["started"] * 20 + ["scheduled"] * 10


@pytest.mark.parametrize(("quota", "is_one"), [("50000 100000", True), ("max 100000", False)])
def test_processes_follow_the_containers_quota(tmp_path, monkeypatch, quota, is_one):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    (tmp_path / "cpu.max").write_text(quota + "\n")
    assert cpus.available(tmp_path) == (1 if is_one else 64)
