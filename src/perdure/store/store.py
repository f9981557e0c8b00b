"""The engine's view of the database: one transaction at a time, of whole records."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

from perdure.core.record import Place, QueueKey, Record
from perdure.core.time import Instant
from perdure.store import tables
from perdure.store.reader import Reader
from perdure.store.sqlite import SqliteDatabase
from perdure.store.tables import LEASED, READY, RECORD_OF_KIND, TABLE_OF, TIMERS, Row, Table, encode

R = TypeVar("R", bound=Record)
# A record before and after; None where it does not exist.
Change: TypeAlias = tuple[Record | None, Record | None]

_KEYS_PER_BLOCK = 4096


class Store:
    def __init__(self, database: SqliteDatabase) -> None:
        self.database = database
        self._keys: Iterator[int] = iter(())

    def begin(self) -> bool:
        """Start a transaction, and say whether others may have written since the last one."""
        return self.database.begin()

    def commit(self) -> None:
        """Returns once the transaction is on disk."""
        self.database.commit()

    def write(self, changes: Iterable[Change]) -> None:
        deletes: dict[Table, list[Row]] = defaultdict(list)
        upserts: dict[tuple[Table, tuple[str, ...]], list[Row]] = defaultdict(list)
        for before, after in changes:
            _plan(before, after, deletes, upserts)
        for table, keys in deletes.items():
            self.database.delete(table, keys)
        for (table, changing), rows in upserts.items():
            self.database.upsert(table, changing, rows)

    def rollback(self) -> None:
        self._keys = iter(())  # their reservation may be what was rolled back
        self.database.rollback()

    def new_key(self) -> int:
        key = next(self._keys, 0)
        if not key:
            [(end,)] = self.database.query(
                "INSERT INTO counters VALUES ('key', ?1 + 1) "
                "ON CONFLICT (name) DO UPDATE SET next = counters.next + ?1 RETURNING next",
                (_KEYS_PER_BLOCK,),
            )
            self._keys = iter(range(end - _KEYS_PER_BLOCK, end))
            key = next(self._keys)
        return key

    def load(self, kind: type[R], keys: Collection[Any]) -> list[R]:
        table = TABLE_OF[kind]
        rows = self.database.select(table, "state", [table.key_row(key) for key in keys])
        return [table.decode(state) for (state,) in rows]

    def read(self) -> Reader:
        """Within the transaction."""
        return Reader(self.database.query)

    def latest_runs(self, kind: type[Record], namespace: str, ids: list[str]) -> list[Row]:
        """Each id that is in use, with the key of its latest run."""
        return self.database.query(
            f"SELECT * FROM (SELECT value, (SELECT key FROM {TABLE_OF[kind].name}"
            f" WHERE {TABLE_OF[kind].top_level} AND namespace = ?1 AND id = value"
            " ORDER BY generation DESC LIMIT 1) AS latest"
            " FROM json_each(?2)) WHERE latest IS NOT NULL",
            (namespace, self.database.array(ids)),
        )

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

    def backlog(self, queue: QueueKey, limit: int) -> list[Place]:
        rows = self.database.query(
            "SELECT priority, due_at, key FROM ready WHERE namespace = ?1 AND queue = ?2"
            " AND type = ?3 ORDER BY priority, due_at, key LIMIT ?4",
            (*queue, limit),
        )
        return [(queue, priority, due_at, key) for priority, due_at, key in rows]

    def leased(self, lease: int) -> list[tuple[type[Record], int]]:
        rows = self.database.query("SELECT kind, key FROM leased WHERE lease = ?1", (lease,))
        return [(RECORD_OF_KIND[kind], key) for kind, key in rows]

    @contextmanager
    def reader(self) -> Iterator[Reader]:
        """For long reads, from another thread. They hold no lock that writers need."""
        with self.database.reading() as query:
            yield Reader(query)


def _plan(
    before: Record | None,
    after: Record | None,
    deletes: dict[Table, list[Row]],
    upserts: dict[tuple[Table, tuple[str, ...]], list[Row]],
) -> None:
    record = after or before
    if record is None:
        return
    table, key = TABLE_OF[type(record)], record.key
    old_wake = new_wake = old_lease = new_lease = 0
    old_place = new_place = None
    if before is not None:
        old_wake, old_place, old_lease = before.wake_at(), before.place(), before.held_by()
    if after is None:
        deletes[table].append(table.key_row(key))
    else:
        new_wake, new_place, new_lease = after.wake_at(), after.place(), after.held_by()
        changing = table.changing
        if before is None or table.listing(before) != table.listing(after):
            changing += table.listed
        upserts[table, changing].append((*table.key_row(key), *table.columns(after), encode(after)))

    if old_wake != new_wake:
        if old_wake:
            deletes[TIMERS].append(tables.timer_key(old_wake, key))
        if new_wake:
            upserts[TIMERS, ()].append((*tables.timer_key(new_wake, key), table.kind))
    if old_place != new_place:
        if old_place:
            deletes[READY].append(old_place[0] + old_place[1:])
        if new_place:
            upserts[READY, ()].append(new_place[0] + new_place[1:])
    if old_lease != new_lease:
        if old_lease:
            deletes[LEASED].append((old_lease, key))
        if new_lease:
            upserts[LEASED, ()].append((new_lease, key, table.kind))
