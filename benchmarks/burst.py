"""A burst of calls in one `gather`, beside activities that must keep their heartbeats.

python -m benchmarks.burst [URL] [CALLS]
"""

import asyncio
import resource
import sys
import tempfile
import time

import perdure

_CALLERS = 64
_STEADY_JOBS = 20_000


@perdure.activity
async def job(number: int) -> int:
    return number


@perdure.activity(heartbeat=5, queue="beside")
async def bystander() -> None:
    attempts.append(perdure.context().info.attempt)
    while True:
        perdure.context().heartbeat()
        await asyncio.sleep(0.2)


attempts: list[int] = []


async def main(url: str, calls: int) -> None:
    async with perdure.connect(url) as client, perdure.Worker(client, [job, bystander], grace=0):
        beside = [await client.start(bystander) for _ in range(10)]

        async def caller() -> None:
            for number in range(_STEADY_JOBS // _CALLERS):
                await client.run(job, number)

        began = time.perf_counter()
        await asyncio.gather(*(caller() for _ in range(_CALLERS)))
        steady = _STEADY_JOBS / (time.perf_counter() - began)
        began = time.perf_counter()
        results = await asyncio.gather(*(client.run(job, number) for number in range(calls)))
        burst = calls / (time.perf_counter() - began)
        assert results == list(range(calls))
        spent = len(attempts) - len(beside)
        for handle in beside:
            await handle.terminate()
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"steady {steady:,.0f}/s; burst {burst:,.0f}/s ({burst / steady:.0%});", end=" ")
    print(f"{spent} attempts spent beside it; at most {memory} MiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        url = sys.argv[1] if sys.argv[1:] else f"{folder}/perdure.db"
        asyncio.run(main(url, int(sys.argv[2]) if sys.argv[2:] else 100_000))
