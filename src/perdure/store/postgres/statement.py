"""All of a batch's writes and checks as one statement, with an array for each column."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from perdure.core.record import Record
from perdure.store import schema as formats
from perdure.store.database import Writes
from perdure.store.tables import TABLE_OF, Row, Table


class Statement:
    def __init__(
        self, schema: str, types: Mapping[tuple[str, str], str], stored: Callable[[Record], bytes]
    ) -> None:
        """`stored` gives a record's bytes as they were read."""
        self.values: list[Any] = []
        self._schema = f'"{schema}"'
        self._types = types
        self._stored = stored
        self._parts: list[str] = []
        self._counted: list[int] = []  # the parts that must find all their rows unchanged
        self._expected = 0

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

    def add(self, writes: Writes) -> None:
        # Sorted, so that a set of tables always gives the same text, and is prepared once.
        for table in sorted(writes.deletes, key=_by_name):
            keys, records = zip(*writes.deletes[table], strict=True)
            source, where = self._matching(table, table.key, zip(*keys, strict=True), records)
            self._parts.append(f"DELETE FROM {self._name(table)} t USING {source} {where}")
        for table, changing in sorted(writes.updates, key=lambda key: (key[0].name, key[1])):
            rows, records = zip(*writes.updates[table, changing], strict=True)
            by_name = dict(zip(table.key + table.others, zip(*rows, strict=True), strict=True))
            names = table.key + changing
            source, where = self._matching(table, names, map(by_name.__getitem__, names), records)
            changes = ", ".join(f"{name} = v.{name}" for name in changing)
            self._parts.append(f"UPDATE {self._name(table)} t SET {changes} FROM {source} {where}")
        for table in sorted(writes.inserts, key=_by_name):
            names = table.key + table.others
            source = self.rows(table, names, zip(*writes.inserts[table], strict=True))
            target = f"{self._name(table)} ({', '.join(names)})"
            self._parts.append(f"INSERT INTO {target} SELECT * FROM {source}")

    def check(self, records: list[Record], keep: bool) -> None:
        """With `keep`, they stay so until the commit, and no write rests on a stale read."""
        by_table: dict[Any, list[Record]] = {}
        for record in records:
            by_table.setdefault(TABLE_OF[type(record)], []).append(record)
        for table in sorted(by_table, key=_by_name):
            keys = zip(*(table.key_row(record.key) for record in by_table[table]), strict=True)
            source, where = self._matching(table, table.key, keys, by_table[table], returning="")
            # A row that another batch is changing is passed over, and so fails the count.
            lock = "FOR SHARE OF t SKIP LOCKED" if keep else ""
            self._parts.append(f"SELECT FROM {self._name(table)} t, {source} {where} {lock}")

    def _matching(
        self,
        table: Table,
        names: tuple[str, ...],
        columns: Iterable[Sequence[Any]],
        records: Sequence[Any],
        returning: str = " RETURNING 1",
    ) -> tuple[str, str]:
        if records[0] is None:  # an index's rows, which change only with their record
            return self.rows(table, names, columns), f"WHERE {_same_key(table)}"
        self._counted.append(len(self._parts))
        self._expected += len(records)
        source = self.rows(table, (*names, "old"), (*columns, list(map(self._stored, records))))
        # Not written as an equality, which would tempt the planner to join on it.
        return source, f"WHERE {_same_key(table)} AND byteaeq(t.state, v.old){returning}"

    def sql(self, first: str) -> str:
        """`first` is an expression to evaluate before any row is touched."""
        parts = ", ".join(f"p{n} AS ({part})" for n, part in enumerate(self._parts))
        found = " + ".join(f"(SELECT count(*) FROM p{n})" for n in self._counted) or "0"
        found += f" + (SELECT version FROM {self._schema}.format)"
        self.values.append(self._expected + formats.FORMAT_VERSION)
        return f"WITH {parts} SELECT {first}, {self._schema}.expect({found} = ${len(self.values)})"

    def _name(self, table: Table) -> str:
        return f"{self._schema}.{table.name}"


def _by_name(table: Table) -> str:
    return table.name


def _same_key(table: Table) -> str:
    return " AND ".join(f"t.{column} = v.{column}" for column in table.key)
