"""The targets, and the tables that show the figures against them."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich import box
from rich.table import Column, Table

from benchmarks.measure import IDLE, SHAPES, WORKLOADS, Figures
from benchmarks.systems import PEERS

BEST_PEER = "best peer"
HEADINGS = {
    "per_second": "Per second",
    "p50_ms": "p50 ms",
    "half_load_p99_ms": "p99 ms at half load",
    "server_cpu_ms": "Server CPU ms",
    "total_cpu_ms": "Total CPU ms",
    "start_s": "Start to first result, s",
    "idle_mb": "MB",
    "idle_cpu_percent": "CPU %",
}


@dataclass(frozen=True)
class Target:
    """A bound on Perdure's figure over a peer's: a floor for rates, a ceiling for costs."""

    workload: str
    system: str
    figure: str
    peer: str
    ratio: float

    @property
    def is_floor(self) -> bool:
        return self.figure == "per_second"

    def measured(self, systems: dict[str, Figures]) -> float | None:
        peers = PEERS if self.peer == BEST_PEER else [self.peer]
        theirs = [systems[peer][self.figure] for peer in peers if peer in systems]
        if self.system not in systems or not theirs:
            return None
        return systems[self.system][self.figure] / (max if self.is_floor else min)(theirs)

    def verdict(self, measured: float) -> str:
        met = measured >= self.ratio if self.is_floor else measured <= self.ratio
        return f"{'>=' if self.is_floor else '<='} {self.ratio:g}x {outcome(met)}"


# Times Restate's rate, for a job, a pipeline, a fan-out and a guarded pipeline.
_RATES = {
    "perdure-embedded": (8, 3, 3, 2.5),
    "perdure-served": (5, 2, 2, 2),
    "perdure-postgres": (4, 2, 2, 2),
}
TARGETS = [
    *(
        Target(workload, system, "per_second", "restate", ratio)
        for system, ratios in _RATES.items()
        for workload, ratio in zip(("job", *SHAPES), ratios, strict=False)
    ),
    *(Target(name, "perdure-embedded", "p50_ms", BEST_PEER, 0.5) for name in ("job", "pipeline")),
    *(Target(name, "perdure-served", "p50_ms", "restate", 1) for name in ("job", "pipeline")),
    Target("job", "perdure-temporal-sdk", "server_cpu_ms", "temporal", 1 / 15),
    Target(IDLE, "perdure-served", "idle_mb", "temporal", 0.5),
]


def workload_tables(workload: str, systems: dict[str, Figures]) -> Iterator[Table]:
    title = f"{IDLE}: a server with a worker waiting"
    if workload != IDLE:
        title = f"{workload}: rate and CPU with {WORKLOADS[workload].callers} callers, p50 with one"
    names = [name for name in HEADINGS if any(name in medians for medians in systems.values())]
    figures = table(title, "System", *(Column(HEADINGS[name], justify="right") for name in names))
    for system, medians in systems.items():
        figures.add_row(system, *(number(medians.get(name)) for name in names))
    yield figures

    ratios = table(f"{workload}: targets", "System", "Figure", "Over", "Ratio", "Target")
    for target in TARGETS:
        if target.workload == workload and (measured := target.measured(systems)) is not None:
            heading, verdict = HEADINGS[target.figure], target.verdict(measured)
            ratios.add_row(target.system, heading, target.peer, f"{measured:.3g}x", verdict)
    if ratios.rows:
        yield ratios


def table(title: str, *columns: str | Column) -> Table:
    return Table(*columns, title=title, title_justify="left", box=box.SIMPLE_HEAD)


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def outcome(met: bool) -> str:
    return "[green]met[/]" if met else "[red]MISSED[/]"
