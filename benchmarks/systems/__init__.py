"""The systems under test.

Each is an async context manager that takes a workload's name and an empty directory, and yields
`Running`. They are named here, not imported, so that a trial loads no other system's code.
"""

from dataclasses import dataclass

from benchmarks.measure import IDLE, WORKLOADS


@dataclass(frozen=True)
class System:
    start: str
    workloads: tuple[str, ...] = tuple(WORKLOADS)


_OF_SERVERS = (*WORKLOADS, IDLE)
# DBOS reaches another worker only through a queue that it polls.
_OF_DBOS = tuple(name for name in WORKLOADS if name != "remote")
SYSTEMS = {
    "perdure-embedded": System("perdure:embedded"),
    "perdure-served": System("perdure:served", _OF_SERVERS),
    "perdure-temporal-sdk": System("perdure:under_temporal_sdk"),
    "perdure-postgres": System("perdure:on_postgres"),
    "temporal": System("temporal:dev_server", _OF_SERVERS),
    "dbos-sqlite": System("dbos:on_sqlite", _OF_DBOS),
    "dbos-postgres": System("dbos:on_postgres", _OF_DBOS),
    "restate": System("restate:single_node", _OF_SERVERS),
    "celery": System("celery:durable", ("job",)),
    "celery-defaults": System("celery:at_its_defaults", ("job",)),
}
PEERS = tuple(name for name in SYSTEMS if not name.startswith("perdure"))
