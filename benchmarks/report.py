"""The targets, and the tables that show the figures against them."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich import box
from rich.table import Column, Table

from benchmarks.measure import WORKLOADS, Figures
from benchmarks.systems import PEERS

BEST_PEER = "best peer"
HEADINGS = {
    "per_second": "Per second",
    "p50_ms": "p50 ms",
    "server_cpu_ms": "Server CPU ms",
    "total_cpu_ms": "Total CPU ms",
}


@dataclass(frozen=True)
class Target:
    """A bound on Perdure's figure over a peer's: a floor for rates, a ceiling for costs."""

    workload: str
    system: str
    figure: str
    peer: str
    ratio: float
    stretch: float | None = None

    @property
    def is_floor(self) -> bool:
        return self.figure == "per_second"

    def measured(self, systems: dict[str, Figures]) -> float | None:
        peers = PEERS if self.peer == BEST_PEER else [self.peer]
        theirs = [systems[peer][self.figure] for peer in peers if peer in systems]
        if self.system not in systems or not theirs:
            return None
        return systems[self.system][self.figure] / (max if self.is_floor else min)(theirs)

    def verdict(self, measured: float, bound: float | None) -> str:
        if bound is None:
            return ""
        met = measured >= bound if self.is_floor else measured <= bound
        return f"{'>=' if self.is_floor else '<='} {bound:g}x {outcome(met)}"


TARGETS = [
    Target("job", "perdure-embedded", "per_second", "restate", 3, stretch=4),
    Target("job", "perdure-served", "per_second", "restate", 1.5, stretch=2),
    Target("job", "perdure-embedded", "p50_ms", BEST_PEER, 0.5),
    Target("job", "perdure-temporal-sdk", "per_second", "temporal", 3),
    Target("job", "perdure-temporal-sdk", "server_cpu_ms", "temporal", 0.1),
    Target("job", "perdure-postgres", "per_second", "dbos-postgres", 10),
    Target("job", "perdure-postgres", "per_second", "restate", 4),
    Target("pipeline", "perdure-postgres", "per_second", "dbos-postgres", 10),
    Target("pipeline", "perdure-embedded", "per_second", "restate", 1, stretch=2),
    Target("pipeline", "perdure-served", "per_second", "restate", 1),
    Target("pipeline", "perdure-embedded", "p50_ms", BEST_PEER, 0.5),
    Target("pipeline", "perdure-temporal-sdk", "per_second", "temporal", 2),
]


def workload_tables(workload: str, systems: dict[str, Figures]) -> Iterator[Table]:
    title = f"{workload}: rate and CPU with {WORKLOADS[workload].callers} callers, p50 with one"
    figures = table(title, "System", *(Column(text, justify="right") for text in HEADINGS.values()))
    for system, medians in systems.items():
        figures.add_row(system, *(number(medians.get(name)) for name in HEADINGS))
    yield figures

    ratios = table(f"{workload}: targets", "System", "Figure", "Over", "Ratio", "Target", "Stretch")
    for target in TARGETS:
        if target.workload == workload and (measured := target.measured(systems)) is not None:
            verdicts = (target.verdict(measured, bound) for bound in (target.ratio, target.stretch))
            heading = HEADINGS[target.figure]
            ratios.add_row(target.system, heading, target.peer, f"{measured:.3g}x", *verdicts)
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
