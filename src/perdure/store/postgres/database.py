"""Batches on PostgreSQL, for any number of processes at once.

A batch takes no lock while it reads. Its writes go in one statement, which fails as a Conflict
unless each record that it changes, or took from its cache, is still as it was read. The engine
then runs the batch again, and in the end exclusively, so that it cannot starve.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from perdure.core.errors import Conflict, Error
from perdure.core.record import Record
from perdure.core.time import Instant
from perdure.store.database import Bind, Dialect, Query, Writes
from perdure.store.pool import Pool
from perdure.store.postgres import migration
from perdure.store.postgres.address import Address
from perdure.store.postgres.change_feed import ChangeFeed
from perdure.store.postgres.connection import Connection
from perdure.store.postgres.statement import Statement
from perdure.store.schema import Migrates
from perdure.store.tables import Row, Table, encode

_WRITER_SETTINGS = {
    "plan_cache_mode": "force_generic_plan",
    "lock_timeout": "250ms",
    # Frees the locks of a process that has stopped in the middle of a batch.
    "idle_in_transaction_session_timeout": "3s",
    "tcp_user_timeout": "10s",  # and those of one that has stopped while a result was on its way
}
# Lists differ too much for one plan, and some read whole tables.
_READER_SETTINGS = {"plan_cache_mode": "force_custom_plan", "enable_seqscan": "on"}
_LOOK_SECONDS = 0.005
_LOOK_SECONDS_ALONE = 0.05
# A process can die between its commit and its change feed.
_SLOW_POLL_SECONDS = 2
_IDLE_AFTER_SECONDS = 0.5
_POOLED_LOOK_SECONDS = 0.7


class _Dialect:
    table_sizes = (
        "SELECT relname::text, pg_total_relation_size(oid) AS bytes FROM pg_class"
        " WHERE relkind = 'r' AND relnamespace = (SELECT relnamespace FROM pg_class"
        " WHERE oid = (SELECT tableoid FROM namespaces LIMIT 1))"
    )
    size = f"SELECT sum(bytes)::bigint FROM ({table_sizes}) AS tables"

    def each(self, bind: Bind, texts: Sequence[str]) -> str:
        return f"unnest({bind(texts)}::text[]) AS value"

    def is_any_of(self, bind: Bind, column: str, values: Sequence[Any]) -> str:
        return f"{column} = ANY({bind(values)})"

    def attribute(self, bind: Bind, name: str, type: str) -> str:
        value = f"(attributes -> {bind(name)}::text)"
        if type in ("Keyword", "KeywordList", "Text"):
            return f"""({value} #>> '{{}}') COLLATE "C\""""
        kind, cast = {"Bool": ("boolean",) * 2, "Double": ("number", "float8")}.get(
            type, ("number", "numeric")
        )
        return f"(CASE WHEN jsonb_typeof{value} = '{kind}' THEN {value}::{cast} END)"

    def attribute_has_any(self, bind: Bind, name: str, texts: Sequence[Any]) -> str:
        return f"coalesce(attributes -> {bind(name)}::text ?| {bind(texts)}::text[], FALSE)"


class PostgresDatabase:
    name = "postgres12"
    dialect: Dialect = _Dialect()
    is_optimistic = True

    def __init__(self, url: str, migrates: Migrates = "if unused") -> None:
        address = Address(url)
        self.schema: str | None = address.schema
        self._schema = address.schema
        self._writer = Connection(address, _WRITER_SETTINGS, seconds=30)
        self._readers = Pool(lambda: Connection(address, _READER_SETTINGS, seconds=120))
        self._watcher = Connection(address, {}, seconds=30)
        self._watch_ends_by = 0.0  # 0 while it does not watch
        self._busy_at = time.monotonic()
        self._batch_lock = migration.lock_key(self._schema, "batches")
        self._unsent: Writes | None = None
        self._expected: list[Record] = []
        self._odd: dict[Any, bytes] = {}  # stored states that differ from their record's encoding
        self._change_feed = ChangeFeed(self._schema)
        self._has_written = self._has_batch_lock = False  # in this batch
        self._forgot_at = self._wrote_at = 0.0
        try:
            migration.migrate(self._writer, migrates)
            self._types = migration.column_types(self._writer)
            self._look()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._announce_writes()
        self._writer.close()
        self._watcher.close()
        self._readers.close()

    def now(self) -> Instant:
        return self._change_feed.now()

    @property
    def has_mail(self) -> bool:
        return self._change_feed.has_mail

    @has_mail.setter
    def has_mail(self, has_mail: bool) -> None:
        self._change_feed.has_mail = has_mail

    def _look(self, goes_on: bool = False) -> None:
        values: list[Any] = []
        self._writer.open()
        try:
            [row] = self._writer.fetch(f"SELECT {self._change_feed.ask(values)}", values)
        finally:
            if not goes_on:
                self._writer.end("COMMIT")
        self._change_feed.take(row)

    def _announce_writes(self) -> None:
        if self._change_feed.is_owed:
            with suppress(Error, Conflict):
                self._look()

    def _may_have_changed(self) -> bool:
        return (
            self._change_feed.has_changed or time.monotonic() - self._forgot_at > _SLOW_POLL_SECONDS
        )

    def changed_elsewhere(self) -> bool:
        if self._is_time_to_look():
            self._look()
            if self._change_feed.has_changed:
                self._busy_at = time.monotonic()
        return self._may_have_changed()

    def _is_time_to_look(self) -> bool:
        """An idle engine has the server watch for it, on a connection of its own."""
        now = time.monotonic()
        if self._change_feed.is_owed or now - self._busy_at < _IDLE_AFTER_SECONDS:
            return True
        if self._writer.is_pooled:  # a watch would keep one of the pooler's sessions for good
            return now - self._change_feed.looked_at > _POOLED_LOOK_SECONDS
        try:
            if not self._watch_ends_by:
                self._watcher.start(self._change_feed.wait(_SLOW_POLL_SECONDS))
                self._watch_ends_by = now + 3 * _SLOW_POLL_SECONDS
            if self._watcher.finished() is None and now < self._watch_ends_by:
                return False
        except (Error, Conflict):
            self._busy_at, self._watch_ends_by = now + _SLOW_POLL_SECONDS, now
        if now >= self._watch_ends_by:
            self._watcher.close()
        self._watch_ends_by = 0
        return True

    def begin(self, exclusive: bool) -> bool:
        # An idle engine's statements share one transaction, at the price of two round trips.
        self._writer.groups_statements = time.monotonic() - self._busy_at > _IDLE_AFTER_SECONDS
        patience = _LOOK_SECONDS if self._change_feed.is_shared() else _LOOK_SECONDS_ALONE
        if time.monotonic() - self._change_feed.looked_at > patience or exclusive:
            self._look(goes_on=self._writer.groups_statements and not exclusive)
        if exclusive:
            self._writer.begin(f"SELECT pg_advisory_xact_lock({self._batch_lock})")
        elif not self._may_have_changed():
            return False
        self._change_feed.has_changed, self._forgot_at = False, time.monotonic()
        self._odd.clear()
        return True

    def _hold_transaction(self) -> None:
        if not self._writer.in_transaction:
            self._writer.begin(f"SELECT {self._share_batch_lock()}")
        elif not self._has_batch_lock:
            self._writer.execute(f"SELECT {self._share_batch_lock()}")
        self._has_batch_lock = True

    def _share_batch_lock(self) -> str:
        return f"pg_advisory_xact_lock_shared({self._batch_lock})"

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        self._send_early()
        return self._writer.query(sql, values)

    def change(self, sql: str, values: Sequence[Any]) -> list[Row]:
        self._hold_transaction()
        return self.query(sql, values)

    def claim(self, sql: str, values: Sequence[Any]) -> list[Row]:
        if self._change_feed.is_shared():  # alone, the two extra round trips would buy nothing
            self._hold_transaction()
            sql += " FOR UPDATE SKIP LOCKED"
        return self.query(sql, values)

    def may_fire_timers(self) -> bool:
        self._hold_transaction()
        key = migration.lock_key(self._schema, "timers")
        return bool(self._writer.fetch(f"SELECT pg_try_advisory_xact_lock({key})")[0][0])

    def select(self, table: Table, columns: str, keys: list[Row]) -> list[Row]:
        self._send_early()
        statement = self._statement()
        return self._writer.fetch(statement.select(table, columns, keys), statement.values)

    def decode(self, table: Any, state: bytes) -> Any:
        record = table.decode(state)
        if encode(record) != state:  # a whole number in a float's field, say
            self._odd[record.key] = state
        return record

    def _statement(self) -> Statement:
        odd = self._odd
        stored = (lambda record: odd.get(record.key) or encode(record)) if odd else encode
        return Statement(self._schema, self._types, stored)

    def reserve_keys(self) -> int:
        return int(self._writer.fetch(f"""SELECT nextval('"{self._schema}".keys')""")[0][0])

    def write(self, writes: Writes) -> None:
        self._send_early()
        self._unsent = writes

    def expect(self, records: list[Record]) -> None:
        self._expected = records

    def _send_early(self) -> None:
        """A query must see the batch's writes, so they wait in a transaction for the commit."""
        if self._unsent is not None:
            self._hold_transaction()
            self._send()

    def _send(self) -> None:
        statement = self._statement()
        writes, self._unsent = self._unsent, None
        if writes is not None:
            statement.add(writes)
            self._has_written = True
        statement.check(self._expected, keep=self._has_written)
        self._expected = []
        if statement.values:
            changes = statement.sql(self._share_batch_lock())
            sql = f"{changes}, {self._change_feed.ask(statement.values)}"
            self._change_feed.take(self._writer.fetch(sql, statement.values)[0])
        if writes is not None and self._odd:
            for rows in (*writes.updates.values(), *writes.deletes.values()):
                for _, record in rows:  # type: ignore[attr-defined]
                    self._odd.pop(record and record.key, None)

    def commit(self) -> None:
        self._send()
        self._writer.end("COMMIT")
        self._change_feed.is_owed |= self._has_written
        if self._has_written:
            now = time.monotonic()
            if now - self._wrote_at < _IDLE_AFTER_SECONDS:  # more than a worker's renewals
                self._busy_at = now
            self._wrote_at = now
        self._has_written = self._has_batch_lock = self._writer.groups_statements = False

    def rollback(self) -> None:
        # Others may have passed over rows that this batch had claimed.
        self._change_feed.is_owed |= self._has_written or self._writer.in_transaction
        self._unsent, self._expected, self._has_written = None, [], False
        self._has_batch_lock = self._writer.groups_statements = False
        self._change_feed.note_others()
        try:
            self._writer.end("ROLLBACK")
        except Error:
            self._writer.close()

    def shrink(self) -> bool:
        return False  # autovacuum makes the space reusable

    def tidy(self) -> None:
        # With nobody known to wait for it, the news rides on the next write, or the next look.
        if self._change_feed.is_shared():
            self._announce_writes()

    @contextmanager
    def reading(self, check: Callable[[], None]) -> Iterator[Query]:
        with self._readers.one() as connection:
            connection.check = check
            try:
                yield connection.query
            finally:
                connection.check = None
                connection.end("ROLLBACK")
