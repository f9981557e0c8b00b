"""A PostgreSQL schema as an end of a copy."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from operator import itemgetter

from perdure.core.errors import Conflict, Unavailable
from perdure.store.database import KEYS_PER_BLOCK
from perdure.store.postgres import migration
from perdure.store.postgres.address import Address
from perdure.store.postgres.connection import Connection
from perdure.store.tables import Row
from perdure.store.transfer.ends import PAGE_ROWS, check_source, paged

_SETTINGS = {
    "enable_seqscan": "on",
    "statement_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "lock_timeout": "60s",
}
_LONGEST_STATEMENT_SECONDS = 3600


class _End:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._schema = f'"{connection.address.schema}"'
        self._types = migration.column_types(connection)

    def execute(self, sql: str) -> list[Row]:
        return self._connection.fetch(sql)

    def version(self) -> int:
        return migration.format_version(self._connection)

    def run_migrations(self, start: int, end: int) -> None:
        migration.run_migrations(self._connection, start, end)
        self._types = migration.column_types(self._connection)

    def count(self, table: str) -> int:
        return int(self.execute(f"SELECT count(*) FROM {table}")[0][0])

    def columns(self, table: str) -> list[str]:
        return [column for owner, column in self._types if owner == table]

    def pages(self, table: str) -> Iterator[list[Row]]:
        columns = ", ".join(
            f"{name}::text" if self._types[table, name] == "jsonb" else name
            for name in self.columns(table)
        )
        sql = f"SELECT {columns} FROM {self._schema}.{table} WHERE ctid = ANY($1::text[]::tid[])"
        for page in paged(self._sizes(table), itemgetter(1)):
            yield self._connection.fetch(sql, [[place for place, _ in page]])

    def _sizes(self, table: str) -> Iterator[Row]:
        """Sizes come first, since a fixed number of rows could be gigabytes."""
        large = [name for name in self.columns(table) if self._types[table, name] == "bytea"]
        size = " + ".join(["0", *(f"coalesce(length({name}), 0)" for name in large)])
        self._connection.execute(
            f"DECLARE sizes NO SCROLL CURSOR FOR SELECT ctid::text, {size}"
            f" FROM {self._schema}.{table}"
        )
        while rows := self._connection.fetch(f"FETCH {PAGE_ROWS} FROM sizes"):
            yield from rows
        self._connection.execute("CLOSE sizes")

    def insert(self, table: str, columns: Sequence[str], rows: list[Row]) -> None:
        arrays = (f"${n}::{self._types[table, name]}[]" for n, name in enumerate(columns, 1))
        self._connection.fetch(
            f"INSERT INTO {self._schema}.{table} ({', '.join(columns)})"
            f" SELECT * FROM unnest({', '.join(arrays)})",
            list(zip(*rows, strict=True)),
        )

    def next_key(self) -> int:
        """A sequence is outside the snapshot, so this may be higher than it need be."""
        [(last, is_taken)] = self.execute(f"SELECT last_value, is_called FROM {self._schema}.keys")
        return int(last + KEYS_PER_BLOCK * is_taken)

    def set_next_key(self, key: int) -> None:
        # Unlike setval, this is undone with the transaction.
        self._connection.execute(f"ALTER SEQUENCE {self._schema}.keys RESTART WITH {key:d}")


@contextmanager
def _connected(url: str) -> Iterator[Connection]:
    address = Address(url)
    with closing(Connection(address, _SETTINGS, _LONGEST_STATEMENT_SECONDS)) as connection:
        try:
            yield connection
        except Conflict as conflict:
            raise Unavailable(f"another process is using {address.shown}: {conflict}") from None


@contextmanager
def snapshot(url: str) -> Iterator[_End]:
    with _connected(url) as connection:
        connection.begin("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        _use_schema(connection)
        check_source(migration.format_version(connection), connection.address.shown)
        yield _End(connection)


@contextmanager
def filling(url: str) -> Iterator[_End]:
    with _connected(url) as connection:
        counter = migration.lock_key(connection.address.schema, "batches")
        connection.begin(f"SELECT pg_advisory_xact_lock({counter})")
        _use_schema(connection)
        yield _End(connection)
        connection.end("COMMIT")


def _use_schema(connection: Connection) -> None:
    """An older format can have tables that `Connection.query` does not know."""
    connection.execute(f'SET LOCAL search_path = "{connection.address.schema}"')
