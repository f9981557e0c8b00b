"""All of a batch's writes and checks as one statement, with an array for each column.

It first locks the records that are still as the batch read them, and writes only if that is all of
them. So a conflict is an answer, not an error: nothing is undone, and PostgreSQL logs nothing.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from perdure.core.record import Record
from perdure.store import schema as formats
from perdure.store.database import Writes
from perdure.store.tables import TABLE_OF, RecordTable, Row, Table

_IF_HELD, _IF_DONE = "(SELECT ok FROM held)", "(SELECT ok FROM done)"


class Statement:
    def __init__(
        self, schema: str, types: Mapping[tuple[str, str], str], stored: Callable[[Record], bytes]
    ) -> None:
        """`stored` gives a record's bytes as they were read."""
        self.values: list[Any] = []
        self._schema = f'"{schema}"'
        self._types = types
        self._stored = stored
        # The three stages, in order. Each of the first two must come to so many rows.
        self._checks: list[str] = []
        self._changes: list[str] = []
        self._rest: list[str] = []
        self._checked = formats.FORMAT_VERSION
        self._changed = 0

    def rows(self, table: Table, names: Sequence[str], columns: Iterable[Sequence[Any]]) -> str:
        """A table `v` of the given columns."""
        arrays = []
        for name, column in zip(names, columns, strict=True):
            self.values.append(column)
            arrays.append(f"${len(self.values)}::{self._types[table.name, name]}[]")
        return f"unnest({', '.join(arrays)}) AS v({', '.join(names)})"

    def select(self, table: Table, columns: str, keys: list[Row]) -> str:
        source = self.rows(table, table.key, zip(*keys, strict=True))
        return f"SELECT {columns} FROM {source} JOIN {self._name(table)} t ON {_same_key(table)}"

    def add(self, writes: Writes, may_undo: bool) -> None:
        """With `may_undo`, a new record whose name is taken is a conflict too, not an error."""
        read: list[Record] = []
        # Sorted, so that a set of tables always gives the same text, and is prepared once.
        for table in sorted(writes.deletes, key=_by_name):
            keys, records = zip(*writes.deletes[table], strict=True)
            source = self.rows(table, table.key, zip(*keys, strict=True))
            delete = f"DELETE FROM {self._name(table)} t USING {source}"
            is_index = records[0] is None  # whose rows change only with their record
            read += () if is_index else records
            self._change(delete, table, len(keys) * (not is_index))
        for table, changing in sorted(writes.updates, key=lambda key: (key[0].name, key[1])):
            rows, records = zip(*writes.updates[table, changing], strict=True)
            by_name = dict(zip(table.key + table.others, zip(*rows, strict=True), strict=True))
            names = table.key + changing
            source = self.rows(table, names, map(by_name.__getitem__, names))
            changes = ", ".join(f"{name} = v.{name}" for name in changing)
            read += records
            self._change(
                f"UPDATE {self._name(table)} t SET {changes} FROM {source}", table, len(rows)
            )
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
        self._lock(read, "FOR UPDATE OF t")

    def _change(self, sql: str, table: Table, counted: int) -> None:
        where = f"WHERE {_same_key(table)} AND {_IF_HELD}"
        self._changes.append(f"{sql} {where} RETURNING {1 if counted else 'NULL'}")
        self._changed += counted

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
            source = self.rows(table, (*table.key, "state"), (*keys, list(map(self._stored, some))))
            # Not written as an equality, which would tempt the planner to join on it.
            self._checks.append(
                f"SELECT 1 FROM {self._name(table)} t, {source}"
                f" WHERE {_same_key(table)} AND byteaeq(t.state, v.state)"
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
        return f"WITH {', '.join(parts)} SELECT {_IF_DONE}"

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
