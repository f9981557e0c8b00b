"""A workflow that is evicted and replayed at every step ends as one that never was."""

import asyncio
import random
from typing import Any

import pytest

import perdure
from tests.sdk.workflow.support import add_one, refuse, working

LEAVES = ("activity", "local", "sleep", "fail", "local fail", "draw", "patch", "give up", "signal")
BRANCHES = ("sequence", "gather", "group", "start", "child", "race", "lock")
poke = perdure.Signal[int]("poke")


def program(chance, depth):
    if depth == 0 or (depth < 3 and chance.random() < 0.2):
        return [chance.choice(LEAVES), chance.randrange(100)]
    parts = [program(chance, depth - 1) for _ in range(chance.randint(2, 3))]
    return [chance.choice(BRANCHES), parts]


@perdure.activity
async def witness(trail: list[str]) -> None:
    """Its input is compared on replay, so the order of events must be the same too."""


@perdure.workflow
async def echo() -> int:
    return await poke.receive()


@perdure.workflow
async def interpret(node: list[Any]) -> Any:
    trail = []
    result = await evaluate(node, trail)
    await perdure.run(witness, trail)
    return result


async def evaluate(node, trail):
    kind, argument = node
    result = await (leaf if kind in LEAVES else branch)(kind, argument, trail)
    trail.append(f"{kind} {perdure.now()} {perdure.random().random()}")
    return result


async def leaf(kind, number, trail):
    match kind:
        case "activity" | "local":
            return await perdure.run(add_one.options(local=kind == "local"), number)
        case "fail" | "local fail":
            with pytest.raises(perdure.Failed) as failed:
                await perdure.run(refuse.options(local=kind != "fail"), str(number))
            return failed.value.message
        case "sleep":
            await perdure.sleep(0.001)
        case "draw":
            trail.append(str(perdure.uuid()))
        case "patch":
            return perdure.patched(f"patch-{number}")
        case "give up":
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(perdure.run(add_one.options(queue="nobody"), 1), 0.001)
        case "signal":
            child = await perdure.start(echo)
            await child.signal(poke, number)
            return await child
    return number


async def branch(kind, parts, trail):
    match kind:
        case "gather":
            return await asyncio.gather(*(evaluate(part, trail) for part in parts))
        case "group":
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(evaluate(part, trail)) for part in parts]
            return [task.result() for task in tasks]
        case "child":
            return await perdure.run(interpret, ["gather", parts])
        case "race":
            # Who wins is up to the server, so it goes in the trail and not in the result.
            tasks = [asyncio.create_task(evaluate(part, trail)) for part in parts]
            done, pending = await perdure.wait(tasks, return_when="FIRST_COMPLETED")
            trail.append(str([tasks.index(task) for task in done]))
            for task in pending:
                task.cancel()
            await perdure.wait(pending)
            return "raced"
        case "lock":
            lock = asyncio.Lock()

            async def alone(part):
                async with lock:
                    return await evaluate(part, trail)

            return await asyncio.gather(*map(alone, parts))
    aside = await perdure.start(add_one, len(parts)) if kind == "start" else None
    return [await evaluate(part, trail) for part in parts] + ([await aside] if aside else [])


@pytest.mark.parametrize("seed", range(4))
async def test_eviction_changes_no_result(embedded, seed):
    chance = random.Random(seed)
    programs = [program(chance, 3) for _ in range(8)]
    results = []
    for cache in (1000, 0):
        async with working(embedded, interpret, echo, witness, cache=cache):
            handles = [await embedded.start(interpret, node) for node in programs]
            results.append([await handle for handle in handles])
        for handle in handles:
            perdure.replay(await handle.history(), [interpret])
    assert results[0] == results[1]
