"""What a scenario is, and what it is given: a database, a stopwatch and ways to make load."""

import asyncio
import os
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

import perdure
from benchmarks.measure import Figures, cpu_seconds, together
from benchmarks.systems.perdure import perdure_server, step

CALLERS = 64
JOBS = 10_000  # timed in a scenario whose size is that of something else

Call = Callable[[int], Awaitable[Any]]


class Bench:
    """One scenario at one size. All that it opens is closed with `stack`."""

    def __init__(self, directory: Path, size: int, scale: float, stack: AsyncExitStack) -> None:
        self.directory = directory
        self.size = size
        self.stack = stack
        self.url = str(directory / "perdure.db")
        self.server_pid: int | None = None
        self.figures: Figures = {}
        self._scale = scale

    def scaled(self, count: int) -> int:
        return max(round(count * self._scale), 1)

    def serve(self, http_port: int | None = None) -> None:
        """Put a server in front of the file."""
        server = perdure_server(self.directory, http_port)
        address, self.server_pid = self.stack.enter_context(server)
        self.url = f"grpc://{address}"

    async def client(self, *functions: object, **options: Any) -> perdure.Client:
        """A client, and a worker on it if there are functions to run."""
        client = await self.stack.enter_async_context(perdure.connect(self.url))
        if functions:
            await self.work(client, *functions, **options)
        return client

    async def work(self, client: perdure.Client, *functions: object, **options: Any) -> None:
        await self.stack.enter_async_context(perdure.Worker(client, functions, grace=0, **options))

    def begin(self) -> None:
        self._cpu_before = _cpu_of_others() + time.process_time()
        self._began = time.perf_counter()

    def end(self, units: float) -> None:
        seconds = time.perf_counter() - self._began
        cpu = time.process_time() + _cpu_of_others() - self._cpu_before
        self.figures = {
            "wall_us": seconds / units * 1e6,
            "cpu_us": cpu / units * 1e6,
            "peak_mb": memory_mb(os.getpid()),
        }
        if self.server_pid:
            self.figures["server_peak_mb"] = memory_mb(self.server_pid)

    async def time(self, call: Call, count: int, callers: int = CALLERS, units: int = 1) -> None:
        """Time `count` calls, of `units` each, after one to warm up. No two get the same number."""
        await call(count)
        self.begin()
        await repeat(call, count, callers)
        self.end(count * units)

    async def time_jobs(self, client: perdure.Client) -> None:
        await self.time(adding(client, step), self.scaled(JOBS))


@dataclass(frozen=True)
class Scenario:
    run: Callable[[Bench], Awaitable[None]]
    sizes: tuple[int, int]
    size_of: str
    unit: str
    baseline: str | None  # the scenario that its rate is compared with


SCENARIOS: dict[str, Scenario] = {}


def scenario(
    name: str,
    size: int,
    size_of: str,
    unit: str = "job",
    *,
    larger: int | None = None,
    baseline: str | None = None,
    **arguments: Any,
) -> Callable[[Any], Any]:
    """Register a function, which is called with a `Bench` and the `arguments`."""

    def register(function: Any) -> Any:
        sizes = (size, larger or 10 * size)
        SCENARIOS[name] = Scenario(
            lambda bench: function(bench, **arguments), sizes, size_of, unit, baseline
        )
        return function

    return register


async def repeat(call: Call, count: int, callers: int = CALLERS) -> None:
    numbers = iter(range(count))

    async def caller() -> None:
        for number in numbers:
            await call(number)

    await together(callers, caller)


def adding(client: perdure.Client, function: Any, steps: int = 1) -> Call:
    async def call(number: int) -> None:
        expect(await client.run(function, number), number + steps)

    return call


def expect(result: object, wanted: object) -> None:
    if result != wanted:
        raise RuntimeError(f"the result is {result!r:.100}, and should be {wanted!r:.100}")


class Countdown:
    """For work that nobody waits for by its handle."""

    def __init__(self, count: int) -> None:
        self._left = count
        self.finished = asyncio.Event()

    def tick(self) -> None:
        self._left -= 1
        if not self._left:
            self.finished.set()

    def activity(self) -> Any:
        @perdure.activity(name="counted")
        async def counted(_: int) -> None:
            self.tick()

        return counted


def memory_mb(pid: int, field: str = "VmHWM") -> float:
    """By default the peak, which Linux keeps and sampling could miss."""
    [kibibytes] = re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def _cpu_of_others() -> float:
    """Apart from this process's own time, for which there is a finer clock."""
    total, own = cpu_seconds(os.getpid()), psutil.Process().cpu_times()
    return total - own.user - own.system
