"""Compares Perdure with Temporal's own server on random traces. Needs `temporal` on PATH."""

import argparse
import asyncio
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from benchmarks.temporal_server import temporal_server
from interop.traces.lockstep import differing_traces
from tests.serving import ServerProcess


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m interop.traces", description=__doc__)
    parser.add_argument("--seeds", type=int, default=200, help="how many traces to play")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument(
        "--control", action="store_true", help="put a second Temporal server in Perdure's place"
    )
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)

    with ExitStack() as stack:
        reference = stack.enter_context(temporal_server())
        if options.control:
            subject = stack.enter_context(temporal_server())
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            subject = stack.enter_context(ServerProcess(folder / "perdure.db")).address
        traces = asyncio.run(differing_traces(reference, subject, seeds))

    for trace in traces:
        print(trace, end="\n\n")
    for path, count in Counter(path for trace in traces for path in trace.differing).most_common():
        print(f"{count:5} {path}")
    print(f"{len(traces)} of {len(seeds)} traces differ")
    return 1 if traces else 0


if __name__ == "__main__":
    sys.exit(main())
