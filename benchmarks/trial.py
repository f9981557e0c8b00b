"""One system on one workload, in a process of its own. Prints the figures as JSON.

To profile a system, run this directly: python -m benchmarks.trial SYSTEM WORKLOAD SECONDS
"""

import json
import pkgutil
import sys
import tempfile
from pathlib import Path

import uvloop

from benchmarks.measure import WORKLOADS, Figures, measure
from benchmarks.systems import SYSTEMS


async def trial(system: str, workload: str, seconds: float) -> Figures:
    start = pkgutil.resolve_name(f"benchmarks.systems.{SYSTEMS[system].start}")
    with tempfile.TemporaryDirectory() as directory:
        async with start(workload, Path(directory)) as running:
            return await measure(running, WORKLOADS[workload], seconds)


if __name__ == "__main__":
    system, workload, seconds = sys.argv[1:]
    print(json.dumps(uvloop.run(trial(system, workload, float(seconds)))))
