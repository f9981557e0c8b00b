"""The engine's view of the database: one transaction at a time, of whole records."""

import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

from perdure.core.record import Place, QueueKey, Record
from perdure.core.time import NEVER, Instant
from perdure.store import tables
from perdure.store.database import KEYS_PER_BLOCK, Database, Writes
from perdure.store.filters import binder
from perdure.store.reader import Reader
from perdure.store.tables import LEASED, READY, RECORD_OF_KIND, TABLE_OF, TIMERS, Row, encode

R = TypeVar("R", bound=Record)
# A record before and after; None where it does not exist.
Change: TypeAlias = tuple[Record | None, Record | None]
_FAR_AHEAD = 1_200_000  # a task from so much later is an engine's whose clock is ahead
_OF_EXECUTIONS = ("activities", "workflows")


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.claimed_in: set[QueueKey] = set()  # the queues whose tasks others may have passed over
        self.kept_routes: set[tuple[QueueKey, str]] = set()  # whose new tasks this engine keeps
        self._keeper = secrets.randbits(62) + 1
        self._keys: Iterator[int] = iter(())

    def write(self, changes: Iterable[Change]) -> Instant:
        """Gives the earliest of the timers that it has set."""
        writes = Writes()
        for before, after in changes:
            _plan(before, after, writes)
        if self.kept_routes and (ready := writes.inserts.get(READY)):
            ready[:] = (
                (*row[:-1], self._keeper) if (row[:3], row[6]) in self.kept_routes else row
                for row in ready
            )
        if writes.keys:
            self.database.write(writes)
        return writes.next_timer()

    def rollback(self) -> None:
        self._keys = iter(())  # their reservation may be what was rolled back
        self.database.rollback()

    def new_key(self) -> int:
        key = next(self._keys, 0)
        if not key:
            key = self.database.reserve_keys()
            self._keys = iter(range(key + 1, key + KEYS_PER_BLOCK))
        return key

    def load(self, kind: type[R], keys: Collection[Any]) -> list[R]:
        table = TABLE_OF[kind]
        rows = self.database.select(table, "state", [table.key_row(key) for key in keys])
        return [self.database.decode(table, state) for (state,) in rows]

    def discard(self, kind: type[Record], key: Any) -> None:
        """Delete a row that cannot be read."""
        table = TABLE_OF[kind]
        where = " AND ".join(f"{column} = ?{n}" for n, column in enumerate(table.key, 1))
        self.database.query(f"DELETE FROM {table.name} WHERE {where}", table.key_row(key))
        timer = tables.timer_key(0, key)[1:]
        self.database.query("DELETE FROM timers WHERE key = ?1 AND name = ?2", timer)

    def read(self) -> Reader:
        """Within the transaction."""
        return Reader(self.database.query, self.database.dialect, self.database.decode)

    def latest_runs(self, kind: type[Record], namespace: str, ids: list[str]) -> list[Row]:
        """Each id that is in use, with the key of its latest run."""
        table, values = TABLE_OF[kind], [namespace]
        return self.database.query(
            f"SELECT * FROM (SELECT value, (SELECT key FROM {table.name}"
            f" WHERE {table.top_level} AND namespace = ?1 AND id = value"
            " ORDER BY generation DESC LIMIT 1) AS latest"
            f" FROM {self.database.dialect.each(binder(values), ids)}) AS runs"
            " WHERE latest IS NOT NULL",
            values,
        )

    def with_backlog(self, namespace: str, type: int, queues: list[str]) -> set[str]:
        values = [namespace, type]
        rows = self.database.query(
            f"SELECT value FROM {self.database.dialect.each(binder(values), queues)} WHERE (SELECT"
            " 1 FROM ready WHERE namespace = ?1 AND queue = value AND ready.type = ?2 LIMIT 1) = 1",
            values,
        )
        return {queue for (queue,) in rows}

    def timers(self, until: Instant, limit: int) -> list[tuple[type[Record], Any]]:
        rows = self.database.query(
            "SELECT kind, key, name FROM timers WHERE due_at <= ?1 "
            "ORDER BY due_at, key, name LIMIT ?2",
            (until, limit),
        )
        return [tables.read_timer(*row) for row in rows]

    def next_timer(self, after: Instant) -> Instant | None:
        [(due_at,)] = self.database.query(
            "SELECT min(due_at) FROM timers WHERE due_at > ?1", (after,)
        )
        return None if due_at is None else int(due_at)

    def backlog(
        self, queue: QueueKey, limit: int, route: str | None = None, kept_before: Instant = NEVER
    ) -> list[Place]:
        """The first of all its tasks, or of those of one route. Of those that other engines keep,
        it has only those that have waited since before that time."""
        of_route = "" if route is None else "AND route = ?7 AND route <> ''"
        values = *queue, limit, self._keeper, kept_before
        rows = self.database.claim(
            "SELECT priority, due_at, key, route FROM ready WHERE namespace = ?1 AND queue = ?2"
            f" AND type = ?3 AND (keeper = 0 OR keeper = ?5 OR since <= ?6"
            f" OR since > ?6 + {_FAR_AHEAD}) {of_route}"
            " ORDER BY priority, due_at, key LIMIT ?4",
            values if route is None else (*values, route),
        )
        if rows and self.database.is_shared():
            self.claimed_in.add(queue)
        return [(queue, priority, due_at, key, route) for priority, due_at, key, route in rows]

    def routes(self, queue: QueueKey) -> list[str]:
        """Those that have tasks. It costs one step in the index for each, however many tasks."""
        first_after = (
            "SELECT route FROM ready WHERE namespace = ?1 AND queue = ?2 AND type = ?3"
            " AND route <> '' AND route > {} ORDER BY route LIMIT 1"
        )
        rows = self.database.query(
            f"WITH RECURSIVE seen (last) AS (SELECT ({first_after.format(repr(''))}) UNION ALL"
            f" SELECT ({first_after.format('last')}) FROM seen WHERE last IS NOT NULL)"
            " SELECT last FROM seen WHERE last IS NOT NULL",
            queue,
        )
        return [route for (route,) in rows]

    def maybe_running(self, namespace: str, type: str, most_timers: int) -> set[int]:
        """Activities of a type. A running one is on a lease, or else has its timeout's timer."""
        rows = self.database.query(
            "SELECT activities.key FROM (SELECT key FROM leased UNION ALL SELECT key FROM"
            " (SELECT key FROM timers ORDER BY due_at LIMIT ?3) AS soonest) AS candidates"
            " CROSS JOIN activities"
            " WHERE activities.key = candidates.key AND namespace = ?1 AND type = ?2",
            (namespace, type, most_timers),
        )
        return {key for (key,) in rows}

    def front(self, queue: QueueKey, priority: int) -> int | None:
        """What orders the first stored task of a priority level, if there is one."""
        rows = self.database.query(
            "SELECT due_at FROM ready WHERE namespace = ?1 AND queue = ?2 AND type = ?3"
            " AND priority = ?4 ORDER BY due_at LIMIT 1",
            (*queue, priority),
        )
        return int(rows[0][0]) if rows else None

    def latest_start(self) -> Instant:
        """About when work was last started."""
        newest = "(SELECT created_at FROM {} ORDER BY key DESC LIMIT 1)"
        [row] = self.database.query(f"SELECT {', '.join(map(newest.format, _OF_EXECUTIONS))}")
        return max(int(at or 0) for at in row)

    def name_of(self, key: int) -> tuple[str, str] | None:
        """The namespace and id of an activity or a workflow, without reading its record."""
        selects = (f"SELECT namespace, id FROM {table} WHERE key = ?1" for table in _OF_EXECUTIONS)
        rows = self.database.query(" UNION ALL ".join(selects), (key,))
        return (rows[0][0], rows[0][1]) if rows else None

    def leased(self, lease: int) -> list[tuple[type[Record], int]]:
        rows = self.database.query("SELECT kind, key FROM leased WHERE lease = ?1", (lease,))
        return [(RECORD_OF_KIND[kind], key) for kind, key in rows]

    @contextmanager
    def reader(self, check: Callable[[], None] = lambda: None) -> Iterator[Reader]:
        """For long reads, from another thread. They hold no lock that writers need."""
        with self.database.reading(check) as query:

            def checked(sql: str, values: Sequence[Any]) -> list[Row]:
                check()
                return query(sql, values)

            yield Reader(checked, self.database.dialect)


