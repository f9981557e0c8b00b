"""The SQL that is SQLite's own. A template's `{rows}` stands for any number of rows."""

import functools
import json
from collections.abc import Sequence
from typing import Any

import msgspec

from perdure.store.database import Bind
from perdure.store.tables import Table


class SqliteDialect:
    size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    table_sizes = (
        "SELECT tbl_name, sum(pgsize) FROM dbstat('main', 1) JOIN sqlite_schema USING (name)"
        " GROUP BY tbl_name"
    )

    def each(self, bind: Bind, texts: Sequence[Any]) -> str:
        return f"json_each({bind(msgspec.json.encode(texts).decode())})"

    def is_any_of(self, bind: Bind, column: str, values: Sequence[Any]) -> str:
        return f"{column} IN (SELECT value FROM {self.each(bind, values)})"

    def attribute(self, bind: Bind, name: str, type: str) -> str:
        return f"(attributes ->> {bind('$.' + json.dumps(name))})"

    def attribute_has_any(self, bind: Bind, name: str, texts: Sequence[Any]) -> str:
        items = f"json_each(attributes, {bind('$.' + json.dumps(name))})"
        return f"EXISTS (SELECT 1 FROM {items} WHERE {self.is_any_of(bind, 'value', texts)})"


@functools.cache
def key_in(table: Table) -> str:
    return f"({', '.join(table.key)}) IN (SELECT * FROM (VALUES {{rows}}))"


@functools.cache
def upsert(table: Table, changing: tuple[str, ...]) -> str:
    # OR FAIL spares SQLite a statement journal; any failure rolls the transaction back anyway.
    sql = (
        f"INSERT OR FAIL INTO {table.name} ({', '.join(table.key + table.others)}) VALUES {{rows}}"
    )
    if not changing:
        return sql
    assignments = ", ".join(f"{column} = excluded.{column}" for column in changing)
    return f"{sql} ON CONFLICT ({', '.join(table.key)}) DO UPDATE SET {assignments}"


@functools.cache
def with_rows(template: str, width: int, count: int) -> str:
    return template.format(rows=",".join([f"({','.join('?' * width)})"] * count))
