"""One process with an engine, a worker and callers. For each line that it reads, it prints how
many calls have finished."""

import asyncio
import itertools
import json
import logging
import os
import sys
import time
from contextlib import suppress

import uvloop

import perdure
from benchmarks.measure import STEPS
from benchmarks.systems.perdure import go, pipeline, step

_SIGNALS_A_RUN = 4000


@perdure.activity(limit=perdure.Limit(concurrent=1000))
async def limited_step(number: int) -> int:
    return number + 1


@perdure.workflow
async def listener() -> None:
    for _ in range(_SIGNALS_A_RUN):
        await go.receive()
    perdure.continue_as_new(listener)


async def serve(url: str, work: str, callers: int, waiting: int, per_second: float) -> None:
    done, numbers = 0, itertools.count()

    async def call(number: int) -> None:
        if work == "hot workflow":
            await hot.signal(go, number)
            return
        is_pipeline = work == "pipeline" or (work == "mixed" and number % 8 == 0)
        function = pipeline if is_pipeline else limited_step if work == "hot limit" else step
        if await client.run(function, number) != number + (STEPS if is_pipeline else 1):
            raise RuntimeError(f"{work} {number} gave a wrong result")

    async def keep_calling() -> None:
        nonlocal done
        while True:
            number = next(numbers)
            if per_second:
                await asyncio.sleep(began + number / per_second - time.monotonic())
            await call(number)
            done += 1

    functions = [step, limited_step, pipeline, listener]
    async with perdure.connect(url) as client, perdure.Worker(client, functions):
        if work == "hot workflow":
            with suppress(perdure.AlreadyExists):
                await client.start(listener.options(id="hot"))
            hot = client.handle("hot", kind="workflow")
        unserved = await client.start_many(step.options(queue="nobody"), [0] * waiting)
        async with asyncio.TaskGroup() as tasks:
            for handle in unserved:
                tasks.create_task(handle.result())
            began = time.monotonic()
            for _ in range(callers):
                tasks.create_task(keep_calling())
            while await asyncio.to_thread(sys.stdin.readline):
                print(done, flush=True)
            os._exit(0)


if __name__ == "__main__":
    logging.getLogger("perdure").setLevel(logging.ERROR)  # callers wait on purpose
    uvloop.run(serve(*json.loads(sys.argv[1])))
