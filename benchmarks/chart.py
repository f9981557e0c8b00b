"""Rates and latencies as bars."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.measure import WORKLOADS, Figures
from benchmarks.report import number
from benchmarks.systems import PEERS


def draw(workloads: dict[str, dict[str, Figures]], file: Path) -> None:
    figure = Figure((11, 3 * len(workloads)), layout="constrained")
    rows = figure.subplots(len(workloads), 2, squeeze=False)
    for (workload, systems), (rates, latencies) in zip(workloads.items(), rows, strict=True):
        callers = WORKLOADS[workload].callers
        for axes, name, title in (
            (rates, "per_second", f"{workload.title()}s per second, {callers} callers"),
            (latencies, "p50_ms", f"Median ms per {workload}, one caller"),
        ):
            order = sorted(systems, key=lambda s: systems[s][name], reverse=axes is latencies)
            values = [systems[system][name] for system in order]
            colours = ["#9aa3af" if system in PEERS else "#4f46e5" for system in order]
            axes.bar_label(
                axes.barh(order, values, color=colours), [*map(number, values)], padding=3
            )
            axes.set_title(title, loc="left", fontweight="bold")
            axes.spines[["top", "right", "bottom"]].set_visible(False)
            axes.set_xticks([])
            axes.margins(x=0.12)
    figure.savefig(file, metadata={"Software": None})
