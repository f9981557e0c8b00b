"""Finds what retention may remove, without reading any of it."""

from collections.abc import Sequence
from typing import Any

from perdure.core.activity.state import Activity
from perdure.core.nexus.state import Delivery, Operation
from perdure.core.record import QueueKey, Record
from perdure.core.retention import Position
from perdure.core.stream.state import Piece
from perdure.core.time import NEVER
from perdure.core.workflow.state import Chunk, Workflow
from perdure.store import tables
from perdure.store.database import Database
from perdure.store.filters import binder


def closed_runs(
    database: Database, kind: type[Record], namespace: str, after: Position, most: int
) -> list[tuple[Position, int]]:
    """Earliest closed first, each with its size in bytes."""
    table = tables.TABLE_OF[kind]
    rows = database.query(
        f"SELECT closed_at, created_at, key, length(state) FROM {table.name}"
        f" WHERE {table.top_level} AND namespace = ?1 AND closed_at < {NEVER}"
        " AND (closed_at, created_at, key) > (?2, ?3, ?4)"
        " ORDER BY closed_at, created_at, key LIMIT ?5",
        (namespace, *after, most),
    )
    return [(row[:3], row[3]) for row in rows]


def run_before(database: Database, run: Workflow) -> int | None:
    rows = database.query(
        "SELECT key FROM workflows WHERE namespace = ?1 AND id = ?2 AND generation = ?3",
        (run.namespace, run.id, run.generation - 1),
    )
    return rows[0][0] if rows else None


def rows_of(
    database: Database, workflows: Sequence[int], most: int
) -> list[tuple[type[Record], Any, int]]:
    """The kind, key and size of some of the records that belong to these runs."""

    def select(columns: str, table: str, run: str = "workflow") -> list[tables.Row]:
        values: list[Any] = [most]
        belongs = database.dialect.is_any_of(binder(values), run, list(workflows))
        return database.query(
            f"SELECT {columns}, length(state) FROM {table} WHERE {run} > 0 AND {belongs}"
            f" ORDER BY {run} LIMIT ?1",
            values,
        )

    activities = select("key", "activities")
    chunks = select("workflow, last_id", "history")
    parts = select("label, workflow, name", "parts")
    pieces = select("run, name, first_offset", "streams", "run")
    found: list[Any] = [
        *((Activity, key, size) for key, size in activities),
        *((Operation, key, size) for key, size in select("key", "operations")),
        *((Delivery, key, size) for key, size in select("key", "deliveries", "run")),
        *((Chunk, ("history", *row[:2]), row[2]) for row in chunks),
        *((tables.labelled(row[0]), row[:3], row[3]) for row in parts),
        *((Piece, ("stream", *row[:3]), row[3]) for row in pieces),
    ]
    return found[:most]


def queues(database: Database, namespace: str, after: str, most: int) -> list[QueueKey]:
    return database.query(
        "SELECT namespace, name, type FROM queues WHERE namespace = ?1 AND name > ?2"
        " ORDER BY name, type LIMIT ?3",
        (namespace, after, most),
    )
