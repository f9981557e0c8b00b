"""`kill -9` under load loses no acknowledged start or result.

A server, with a worker and a caller, shares one file with an embedded worker and an embedded
caller. They are killed in turn. PERDURE_KILL_ROUNDS sets how often each dies; `-s` shows counts.
"""

import asyncio
import os
import random
from contextlib import closing

import apsw
import pytest

import perdure
from perdure import runtime
from tests.faults.load import stamp
from tests.sdk.support import Clock, Place, Programs, eventually
from tests.serving import ServerProcess

ROUNDS = int(os.environ.get("PERDURE_KILL_ROUNDS", "1"))


@pytest.mark.timeout(120 + 60 * ROUNDS)
async def test_nothing_acknowledged_is_lost(tmp_path):
    path = str(tmp_path / "perdure.db")
    logs = [tmp_path / "served.log", tmp_path / "embedded.log"]
    for log in logs:
        log.touch()

    kills = await kill_under_load(path, logs)

    told = {"started": {}, "finished": {}}
    for log in logs:
        for line in log.read_text().split("\n")[:-1]:
            event, id, value = line.split()
            told[event][id] = value
    results, retried = await finish(path, told["started"])
    print(f"\n{kills} kills, {len(results)} starts, {len(told['finished'])} results, ", end="")
    print(f"{retried} activities on a later attempt")
    assert told["finished"]
    assert all(result.startswith(f"{id}/") for id, result in results.items())
    assert {id: results[id] for id in told["finished"]} == told["finished"]
    with closing(apsw.Connection(path)) as database:
        assert database.execute("PRAGMA integrity_check").get == "ok"


async def kill_under_load(path, logs):
    chance = random.Random(1)
    with ServerProcess(path) as server, Programs() as programs:
        url = f"grpc://{server.address}"
        starters = [
            lambda: programs.worker("tests.faults.load", Place(url)),
            lambda: programs.worker("tests.faults.load", Place(path)),
            lambda: programs.start("-m", "tests.faults.load", url, logs[0]),
            lambda: programs.start("-m", "tests.faults.load", path, logs[1]),
        ]
        running = {start: start() for start in starters}
        victims = [*starters, server]
        for _ in range(ROUNDS):
            for victim in chance.sample(victims, len(victims)):
                for log in logs:
                    await grown(log)
                await asyncio.sleep(chance.uniform(0, 0.5))
                if victim is server:
                    server.kill()
                    server.start()
                else:
                    running[victim].kill()
                    running[victim] = victim()
        server.kill()
    return ROUNDS * len(victims)


async def grown(log):
    size = log.stat().st_size
    await eventually(lambda: log.stat().st_size > size + 2000)


async def finish(path, started):
    """Gives each result, and how many took more than one attempt."""
    clock = Clock()
    async with perdure.Client(runtime.Embedded(path, clock)) as client:
        async with perdure.Worker(client, [stamp]):
            while await client.count("ExecutionStatus = 'Running'"):
                clock.advance(0.5)  # hurries the dead workers' leases
                await asyncio.sleep(0.1)
        ids = [entry.id async for entry in client.list()]
        assert len(ids) == len(set(ids)), "a start that was sent again ran twice"
        results, retried = {}, 0
        for id, run_id in started.items():
            handle = client.handle(id, run_id=run_id)
            results[id], now = await asyncio.gather(handle.result(), handle.describe())
            retried += now.attempt > 1
    return results, retried
