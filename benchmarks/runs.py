"""What a ten-step run takes of the disk, and the rate with ten times more runs than are cached."""

import asyncio
import tempfile
import time
from pathlib import Path

import perdure
from benchmarks.systems.perdure import pipeline, step

RUNS = 2000


async def measure(cache: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "perdure.db")
        async with perdure.connect(file) as client:
            starts = await asyncio.gather(*(client.start(pipeline, n) for n in range(RUNS)))
            began = time.perf_counter()
            async with perdure.Worker(client, [pipeline, step], cache=cache):
                await asyncio.gather(*(handle.result() for handle in starts))
                seconds = time.perf_counter() - began
        return RUNS / seconds, file.stat().st_size / RUNS


async def main() -> None:
    for cache in (RUNS, RUNS // 10):
        rate, size = await measure(cache)
        print(f"cache={cache}: {rate:.0f} runs a second, {size:,.0f} bytes a run")


if __name__ == "__main__":
    asyncio.run(main())
