"""The client without `await`."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import perdure
from perdure import Status, Worker
from tests.sdk import jobs

FORKING = """
import os, sys, threading, perdure
from tests.sdk.jobs import square

client = perdure.connect_sync(sys.argv[1], namespace=sys.argv[2])
assert client.run(square, 2) == 4
results = []
busy = threading.Thread(target=lambda: results.extend(client.run(square, n) for n in range(50)))
busy.start()
children = []
for number in range(3):
    if (pid := os.fork()) == 0:
        sys.exit(0 if client.run(square, number) == number**2 else 1)
    children.append(pid)
assert [os.waitpid(pid, 0)[1] for pid in children] == [0, 0, 0]
busy.join()
assert results == [n * n for n in range(50)]
"""


async def test_threads_share_one_client(place, client):
    def call_from_threads():
        with place.connect_sync() as shared, ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda number: shared.run(jobs.square, number), range(80)))

    async with Worker(client, [jobs.square]):
        assert await asyncio.to_thread(call_from_threads) == [n * n for n in range(80)]


async def test_a_client_works_on_both_sides_of_a_fork(place, client, programs):
    async with Worker(client, [jobs.square]):
        arguments = "-c", FORKING, place.url, place.namespace
        status, output = await asyncio.to_thread(programs.run, *arguments)
    assert status == 0, output
    assert await client.count() == 54


def test_handles_have_the_same_controls(place):
    with place.connect_sync() as client:
        client.start(jobs.square.options(id="job"), 3)
        handle = client.handle("job")
        handle.pause()
        assert [entry.status for entry in client.list()] == [Status.PAUSED]
        handle.unpause()
        with pytest.raises(TimeoutError):
            handle.result(timeout=0.01)
        changes = handle.watch()
        assert next(changes).state == "scheduled"
        handle.cancel()
        assert [now.status for now in changes] == [Status.CANCELED]
        with pytest.raises(perdure.Cancelled):
            handle.result()


def test_nothing_opens_before_the_first_call(tmp_path, monkeypatch):
    monkeypatch.setenv("PERDURE_URL", str(tmp_path / "lazy.db"))
    client = perdure.connect_sync()
    assert not list(tmp_path.iterdir())
    assert client.count() == 0
    assert (tmp_path / "lazy.db").exists()
    client.close()
