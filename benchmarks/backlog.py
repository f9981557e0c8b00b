"""How much memory a served Perdure needs for a long queue, and how fast it then drains it."""

import asyncio
import json
import re
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import uvloop

import perdure
from benchmarks.measure import Figures, together
from benchmarks.systems.perdure import perdure_server

STARTERS = 256


async def backlog(size: int, seconds: float) -> Figures:
    waiting = iter(range(size))
    ran = 0
    drained = asyncio.Event()

    @perdure.activity(name="queued")
    async def queued(number: int) -> int:
        nonlocal ran
        ran += 1
        if ran == size:
            drained.set()
        return number

    with tempfile.TemporaryDirectory() as directory, perdure_server(Path(directory)) as server:
        address, pid = server
        async with perdure.connect(f"grpc://{address}") as client:

            async def starter() -> None:
                for number in waiting:
                    await client.start(queued, number)

            began = time.perf_counter()
            await together(STARTERS, starter)
            figures = {"queued_per_second": size / (time.perf_counter() - began)}
            figures["queued_peak_mb"] = peak_memory_mb(pid)

            async with perdure.Worker(client, [queued]):
                began = time.perf_counter()
                with suppress(TimeoutError):
                    await asyncio.wait_for(drained.wait(), seconds)
                figures["drained_per_second"] = ran / (time.perf_counter() - began)
            figures["peak_mb"] = peak_memory_mb(pid)
    return figures


def peak_memory_mb(pid: int) -> float:
    # Linux keeps the true peak, which sampling could miss.
    [kibibytes] = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e6


if __name__ == "__main__":
    size, seconds = sys.argv[1:]
    print(json.dumps(uvloop.run(backlog(int(size), float(seconds)))))
