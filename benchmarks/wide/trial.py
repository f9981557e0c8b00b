"""One scenario at one size, in a process of its own. Prints the figures as JSON.

To profile a scenario, run this directly: python -m benchmarks.wide.trial NAME SIZE SCALE
"""

import asyncio
import json
import logging
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import uvloop

from benchmarks.measure import Figures
from benchmarks.wide import doors, jobs, storage, workflows  # noqa: F401 (they fill SCENARIOS)
from benchmarks.wide.bench import SCENARIOS, Bench

STALL_SECONDS = 900


async def trial(name: str, size: int, scale: float) -> Figures:
    async with asyncio.timeout(STALL_SECONDS), AsyncExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bench = Bench(directory, size, scale, stack)
        await SCENARIOS[name].run(bench)
        return bench.figures


if __name__ == "__main__":
    name, size, scale = sys.argv[1:]
    # Some scenarios fail on purpose. Their warnings are made, as for users, but not shown.
    logging.getLogger("perdure").addHandler(errors := logging.StreamHandler())
    errors.setLevel(logging.ERROR)
    print(json.dumps(uvloop.run(trial(name, int(size), float(scale)))))
