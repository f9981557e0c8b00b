"""Jobs and workflows at a fixed rate, with retention on. Rate and memory should stay flat."""

import asyncio
import math
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from benchmarks.measure import STEPS, Figures
from benchmarks.systems.perdure import pipeline, step
from benchmarks.wide.bench import Bench, Call, adding, memory_mb
from benchmarks.wide.jobs import flaky, in_thread
from benchmarks.wide.workflows import nap

RETENTION_SECONDS = 60
TICK_SECONDS = 0.02
# What each tick starts: 750 jobs and 100 workflows a second.
MIX = ((step, 12, 1), (in_thread, 2, 1), (flaky, 1, 1), (pipeline, 1, STEPS), (nap, 1, 1))
HEADINGS = {
    "minute": "Minute",
    "per_second": "Per second",
    "p50_ms": "Job p50 ms",
    "p99_ms": "Job p99 ms",
    "cpu_us": "CPU µs",
    "worker_mb": "Worker MB",
    "server_mb": "Server MB",
    "file_mb": "File MB",
}


class _Load:
    def __init__(self, calls: list[tuple[Call, bool]]) -> None:
        self._calls = calls
        self.done = 0
        self.latencies: list[float] = []

    async def keep_up(self, seconds: float, group: asyncio.TaskGroup) -> None:
        """Starts do not wait for results, and latency counts from when each start was due."""
        began = time.perf_counter()
        for tick in range(round(seconds / TICK_SECONDS)):
            due = began + tick * TICK_SECONDS
            for call, is_timed in self._calls:
                group.create_task(self._one(call, tick, due if is_timed else None))
            await asyncio.sleep(due + TICK_SECONDS - time.perf_counter())

    async def _one(self, call: Call, number: int, due: float | None) -> None:
        await call(number)
        self.done += 1
        if due is not None:
            self.latencies.append(time.perf_counter() - due)


async def soak(minutes: float, scale: float, show: Callable[[Figures], None]) -> None:
    async with AsyncExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bench = Bench(directory, 0, scale, stack)
        bench.serve()
        client = await bench.client(*(function for function, _, _ in MIX))
        await client.set_retention(RETENTION_SECONDS)
        load = _Load(
            [
                (adding(client, function, steps), function is step)
                for function, count, steps in MIX
                for _ in range(bench.scaled(count))
            ]
        )
        group = await stack.enter_async_context(asyncio.TaskGroup())
        for minute in range(math.ceil(minutes)):
            load.done, load.latencies = 0, []
            bench.begin()
            await load.keep_up(60 * min(minutes - minute, 1), group)
            bench.end(load.done)
            percentiles = statistics.quantiles(load.latencies, n=100)
            show(
                {
                    "minute": minute + 1,
                    "per_second": 1e6 / bench.figures["wall_us"],
                    "p50_ms": percentiles[49] * 1000,
                    "p99_ms": percentiles[98] * 1000,
                    "cpu_us": bench.figures["cpu_us"],
                    "worker_mb": memory_mb(os.getpid(), "VmRSS"),
                    "server_mb": memory_mb(bench.server_pid, "VmRSS"),
                    "file_mb": sum(file.stat().st_size for file in directory.iterdir()) / 1e6,
                }
            )
