"""Measure Perdure on many paths, each at a usual size and at ten times it.

Costs are per unit of work, so a ratio well above 1 means that cost grows faster than the work.
CPU time covers every process. Data goes under TMPDIR, which must be on a real disk.
"""

import argparse
import json
import logging
import sys
from pathlib import Path
from typing import Any

import uvloop
from rich.console import Console
from rich.table import Column, Table

from benchmarks.measure import Figures
from benchmarks.postgres_server import postgres_binaries
from benchmarks.report import number, table
from benchmarks.trials import Trials
from benchmarks.wide import soak
from benchmarks.wide.trial import SCENARIOS

Results = dict[str, list[Figures]]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "benchmarks/run wide", description=__doc__, epilog=f"Names: {', '.join(SCENARIOS)}, soak."
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="scenarios to run; by default all but soak")
    add("--scale", type=float, default=1, help="multiplies every size, as 0.1 for a quick look")
    add("--minutes", type=float, default=30, help="length of the soak")
    add("--json", type=Path, metavar="FILE", help="save the figures")
    options = parser.parse_args()
    if unknown := set(options.names) - {*SCENARIOS, "soak"}:
        parser.error(f"no scenario is called {', '.join(sorted(unknown))}. {parser.epilog}")
    if min(options.scale, options.minutes) <= 0:
        parser.error("--scale and --minutes must be above zero")
    installed = [name for name in SCENARIOS if "postgres" not in name or postgres_binaries()]
    options.names = options.names or installed
    return options


def measure(names: list[str], scale: float, trials: Trials) -> Results:
    results: Results = {}
    for name in names:
        sizes = [max(round(size * scale), 1) for size in SCENARIOS[name].sizes]
        both = [trials.run("wide.trial", name, size, scale) for size in sizes]
        if all(both):
            results[name] = [{"size": n, **got} for n, got in zip(sizes, both, strict=True)]
    return results


def results_table(results: Results) -> Table:
    figures = ("Wall µs", "Ratio", "CPU µs", "Ratio", "Peak MB", "Server MB")
    rows = table(
        "Cost of one unit, at the usual size / at the larger size",
        *("Scenario", "Sizes", "Unit"),
        *(Column(heading, justify="right") for heading in figures),
        "Rate, larger size",
    )
    for name, both in results.items():
        scenario, (usual, larger) = SCENARIOS[name], both
        pair = {key: " / ".join(number(figures[key]) for figures in both) for key in usual}
        ratio = {key: f"{larger[key] / usual[key]:.2f}" for key in ("wall_us", "cpu_us")}
        rate = f"{number(1e6 / larger['wall_us'])}/s"
        if baseline := results.get(scenario.baseline):
            rate += f", {baseline[1]['wall_us'] / larger['wall_us']:.0%} of {scenario.baseline}"
        rows.add_row(
            *(name, f"{pair['size']} {scenario.size_of}", scenario.unit),
            *(pair["wall_us"], ratio["wall_us"], pair["cpu_us"], ratio["cpu_us"]),
            *(pair["peak_mb"], pair.get("server_peak_mb", ""), rate),
        )
    return rows


def run_soak(minutes: float, scale: float) -> list[Figures]:
    rows: list[Figures] = []

    def show(figures: Figures) -> None:
        rows.append(figures)
        print(*(f"{number(figures[key]):>11}" for key in soak.HEADINGS), flush=True)

    logging.getLogger("perdure").setLevel(logging.ERROR)  # some jobs fail on purpose
    print(*(f"{heading:>11}" for heading in soak.HEADINGS.values()))
    uvloop.run(soak.soak(minutes, scale, show))
    return rows


def main() -> None:
    options, trials = parse_options(), Trials()
    results = measure([name for name in options.names if name != "soak"], options.scale, trials)
    saved: dict[str, Any] = dict(results)
    if results:
        Console(width=190, highlight=False).print("", results_table(results))
    if "soak" in options.names:
        saved["soak"] = run_soak(options.minutes, options.scale)
    if options.json:
        options.json.write_text(json.dumps(saved, indent=2) + "\n")
    if trials.failed:
        sys.exit("Failed, and left out of the figures:\n  " + "\n  ".join(trials.failed))


if __name__ == "__main__":
    main()
