"""Lists, counts and queue statistics."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from perdure.core.activity.state import STATUS, Activity, Phase
from perdure.core.limit_counters import LINE, LimitCounter
from perdure.core.nexus.state import Delivery, Operation
from perdure.core.record import Labelled, Part, QueueKey, Record
from perdure.core.schedule.state import Schedule
from perdure.core.stream.state import Piece
from perdure.core.time import NEVER, Instant
from perdure.core.workflow.state import Chunk, Workflow
from perdure.query import Node
from perdure.store.database import Dialect, Query
from perdure.store.filters import STATUSES, names_ids, possible_statuses, scope, to_sql
from perdure.store.tables import TABLE_OF, RecordTable, labelled

_INDEPENDENT = (LimitCounter, Schedule)  # a list of these is of use without one that is damaged


class Listed(NamedTuple):
    closed_at: Instant  # NEVER while open
    created_at: Instant
    key: int
    id: str
    run_id: str
    type: str
    queue: str
    status: int
    begins_at: Instant
    transitions: int
    size: int
    record: Any  # None for a closed activity without search attributes


class Reader:
    def __init__(
        self, query: Query, dialect: Dialect, decode: Callable[[Any, bytes], Any] | None = None
    ) -> None:
        self._query = query
        self._dialect = dialect
        self._decode = decode or (lambda table, state: table.decode(state))

    def load_all(self, kind: type[Record], *prefix: Any) -> list[Any]:
        """In the order of their keys, which begin with the kind's label, if any, and `prefix`."""
        table = TABLE_OF[kind]
        prefix = (kind.LABEL, *prefix) if issubclass(kind, Labelled) else prefix
        where = "".join(f" AND {table.key[n]} = ?{n + 1}" for n in range(len(prefix)))
        rows = self._query(
            f"SELECT state FROM {table.name} WHERE TRUE{where} ORDER BY {', '.join(table.key)}",
            prefix,
        )
        if kind in _INDEPENDENT:
            rows = [row for row in rows if _unless_damaged(table, row[0])]
        return [self._decode(table, state) for (state,) in rows]

    def load(self, kind: type[Record], key: Any) -> Any:
        table = TABLE_OF[kind]
        where = " AND ".join(f"{column} = ?{n}" for n, column in enumerate(table.key, 1))
        rows = self._query(f"SELECT state FROM {table.name} WHERE {where}", table.key_row(key))
        return table.decode(rows[0][0]) if rows else None

    def parts(self, kind: type[Part], workflow: int, after: str, most: int) -> list[Any]:
        """In the order of their names."""
        rows = self._query(
            "SELECT state FROM parts WHERE workflow = ?1 AND label = ?2 AND name > ?3"
            " ORDER BY name LIMIT ?4",
            (workflow, kind.LABEL, after, most),
        )
        return [self._decode(TABLE_OF[kind], state) for (state,) in rows]

    def runs_from(self, namespace: str, id: str, generation: int) -> list[Workflow]:
        """The id's first run of that generation or a later one, if it has any."""
        rows = self._query(
            "SELECT state FROM workflows WHERE namespace = ?1 AND id = ?2 AND generation >= ?3"
            " ORDER BY generation LIMIT 1",
            (namespace, id, generation),
        )
        return [self._decode(TABLE_OF[Workflow], state) for (state,) in rows]

    def open_activities(self, workflow: int, from_event: int, most: int) -> list[Activity]:
        """In the order in which they were scheduled."""
        rows = self._query(
            "SELECT state FROM activities WHERE workflow > 0 AND workflow = ?1"
            f" AND closed_at = {NEVER} AND generation >= ?2 ORDER BY generation LIMIT ?3",
            (workflow, from_event, most),
        )
        return [self._decode(TABLE_OF[Activity], state) for (state,) in rows]

    def open_operations(self, workflow: int, most: int, event_id: int = 0) -> list[Operation]:
        """Those that the run waits for, or the one that an event scheduled."""
        rows = self._query(
            "SELECT state FROM operations WHERE workflow > 0 AND workflow = ?1"
            f" AND closed_at = {NEVER} AND generation BETWEEN ?2 AND ?3"
            " ORDER BY generation LIMIT ?4",
            (workflow, event_id, event_id or NEVER, most),
        )
        return [self._decode(TABLE_OF[Operation], state) for (state,) in rows]

    def callbacks_of(self, first_run: int) -> list[Delivery]:
        rows = self._query(
            "SELECT state FROM deliveries WHERE first_run > 0 AND first_run = ?1 ORDER BY key",
            (first_run,),
        )
        return [self._decode(TABLE_OF[Delivery], state) for (state,) in rows]

    def unsuccessful_activities(self, workflow: int) -> dict[int, str]:
        """The run id of each, by the event that scheduled it."""
        rows = self._query(
            "SELECT generation, run_id FROM activities WHERE workflow > 0 AND workflow = ?1"
            f" AND status <> {STATUS[Phase.COMPLETED]}",
            (workflow,),
        )
        return dict(rows)

    def chunks(self, workflow: int, from_id: int, most: int) -> list[Chunk]:
        rows = self._query(
            "SELECT state FROM history WHERE workflow = ?1 AND last_id >= ?2"
            " ORDER BY last_id LIMIT ?3",
            (workflow, from_id, most),
        )
        return [self._decode(TABLE_OF[Chunk], state) for (state,) in rows]

    def pieces(self, run: int, name: str, offset: int, most: int) -> list[Piece]:
        """From the one that has the chunk at this offset."""
        of_stream = "FROM streams WHERE run = ?1 AND name = ?2 AND first_offset"
        rows = self._query(
            f"SELECT state {of_stream} >= (SELECT first_offset {of_stream} <= ?3"
            " ORDER BY first_offset DESC LIMIT 1) ORDER BY first_offset LIMIT ?4",
            (run, name, offset, most),
        )
        return [self._decode(TABLE_OF[Piece], state) for (state,) in rows]

    def size(self) -> int:
        """In bytes."""
        return int(self._query(self._dialect.size, ())[0][0])

    def table_sizes(self) -> dict[str, int]:
        """With their indexes. On SQLite this reads the whole file."""
        return {name: int(size) for name, size in self._query(self._dialect.table_sizes, ())}

    def activities_of(
        self, workflow: int, only_open: bool, event_id: int, id: str
    ) -> list[Activity]:
        """In the order in which they were scheduled."""
        where = "workflow > 0 AND workflow = ?1" + (
            f" AND closed_at = {NEVER}" if only_open else ""
        )
        values: list[Any] = [workflow]
        for column, value in (("generation", event_id), ("id", id)):
            if value:
                values.append(value)
                where += f" AND {column} = ?{len(values)}"
        rows = self._query(
            f"SELECT state FROM activities WHERE {where} ORDER BY generation", values
        )
        return [self._decode(TABLE_OF[Activity], state) for (state,) in rows]

    def page(
        self,
        kind: type[Record],
        namespace: str,
        where: Node | None,
        after: tuple[Instant, Instant, int] | None,
        limit: int,
    ) -> list[Listed]:
        """Open runs first, newest first; then closed ones, latest first."""
        table = TABLE_OF[kind]
        # A list of only open runs, or only closed ones, does not walk past all the others.
        statuses = possible_statuses(where)
        top = (NEVER + 1 if statuses & table.open_statuses else NEVER, 0, 0)
        bottom = 0 if statuses - table.open_statuses else NEVER
        values: list[Any] = [namespace, limit, *min(after or top, top)]
        # As a sum it fits no index, so the planner looks the ids up and does not walk every run.
        closed_at = "closed_at + 0" if names_ids(where) else "closed_at"
        rows = self._query(
            "SELECT closed_at, created_at, key, id, run_id, type, queue, status, begins_at,"
            f" transitions, length(state), CASE WHEN {table.listed_whole} OR closed_at = {NEVER}"
            f" OR attributes IS NOT NULL THEN state END FROM {table.name}"
            f" WHERE {scope(table, where)} AND namespace = ?1"
            f" AND ({closed_at}, created_at, key) < (?3, ?4, ?5) AND {closed_at} >= {bottom}"
            f" AND {to_sql(where, values, self._dialect)}"
            f" ORDER BY {closed_at} DESC, created_at DESC, key DESC LIMIT ?2",
            values,
        )
        return [
            Listed._make((*row, state and _unless_damaged(table, state))) for *row, state in rows
        ]

    def count_by_status(
        self, kind: type[Record], namespace: str, where: Node | None
    ) -> dict[int, int]:
        values: list[Any] = [namespace]
        # One pass with a counter for each status, where GROUP BY would sort every row.
        counters = ", ".join(f"count(*) FILTER (WHERE status = {n})" for n in STATUSES)
        [counts] = self._query(
            f"SELECT {counters} FROM {TABLE_OF[kind].name}"
            f" WHERE {scope(TABLE_OF[kind], where)} AND namespace = ?1"
            f" AND {to_sql(where, values, self._dialect)}",
            values,
        )
        return {status: count for status, count in zip(STATUSES, counts, strict=True) if count}

    def runs_by_build(self, namespace: str) -> dict[str, int]:
        """How many are open."""
        return dict(
            self._query(
                "SELECT build, count(*) FROM workflows WHERE namespace = ?1 AND build IS NOT NULL"
                " GROUP BY build",
                (namespace,),
            )
        )

    def runs_after(self, namespace: str, build: str, key: int, most: int) -> list[tuple[str, int]]:
        """The builds and keys of open runs, in that order."""
        return self._query(
            "SELECT build, key FROM workflows WHERE namespace = ?1 AND build IS NOT NULL"
            " AND (build, key) > (?2, ?3) ORDER BY build, key LIMIT ?4",
            (namespace, build, key, most),
        )

    def backlog_by_priority(self, queue: QueueKey) -> list[tuple[int, int, Instant]]:
        """For each priority: how many tasks wait, and since when the oldest has."""
        return self._query(
            "SELECT priority, count(*), min(since) FROM ready"
            " WHERE namespace = ?1 AND queue = ?2 AND type = ?3 GROUP BY priority",
            queue,
        )

    def backlog_by_route(self, queue: QueueKey) -> list[tuple[str, int, int, Instant]]:
        """The same, for each route and priority."""
        return self._query(
            "SELECT route, priority, count(*), min(since) FROM ready"
            " WHERE namespace = ?1 AND queue = ?2 AND type = ?3 GROUP BY route, priority",
            queue,
        )

    def documents_of(self, namespace: str, most: int) -> list[tuple[type[Record], Any]]:
        """The kinds and keys of some, whatever their labels."""
        rows = self._query(
            "SELECT label, namespace, name FROM documents WHERE namespace = ?1 LIMIT ?2",
            (namespace, most),
        )
        return [(labelled(row[0]), row) for row in rows]

    def longest_backlogs(self, limit: int) -> list[tuple[str, str, int, int, Instant]]:
        """For each queue: its key, how many tasks wait, and since when the oldest has."""
        return self._query(
            "SELECT namespace, queue, type, count(*), min(since) FROM ready"
            f" WHERE type <> {LINE} GROUP BY namespace, queue, type"
            " ORDER BY count(*) DESC LIMIT ?1",
            (limit,),
        )


def _unless_damaged(table: RecordTable, state: bytes) -> Any:
    """One damaged row must not fail the whole page."""
    with suppress(msgspec.DecodeError, TypeError):
        return table.decode(state)
