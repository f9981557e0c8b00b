"""Compare one engine with four on one PostgreSQL, or soak four."""

import argparse
import tempfile
from pathlib import Path

import perdure
from benchmarks.engines.cluster import Cluster, Load
from benchmarks.postgres_server import postgres_server

_WARM_UP_SECONDS = 1.5
_FIRST_WAIT_SECONDS = 4  # after which each waiting caller is told why, once
# Each is a list of trials: how many engines, and the load of each.
SCENARIOS = {
    work: [(1, Load(work)), (4, Load(work)), (4, Load(work, waiting=2500))]
    for work in ("job", "pipeline")
}
SCENARIOS |= {work: [(1, Load(work)), (4, Load(work))] for work in ("hot limit", "hot workflow")}
for work in ("job", "pipeline"):
    SCENARIOS[f"fifth {work}"] = [(count, Load(work, share=0.2)) for count in (1, 4)]
    SCENARIOS[f"sqlite {work}"] = [(count, Load(work, on_sqlite=True)) for count in (1, 2)]
    SCENARIOS[f"far {work}"] = [(4, Load(work, 128, delay=delay)) for delay in (0, 0.002)]


def show(title: str, figures: dict[str, float]) -> None:
    shown = (f"{name} {value:,.{3 if value < 100 else 0}f}" for name, value in figures.items())
    print(f"{title:34}", *shown, sep="  ", flush=True)


def compare(cluster: Cluster, scenario: str, seconds: float) -> None:
    for count, load in SCENARIOS[scenario]:
        errors = cluster.errors()
        with cluster.running(count, load):
            cluster.measure(_WARM_UP_SECONDS + _FIRST_WAIT_SECONDS * bool(load.waiting))
            figures = cluster.measure(seconds)
            figures["cpu_ms"] = figures["engines_ms"] + figures["database_ms"]
            figures["errors"] = cluster.errors() - errors
        extra = f", {count * load.waiting} waiting" * bool(load.waiting)
        show(f"{scenario} x{count}{extra}{', delayed' * bool(load.delay)}", figures)


def soak(cluster: Cluster, minutes: int) -> None:
    sizes = (
        "SELECT sum(pg_table_size(oid)), sum(pg_indexes_size(oid)) FROM pg_class"
        " WHERE relkind = 'r' AND relnamespace = %s::regnamespace"
    )
    with cluster.running(4, Load("mixed", per_second=50)) as url:
        with perdure.connect_sync(url) as client:
            client.set_retention(60)
        for minute in range(1, minutes + 1):
            figures = cluster.measure(60)
            tables, indexes = cluster.sql(sizes, [cluster.schema]).fetchone()
            figures |= {"tables_mb": float(tables) / 1e6, "indexes_mb": float(indexes) / 1e6}
            show(f"minute {minute}", figures | {"errors": cluster.errors()})


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.engines", description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"of: {', '.join(SCENARIOS)}")
    parser.add_argument("--seconds", type=float, default=5, help="length of each measurement")
    parser.add_argument("--soak", type=int, metavar="MINUTES")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "shared_preload_libraries": "pg_stat_statements",
            "logging_collector": "on",
            "log_filename": "all.log",
        }
        with postgres_server(Path(folder), **settings) as (url, pid):
            cluster = Cluster(url, pid, Path(folder, "log", "all.log"))
            if options.soak:
                soak(cluster, options.soak)
            else:
                for scenario in options.scenarios or SCENARIOS:
                    compare(cluster, scenario, options.seconds)


if __name__ == "__main__":
    main()
