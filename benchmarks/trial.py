"""One system on one workload, in a process of its own. Prints the figures as JSON.

To profile a system, run this directly: python -m benchmarks.trial SYSTEM WORKLOAD SECONDS
"""

import json
import os
import pkgutil
import sys
import tempfile
import time
from pathlib import Path

import uvloop

from benchmarks.measure import IDLE, WORKLOADS, Figures, measure, measure_idle
from benchmarks.systems import SYSTEMS


async def trial(system: str, workload: str, seconds: float) -> Figures:
    if workload == IDLE:
        os.environ["GOGC"] = "100"  # Go's default: Temporal is not to trade memory for speed here
    start = pkgutil.resolve_name(f"benchmarks.systems.{SYSTEMS[system].start}")
    with tempfile.TemporaryDirectory() as directory:
        began = time.perf_counter()
        async with start("job" if workload == IDLE else workload, Path(directory)) as running:
            if workload == IDLE:
                return await measure_idle(running, began, seconds)
            return await measure(running, WORKLOADS[workload], seconds)


if __name__ == "__main__":
    system, workload, seconds = sys.argv[1:]
    print(json.dumps(uvloop.run(trial(system, workload, float(seconds)))))
