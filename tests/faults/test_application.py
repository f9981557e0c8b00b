"""`kill -9` of the server and the worker, under streams, a map, handlers, costs and the rest."""

import asyncio
import os
import subprocess
from collections import Counter

import pytest

import perdure
from tests.databases import PostgresSchema
from tests.faults.application import ITEMS, batch, chat, count, done, tenant
from tests.sdk.support import ROOT, Place, Programs
from tests.serving import ServerProcess


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
async def test_nothing_is_lost_or_repeated(tmp_path, database):
    url, runs = (
        tmp_path / "p.db" if database == "sqlite" else PostgresSchema().url,
        tmp_path / "runs",
    )
    env = os.environ | {"PYTHONPATH": str(ROOT), "RUNS_FILE": str(runs)}
    options = (
        "--keep-logs",
        "info",
        "--log-level",
        "error",
        "--carry",
        "tests.faults.application:tenant",
    )
    tenant.set("acme")
    with ServerProcess(url) as server, Programs() as programs:
        place = Place(f"grpc://{server.address}")

        def start_worker():
            return programs.worker(
                "tests.faults.application", place, *options, env=env, stderr=subprocess.DEVNULL
            )

        async with perdure.connect(place.url, carry=[tenant]) as client:
            worker, chunks = start_worker(), []
            handle, chatting = await client.start(batch), await client.start(chat)
            async for chunk in handle.stream(done):
                chunks.append(chunk)
                if chunk.offset in (200, 900):
                    many = asyncio.create_task(client.start_many(count, [["x"]] * 1200))
                    debounced = await client.start(
                        count.options(id="last", debounce=3), ["x"] * chunk.offset
                    )
                    server.kill()
                    await asyncio.to_thread(server.start)
                    assert len(await many) == 1200
                elif chunk.offset == 600:
                    worker.kill()
                    worker = start_worker()

            assert await handle == sum(n for n in range(ITEMS) if n % 100 != 99)
            assert (await chatting, (await chatting.describe()).memo, await debounced) == (
                60,
                {"turn": 59},
                900,
            )
            assert [chunk.offset for chunk in chunks] == list(range(1, len(chunks) + 1))
            assert chunks == [chunk async for chunk in handle.stream(done)]
            assert len({(chunk.source, chunk.attempt) for chunk in chunks}) == len(chunks)
            assert {chunk.value for chunk in chunks} == {-1, *range(ITEMS)}
            assert {line.message for line in await handle.logs()} == {
                f"item {n}" for n in range(ITEMS)
            }
            handlers = [
                await client.handle(one.id)
                async for one in client.list("ActivityType = 'on_failure'")
            ]
            assert Counter(handlers) == Counter(f"acme {n}" for n in range(99, ITEMS, 100))
            assert await client.count("ActivityType = 'count' AND ActivityId != 'last'") == 2400
            ticks = [one.id async for one in client.list("ActivityType = 'tick'")]
            assert len(ticks) == len(set(ticks)) > 5
    assert len(runs.read_text().split()) <= ITEMS + 20  # only those that the kill cut off ran again
