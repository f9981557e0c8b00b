"""Real workers are deployed five times under load, with no patch, and one is killed.

`PERDURE_DEPLOY_RUNS` sets how many runs are open throughout. `make faults` uses 2,000.
"""

import asyncio
import itertools
import os
import sys
from collections import Counter

import pytest

import perdure
from perdure.core.workflow.events import name_of
from tests.sdk.support import Place, Programs, eventually
from tests.serving import ServerProcess

RUNS = int(os.environ.get("PERDURE_DEPLOY_RUNS", 100))
CODE = """
import os, perdure

go = perdure.Signal[None]("go")

@perdure.activity
async def step(id: str, name: str) -> str:
    with open("steps.log", "a") as log:
        log.write(f"{{id}} {{name}} {{os.getpid()}}\\n")
    return name

@perdure.workflow
async def order(id: str) -> list[str]:
    done = [await perdure.run(step, id, name) for name in {before}]
    await go.receive()
    return done + [await perdure.run(step, id, name) for name in {after}]
"""
BUILDS = {
    "v1": (["reserve"], ["ship"]),
    "v2": (["reserve"], ["ship", "mail"]),  # it fits every run that has not finished
    "v3": (["check", "reserve"], ["ship", "mail"]),  # it fits none
    "v4": (["check", "hold"], ["ship"]),  # nor does this
    "v5": (["check", "reserve"], ["pack", "ship"]),  # it fits those of v3
}
ORDER, GO = perdure.remote("order", kind="workflow"), perdure.Signal[None]("go")


class Shop:
    """Callers that keep RUNS orders open: they finish the oldest, and start another."""

    def __init__(self, client):
        self.client, self.open, self.results, self.is_closing = client, asyncio.Queue(), {}, False
        self._ids = (f"order{number}" for number in itertools.count())

    async def start(self):
        id = next(self._ids)
        self.open.put_nowait(await self.client.start(ORDER.options(id=id), id))

    async def turn_over(self):
        while not (self.is_closing and self.open.empty()):
            handle = self.open.get_nowait()
            await handle.signal(GO)
            self.results[handle] = await handle
            if not self.is_closing:
                await self.start()


@pytest.mark.timeout(900)
async def test_five_deploys_under_load_need_no_patch(tmp_path):
    with ServerProcess(tmp_path / "perdure.db") as server, Programs() as programs:
        place, workers = Place(f"grpc://{server.address}"), {}

        async def command(*words):
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-m", "perdure", *words, *place.arguments
            )
            assert await process.wait() == 0

        async def deploy(build):
            (folder := tmp_path / build).mkdir(exist_ok=True)
            before, after = BUILDS[build]
            (folder / "orders.py").write_text(CODE.format(before=before, after=after))
            worker = programs.worker(folder / "orders.py", place, "--build", build, cwd=tmp_path)
            workers.setdefault(build, []).append(worker)
            await eventually(lambda: has_workers(build))

        async def has_workers(build):
            return sum(one.build == build for one in await client.workers()) >= len(workers[build])

        async def retire(build):
            await command("build", "wait", build)
            for worker in workers.pop(build):
                worker.terminate()

        async def has_runs(build):
            return any(one.name == build and one.open_runs for one in await client.builds())

        async with place.connect() as client, asyncio.TaskGroup() as callers:
            shop = Shop(client)
            await deploy("v1")
            await asyncio.gather(*(shop.start() for _ in range(RUNS)))
            for _ in range(RUNS // 25):
                callers.create_task(shop.turn_over())
            for old, new in (("v1", "v2"), ("v2", "v3")):
                await deploy(new)
                await retire(old)
            await deploy("v4")
            await eventually(lambda: has_runs("v4"))
            await command("build", "promote", "v3")  # the rollback
            await retire("v4")
            await deploy("v3")
            (killed := workers["v3"].pop(0)).kill()
            await deploy("v5")
            await command("build", "promote", "v5")
            await retire("v3")
            shop.is_closing = True
            await eventually(shop.open.empty)
            while await client.count("CloseTime IS NULL"):
                await asyncio.sleep(0.1)

            steps = [line.split() for line in (tmp_path / "steps.log").read_text().splitlines()]
            cut_short = {(id, name) for id, name, pid in steps if int(pid) == killed.pid}
            counts = Counter((id, name) for id, name, _ in steps)
            assert {step for step, count in counts.items() if count > 1} <= cut_short
            for handle, result in list(shop.results.items()):
                assert result in [before + after for before, after in BUILDS.values()]
                names = Counter(map(name_of, (await handle.history()).events))
                assert not names["workflow_task_failed"]
                assert names["activity_task_completed"] == len(result)
        assert len({tuple(result) for result in shop.results.values()}) >= 4