def _plan(before: Record | None, after: Record | None, writes: Writes) -> None:
    old_wake = new_wake = old_lease = new_lease = 0
    old_place = new_place = None
    if before is not None:
        table, key = TABLE_OF[type(before)], before.key
        old_wake, old_place, old_lease = before.wake_at(), before.place(), before.held_by()
    if after is not None:
        table, key = TABLE_OF[type(after)], after.key
        new_wake, new_place, new_lease = after.wake_at(), after.place(), after.held_by()
        row = table.row(after) if table.row else (*table.key_row(key), encode(after))
        if before is None:
            writes.inserts[table].append(row)
        else:
            writes.updates[table, table.changed(before, after)].append((row, before))
    elif before is not None:
        writes.deletes[table].append((table.key_row(key), before))
    else:
        return
    writes.keys.add(key)

    if old_wake != new_wake:
        if old_wake:
            writes.deletes[TIMERS].append((tables.timer_key(old_wake, key), None))
        if new_wake:
            writes.inserts[TIMERS].append((*tables.timer_key(new_wake, key), table.kind))
    if old_place != new_place:
        if old_place:
            writes.deletes[READY].append((old_place[0] + old_place[1:4], None))
        if new_place and after:
            writes.inserts[READY].append((*new_place[0], *new_place[1:], after.waiting_since(), 0))
    if old_lease != new_lease:
        if old_lease:
            writes.deletes[LEASED].append(((old_lease, key), None))
        if new_lease:
            writes.inserts[LEASED].append((new_lease, key, table.kind))
