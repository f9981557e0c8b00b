"""Collects the differences between two servers, and the command that prints them."""

import argparse
import asyncio
import re
import tempfile
from collections.abc import Callable, Coroutine, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.temporal_server import temporal_server
from interop.traces.facts import Facts
from interop.traces.steps import Step
from tests.serving import ServerProcess

Mask = Callable[[Any, str, Facts, Facts], bool]


@dataclass
class Trace:
    seed: int
    log: list[str] = field(default_factory=list)
    # Each kind of difference, with the line of the log that first shows it.
    differing: dict[str, int] = field(default_factory=dict)

    def record(self, number: int, step: Step, reference: Facts, subject: Facts, mask: Mask) -> None:
        self.log.append(f"{number:3}. {step} -> {reference['reply.code']}")
        for path in sorted(reference.keys() | subject.keys()):
            expected, got = reference.get(path), subject.get(path)
            if expected != got and not mask(step, path, reference, subject):
                self.differ(path, f"{got!r}, but the reference has {expected!r}")

    def differ(self, path: str, how: str) -> None:
        kind = re.sub(r"\.\d+|\[.*?\]", "", path)
        if kind not in self.differing:
            self.differing[kind] = len(self.log)
            self.log.append(f"     ! {path}: {how}")

    def __str__(self) -> str:
        return "\n".join([f"seed {self.seed}", *self.log[: max(self.differing.values()) + 1]])


def summary(traces: list[Trace]) -> str:
    """A line for each kind of difference, taken from the trace that comes to it soonest."""
    lines = []
    for kind in sorted({kind for trace in traces for kind in trace.differing}):
        found = [trace for trace in traces if kind in trace.differing]
        soonest = min(found, key=lambda trace: trace.differing[kind])
        example = soonest.log[soonest.differing[kind]].strip()
        lines.append(f"{len(found):4} x, as in seed {soonest.seed} {example}")
    return "\n".join(lines)


def main(
    package: str, play: Callable[[str, str, Iterable[int]], Coroutine[Any, Any, list[Trace]]]
) -> int:
    parser = argparse.ArgumentParser(
        prog=f"python -m {package}",
        description="Compares Perdure with Temporal's own server. Needs `temporal` on PATH.",
    )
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
        traces = asyncio.run(play(reference, subject, seeds))

    print(*traces, summary(traces), sep="\n\n")
    print(f"{len(traces)} of {len(seeds)} traces differ")
    return 1 if traces else 0
