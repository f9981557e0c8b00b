"""Measure Perdure beside Temporal, DBOS, Restate and Celery, one at a time, every commit synced.

Data goes under TMPDIR, which must be on a real disk.
"""

import argparse
import json
import os
import platform
import shutil
import statistics
import sys
from pathlib import Path

from rich.console import Console

from benchmarks import chart, report
from benchmarks.measure import IDLE, WORKLOADS, Figures, disk_sync_ms
from benchmarks.postgres_server import postgres_binaries
from benchmarks.systems import SYSTEMS
from benchmarks.trials import Trials


def parse_options() -> argparse.Namespace:
    installed = [name for name in SYSTEMS if "postgres" not in name or postgres_binaries()]
    installed = [name for name in installed if "celery" not in name or shutil.which("redis-server")]
    workloads = [*WORKLOADS, IDLE]
    parser = argparse.ArgumentParser(
        "benchmarks/run",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--systems", nargs="+", choices=SYSTEMS, default=installed, metavar="NAME", help="to run")
    add("--workloads", nargs="+", choices=workloads, default=workloads, help="to run")
    add("--seconds", type=float, default=5, help="length of each measurement")
    add("--rounds", type=int, default=3, help="figures are medians of this many rounds")
    add("--json", type=Path, metavar="FILE", help="save the medians and every round")
    add("--chart", type=Path, metavar="FILE", help="draw the medians, as a PNG")
    options = parser.parse_args()
    if min(options.seconds, options.rounds) <= 0:
        parser.error("--seconds and --rounds must be above zero")
    return options


def median(rounds: list[Figures]) -> Figures:
    return {name: statistics.median(figures[name] for figures in rounds) for name in rounds[0]}


def main() -> None:
    options = parse_options()
    console = Console(width=110, highlight=False)
    trials = Trials()
    cores, python, sync_ms = os.cpu_count(), platform.python_version(), disk_sync_ms()
    saved = {"cores": cores, "python": python, "disk_sync_ms": sync_ms, "seconds": options.seconds}
    tables = []

    for workload in options.workloads:
        rounds = trials.rounds(workload, options)
        medians = {system: median(figures) for system, figures in rounds.items()}
        saved[workload] = {"medians": medians, "rounds": rounds}
        tables += report.workload_tables(workload, medians)

    console.print("", *tables)
    console.print(f"{cores} cores, Python {python}. The disk syncs in {sync_ms:.3g} ms.")
    if options.json:
        options.json.write_text(json.dumps(saved, indent=2) + "\n")
    if options.chart:
        chart.draw(
            {
                name: saved[name]["medians"]
                for name in ("job", "pipeline", "fanout")
                if name in saved
            },
            options.chart,
        )
    if trials.failed:
        sys.exit("Failed, and left out of the figures:\n  " + "\n  ".join(trials.failed))


if __name__ == "__main__":
    main()
