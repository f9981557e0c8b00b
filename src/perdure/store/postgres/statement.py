"""All of a batch's writes and checks as one statement, with an array for each column.

Where conflicts are likely, it first locks the records that are still as the batch read them, and
writes only if that is all of them. A conflict is then an answer, and PostgreSQL logs nothing. Those
locks add a quarter to the database's work. So an engine that is alone writes at once, and for it a
conflict is an error that undoes the statement.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from perdure.core.record import Record
from perdure.store import schema as formats
from perdure.store.database import Writes
from perdure.store.tables import TABLE_OF, RecordTable, Row, Table

_IF_HELD, _IF_DONE = "(SELECT ok FROM held)", "(SELECT ok FROM done)"
# Not written as an equality, which would tempt the planner to join on it.
_UNCHANGED = "byteaeq(t.state, v.old)"


class Statement:
    def __init__(
        self,
        schema: str,
        types: Mapping[tuple[str, str], str],
        stored: Callable[[Record], bytes],
        locks_first: bool,
    ) -> None:
        """`stored` gives a record's bytes as they were read."""
        self.values: list[Any] = []
        self._schema = f'"{schema}"'
        self._types = types
        self._stored = stored
        self._locks_first = locks_first
        self._to_lock: list[Record] = []
        # The three stages, in order. Each of the first two must come to so many rows.
        self._checks: list[str] = []
        self._changes: list[str] = []
        self._rest: list[str] = []
        self._checked = formats.FORMAT_VERSION
        self._changed = 0

    def rows(self, table: Table, names: Sequence[str], columns: Iterable[Sequence[Any]]) -> str:
        """A table `v` of the given columns. One named `old` holds states."""
        arrays = []
        for name, column in zip(names, columns, strict=True):
            self.values.append(column)
            kind = self._types[table.name, "state" if name == "old" else name]
            arrays.append(f"${len(self.values)}::{kind}[]")
        return f"unnest({', '.join(arrays)}) AS v({', '.join(names)})"

    def select(self, table: Table, columns: str, keys: list[Row]) -> str:
        source = self.rows(table, table.key, zip(*keys, strict=True))
        return f"SELECT {columns} FROM {source} JOIN {self._name(table)} t ON {_same_key(table)}"

    def add(self, writes: Writes, may_undo: bool) -> None:
        """With `may_undo`, a new record whose name is taken is a conflict too, not an error."""
        # Sorted, so that a set of tables always gives the same text, and is prepared once.
        for table in sorted(writes.deletes, key=_by_name):
            keys, records = zip(*writes.deletes[table], strict=True)
            delete = f"DELETE FROM {self._name(table)} t USING"
            self._change(delete, table, table.key, [*zip(*keys, strict=True)], records)
        for table, changing in sorted(writes.updates, key=lambda key: (key[0].name, key[1])):
            rows, records = zip(*writes.updates[table, changing], strict=True)
            by_name = dict(zip(table.key + table.others, zip(*rows, strict=True), strict=True))
            names = table.key + changing
            changes = ", ".join(f"{name} = v.{name}" for name in changing)
            update = f"UPDATE {self._name(table)} t SET {changes} FROM"
            self._change(update, table, names, [by_name[name] for name in names], records)
        for table in sorted(writes.inserts, key=_by_name):
            names, new = table.key + table.others, writes.inserts[table]
            source = self.rows(table, names, zip(*new, strict=True))
            insert = f"INSERT INTO {self._name(table)} ({', '.join(names)}) SELECT * FROM {source}"
            if may_undo and isinstance(table, RecordTable):
                self._changes.append(
                    f"{insert} WHERE {_IF_HELD} ON CONFLICT DO NOTHING RETURNING 1"
                )
                self._changed += len(new)
            else:
                self.then(insert)
        self._lock(self._to_lock, "FOR UPDATE OF t")

    def _change(
        self,
        sql: str,
        table: Table,
        names: tuple[str, ...],
        columns: list[Any],
        read: Sequence[Any],
    ) -> None:
        where, counted = f"{_same_key(table)} AND {_IF_HELD}", "NULL"
        if read[0] is not None:  # an index's rows change only with their record
            self._changed, counted = self._changed + len(read), "1"
            if self._locks_first:
                self._to_lock += read
            else:
                names, where = (*names, "old"), f"{where} AND {_UNCHANGED}"
                columns.append(list(map(self._stored, read)))
        source = self.rows(table, names, columns)
        self._changes.append(f"{sql} {source} WHERE {where} RETURNING {counted}")

    def then(self, insert: str) -> None:
        self._rest.append(f"{insert} WHERE {_IF_DONE}")

    def check(self, records: list[Record], keep: bool) -> None:
        """With `keep`, they stay so until the commit, and no write rests on a stale read."""
        # A row that another batch is changing is passed over, and so fails the count.
        self._lock(records, "FOR SHARE OF t SKIP LOCKED" if keep else "")

    def _lock(self, records: list[Record], how: str) -> None:
        """Always in one order, so that two statements cannot wait for each other."""
        by_table: dict[str, list[Record]] = {}
        for record in records:
            by_table.setdefault(TABLE_OF[type(record)].name, []).append(record)
        for _, some in sorted(by_table.items()):
            table = TABLE_OF[type(some[0])]
            keys = zip(*[table.key_row(record.key) for record in some], strict=True)
            source = self.rows(table, (*table.key, "old"), (*keys, list(map(self._stored, some))))
            self._checks.append(
                f"SELECT 1 FROM {self._name(table)} t, {source}"
                f" WHERE {_same_key(table)} AND {_UNCHANGED}"
                f" ORDER BY {', '.join(f'v.{column}' for column in table.key)} {how}"
            )
        self._checked += len(records)

    def sql(self, first: str) -> str:
        """Its first column says whether it held. `first` is evaluated before any row is touched."""
        self.values += self._checked, self._changed
        version, last = f"(SELECT version FROM {self._schema}.format)", len(self.values)
        parts = [
            *_named("c", self._checks),
            f"held AS MATERIALIZED (SELECT {first}, {version}{_sum('c', self._checks)}"
            f" = ${last - 1} AS ok)",
            *_named("w", self._changes),
            f"done AS MATERIALIZED (SELECT {_IF_HELD} AND 0{_sum('w', self._changes)}"
            f" = ${last} AS ok)",
            *_named("r", self._rest),
        ]
        verdict = _IF_DONE if self._locks_first else f"{self._schema}.expect({_IF_DONE})"
        return f"WITH {', '.join(parts)} SELECT {verdict}"

    def _name(self, table: Table) -> str:
        return f"{self._schema}.{table.name}"


def _named(prefix: str, parts: list[str]) -> list[str]:
    column = "" if prefix == "r" else "(one)"
    return [f"{prefix}{number}{column} AS ({part})" for number, part in enumerate(parts)]


def _sum(prefix: str, parts: list[str]) -> str:
    return "".join(f" + (SELECT count(one) FROM {prefix}{number})" for number in range(len(parts)))


def _by_name(table: Table) -> str:
    return table.name


def _same_key(table: Table) -> str:
    return " AND ".join(f"t.{column} = v.{column}" for column in table.key)
