"""Runs trials, and notes those that fail."""

import argparse
import json
import subprocess
import sys

from benchmarks.measure import Figures
from benchmarks.systems import SYSTEMS


class Trials:
    """Runs each trial in a fresh process. One that fails is noted, and the others go on."""

    def __init__(self) -> None:
        self.failed: list[str] = []

    def run(self, module: str, *arguments: object) -> Figures | None:
        words = [f"benchmarks.{module}", *map(str, arguments)]
        label = " ".join(words)
        print(label, file=sys.stderr)
        child = subprocess.run([sys.executable, "-m", *words], stdout=subprocess.PIPE, text=True)
        if child.returncode:
            self.failed.append(label)
            return None
        return json.loads(child.stdout.splitlines()[-1])

    def rounds(self, workload: str, options: argparse.Namespace) -> dict[str, list[Figures]]:
        systems = [name for name in options.systems if workload in SYSTEMS[name].workloads]
        rounds: dict[str, list[Figures]] = {}
        # Systems take turns, so that a noisy minute costs each of them one round at most.
        for system in systems * options.rounds:
            if figures := self.run("trial", system, workload, options.seconds):
                rounds.setdefault(system, []).append(figures)
        return rounds
