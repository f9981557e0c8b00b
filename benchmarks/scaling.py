"""What a step costs late in a long history, and in a wide fan-out. Prints microseconds as JSON.

Run it directly: python -m benchmarks.scaling
"""

import asyncio
import json
import statistics
import tempfile
import time
from itertools import pairwise

import uvloop

import perdure
from benchmarks.measure import Figures

WINDOW = 200  # steps
LONGEST = 5000
FANNED_STEPS = 4000
WIDTHS = (20, 200, 2000)

ticks: list[float] = []


@perdure.activity
async def tick(number: int) -> int:
    ticks.append(time.perf_counter())
    return number + 1


@perdure.workflow
async def chain(steps: int) -> None:
    for number in range(steps):
        await perdure.run(tick, number)


@perdure.workflow
async def fan(width: int) -> None:
    await asyncio.gather(*(perdure.run(tick, number) for number in range(width)))


async def scaling(directory: str) -> Figures:
    async with (
        perdure.connect(f"{directory}/perdure.db") as client,
        perdure.Worker(client, [tick, chain, fan]),
    ):
        await client.run(chain, WINDOW)  # to warm up
        ticks.clear()
        await client.run(chain, LONGEST + WINDOW)
        gaps = [(later - earlier) * 1e6 for earlier, later in pairwise(ticks)]
        figures = {f"step_{n}": statistics.median(gaps[n : n + WINDOW]) for n in (5, LONGEST)}
        for width in WIDTHS:
            began = time.perf_counter()
            for _ in range(FANNED_STEPS // width):
                await client.run(fan, width)
            figures[f"fan_out_{width}"] = (time.perf_counter() - began) / FANNED_STEPS * 1e6
    return {name: round(value) for name, value in figures.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        print(json.dumps(uvloop.run(scaling(directory))))
