"""The workloads, and the one loop that times every system."""

import asyncio
import itertools
import math
import os
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

STEPS = 10
WARM_UP_SECONDS = 1.0
STALL_SECONDS = 60

Figures = dict[str, float]


@dataclass(frozen=True)
class Workload:
    """Each step adds one to a number, so a result shows that all of them ran on its input."""

    steps: int
    callers: int


# Workflows of ten steps. docs/performance.md says what each is.
SHAPES = ("pipeline", "fanout", "guarded", "traced", "signalled", "remote", "children")
WORKLOADS = {"job": Workload(steps=1, callers=64)} | dict.fromkeys(SHAPES, Workload(STEPS, 32))
IDLE = "idle"


def gathered(number: int, results: Sequence[int]) -> int:
    """The result of a workflow whose steps each added one to the same number."""
    return number + sum(result - number for result in results)


@dataclass(frozen=True)
class Running:
    """A started system. `call` takes a number never used before and waits for the result."""

    call: Callable[[int], Awaitable[int]]
    server_pid: int | None = None


async def measure(system: Running, workload: Workload, seconds: float) -> Figures:
    numbers = itertools.count()

    async def load(callers: int, duration: float) -> list[float]:
        """Keep `callers` calls in flight, let the last ones finish, and give their latencies."""
        latencies: list[float] = []
        end = time.perf_counter() + duration

        async def caller() -> None:
            while (began := time.perf_counter()) < end:
                number = next(numbers)
                result = await system.call(number)
                latencies.append(time.perf_counter() - began)
                if result != number + workload.steps:
                    raise RuntimeError(f"{workload.steps} step(s) from {number} gave {result!r}")

        async with asyncio.timeout(duration + STALL_SECONDS):
            await together(callers, caller)
        return latencies

    # Latency comes first, so that it does not pay for work that the heavy load left behind.
    await load(1, WARM_UP_SECONDS)
    figures = {"p50_ms": statistics.median(await load(1, seconds)) * 1000}

    await load(workload.callers, WARM_UP_SECONDS)
    watched = {"total_cpu_ms": os.getpid(), "server_cpu_ms": system.server_pid}
    before = {name: cpu_seconds(pid) for name, pid in watched.items() if pid}
    began = time.perf_counter()
    done = len(await load(workload.callers, seconds))
    figures["per_second"] = done / (time.perf_counter() - began)
    for name, used in before.items():
        figures[name] = (cpu_seconds(watched[name]) - used) / done * 1000

    async def timed(due: float) -> float:
        await system.call(next(numbers))
        return time.perf_counter() - due

    async with asyncio.timeout(seconds + STALL_SECONDS), asyncio.TaskGroup() as group:
        halved = figures["per_second"] / 2
        calls = [group.create_task(timed(due)) async for due in paced(halved, seconds)]
    latencies = sorted(call.result() for call in calls)
    return figures | {"half_load_p99_ms": latencies[len(latencies) * 99 // 100] * 1000}


async def paced(per_second: float, seconds: float) -> AsyncIterator[float]:
    """Yields the times at which calls are due, however slowly earlier ones end."""
    began = time.perf_counter()
    for number in range(math.ceil(per_second * seconds)):
        due = began + number / per_second
        if (early := due - time.perf_counter()) > 0 or number % 100 == 0:
            await asyncio.sleep(max(early, 0.001) * (early > 0))
        yield min(due, time.perf_counter())


async def measure_idle(system: Running, began: float, seconds: float) -> Figures:
    """From a server's launch to its first job's result. Then its cost, with a worker waiting."""
    await system.call(0)
    figures = {"start_s": time.perf_counter() - began}
    await asyncio.sleep(WARM_UP_SECONDS)
    before = cpu_seconds(system.server_pid)
    await asyncio.sleep(2 * seconds)
    figures["idle_cpu_percent"] = (cpu_seconds(system.server_pid) - before) / (2 * seconds) * 100
    return figures | {"idle_mb": psutil.Process(system.server_pid).memory_info().rss / 1e6}


async def together(count: int, task: Callable[[], Awaitable[None]]) -> None:
    async with asyncio.TaskGroup() as group:
        for _ in range(count):
            group.create_task(task())


def cpu_seconds(pid: int) -> float:
    """The CPU time of a process and its descendants, living or reaped."""
    root = psutil.Process(pid)
    total = 0.0
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            used = process.cpu_times()
            total += used.user + used.system + used.children_user + used.children_system
    return total


def disk_sync_ms() -> float:
    """The median time to append a page and sync it, where the systems keep their data."""
    samples = []
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in range(200):
            began = time.perf_counter()
            file.write(bytes(4096))
            os.fsync(file.fileno())
            samples.append(time.perf_counter() - began)
    return statistics.median(samples) * 1000
