"""Batches on PostgreSQL, for any number of processes at once.

A batch takes no lock while it reads. Its writes go in one statement, which does nothing unless each
record that it changes, or took from its cache, is still as it was read. After such a Conflict the
engine runs the batch again, and in the end exclusively, so that it cannot starve.
"""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from perdure.core.errors import Conflict, Error
from perdure.core.record import QueueKey, Record
from perdure.core.time import Instant
from perdure.store.database import Bind, Dialect, Query, Writes
from perdure.store.news import News
from perdure.store.pool import Pool
from perdure.store.postgres import migration
from perdure.store.postgres.address import Address
from perdure.store.postgres.change_feed import ChangeFeed
from perdure.store.postgres.connection import Connection
from perdure.store.postgres.statement import Statement
from perdure.store.schema import Migrates
from perdure.store.tables import READY, Row, Table, encode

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
_SLOW_POLL_SECONDS = 2
_WARY_SECONDS = 60
_MOST_ODD = 50_000
# Every engine that needs one of these makes it, under the same name.
_NAMED_TABLES = ("documents", "namespaces", "queues")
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
        self._left_in: set[QueueKey] = set()
        self._has_written = self._has_batch_lock = False  # in this batch
        self._doubted_at = self._wrote_at = self._wary_until = 0.0
        try:
            migration.migrate(self._writer, migrates)
            self._types = migration.column_types(self._writer)
            self._look()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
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

    def is_shared(self) -> bool:
        return self._change_feed.is_shared()

    def _take_news(self) -> News | None:
        feed, now = self._change_feed, time.monotonic()
        if now - self._doubted_at > _SLOW_POLL_SECONDS:
            feed.news.is_doubtful, self._doubted_at = True, now
        if not feed.news:
            return None
        news, feed.news = feed.news, News()
        if news.is_unknown or len(self._odd) > _MOST_ODD:
            news.is_unknown, self._odd = True, {}
        return news

    def news(self) -> News | None:
        if self._is_time_to_look():
            self._look()
            if self._change_feed.news.keys:
                self._busy_at = time.monotonic()
        return self._take_news()

    def _is_time_to_look(self) -> bool:
        """An idle engine has the server watch for it, on a connection of its own."""
        now = time.monotonic()
        if now - self._busy_at < _IDLE_AFTER_SECONDS:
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

    def begin(self, exclusive: bool) -> News | None:
        # An idle engine's statements share one transaction, at the price of two round trips.
        self._writer.groups_statements = time.monotonic() - self._busy_at > _IDLE_AFTER_SECONDS
        patience = _LOOK_SECONDS if self.is_shared() else _LOOK_SECONDS_ALONE
        if exclusive:
            self._writer.begin(f"SELECT pg_advisory_xact_lock({self._batch_lock})")
            self._change_feed.news.is_unknown = True
        if time.monotonic() - self._change_feed.looked_at > patience or exclusive:
            self._look(goes_on=self._writer.groups_statements or exclusive)
        return self._take_news()

    def _hold_transaction(self, then: str = "") -> None:
        if not self._has_batch_lock:
            then = f"SELECT {self._share_batch_lock()}; {then}"
        if not self._writer.in_transaction:
            self._writer.begin(then)
        elif then:
            self._writer.execute(then)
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
        if self.is_shared():  # alone, the two extra round trips would buy nothing
            self._hold_transaction()
            sql += " FOR UPDATE SKIP LOCKED"
        return self.query(sql, values)

    def try_turns(self, turns: list[int], most: int) -> set[int]:
        self._hold_transaction()
        key = migration.lock_key(self._schema, "turns")
        free = f"SELECT n FROM unnest($1::int[]) n WHERE pg_try_advisory_xact_lock({key} + n)"
        return {turn for (turn,) in self._writer.fetch(f"{free} LIMIT $2", (turns, most))}

    def await_turns(self, keys: Collection[Any]) -> None:
        locks = sorted(migration.lock_key(self._schema, repr(key)) for key in keys)
        # One that holds something already must not wait, or two could wait for each other.
        waits = not self._has_batch_lock
        turns = f'SELECT "{self._schema}".take_turn(n, {waits}) FROM unnest(ARRAY{locks}) n'
        self._hold_transaction(turns)

    def select(self, table: Table, columns: str, keys: list[Row]) -> list[Row]:
        self._send_early()
        statement = self._statement()
        return self._writer.fetch(statement.select(table, columns, keys), statement.values)

    def decode(self, table: Any, state: bytes) -> Any:
        record = table.decode(state)
        if encode(record) != state:  # a whole number in a float's field, say
            self._odd[record.key] = state
        elif self._odd:
            self._odd.pop(record.key, None)
        return record

    def _statement(self) -> Statement:
        odd = self._odd
        stored = (lambda record: odd.get(record.key) or encode(record)) if odd else encode
        return Statement(self._schema, self._types, stored, self.is_shared())

    def reserve_keys(self) -> int:
        return int(self._writer.fetch(f"""SELECT nextval('"{self._schema}".keys')""")[0][0])

    def write(self, writes: Writes) -> None:
        self._send_early()
        self._unsent = writes

    def expect(self, records: list[Record]) -> None:
        self._expected = records

    def leave_tasks(self, queues: set[QueueKey]) -> None:
        self._left_in |= queues

    def _send_early(self) -> None:
        """A query must see the batch's writes, so they wait in a transaction for the commit."""
        if self._unsent is not None:
            self._hold_transaction()
            self._send()

    def _send(self) -> None:
        statement, news = self._statement(), News(queues=self._left_in)
        writes, self._unsent, self._left_in = self._unsent, None, set()
        if writes is not None:
            if self._may_collide(writes):
                self._hold_transaction()
            statement.add(writes, may_undo=self._has_batch_lock and self.is_shared())
            news.keys = writes.keys
            for row in writes.inserts.get(READY, ()):
                (news.kept_in if row[-1] else news.queues).add(row[:3])
            news.next_timer = writes.next_timer()
            self._has_written = True
        statement.check(self._expected, keep=self._has_written)
        self._expected = []
        if news:
            statement.then(self._change_feed.tell(news, statement.values))
        if statement.values:
            self._run(statement)
        if writes is not None and self._odd:
            for key in writes.keys:
                self._odd.pop(key, None)

    def _may_collide(self, writes: Writes) -> bool:
        """A taken name is an error, except in a transaction, which costs two round trips."""
        return self.is_shared() and (
            time.monotonic() < self._wary_until
            or any(table.name in _NAMED_TABLES for table in writes.inserts)
        )

    def _run(self, statement: Statement) -> None:
        changes = statement.sql(self._share_batch_lock())
        sql = f"{changes}, {self._change_feed.ask(statement.values)}"
        try:
            [row] = self._writer.fetch(sql, statement.values)
        except Conflict:
            self._wary_until = time.monotonic() + _WARY_SECONDS
            raise
        self._change_feed.take(row)
        if not row[0]:
            raise Conflict("another batch has changed these records", is_wait=False)

    def commit(self) -> None:
        self._send()
        self._writer.end("COMMIT")
        if self._has_written:
            now = time.monotonic()
            if now - self._wrote_at < _IDLE_AFTER_SECONDS:  # more than a worker's renewals
                self._busy_at = now
            self._wrote_at = now
        self._has_written = self._has_batch_lock = self._writer.groups_statements = False

    def rollback(self) -> None:
        self._unsent, self._expected, self._has_written = None, [], False
        self._has_batch_lock = self._writer.groups_statements = False
        self._change_feed.note_others()
        self._change_feed.looked_at = 0  # the next batch needs to know who was first
        try:
            self._writer.end("ROLLBACK")
        except Error:
            self._writer.close()

    def shrink(self) -> bool:
        return False  # autovacuum makes the space reusable

    def tidy(self) -> None:
        has_just_written = time.monotonic() - self._wrote_at < _IDLE_AFTER_SECONDS
        if has_just_written and (pruning := self._change_feed.pruning()):
            with suppress(Error, Conflict):
                self._writer.fetch(*pruning)
                self._writer.end("COMMIT")

    @contextmanager
    def reading(self, check: Callable[[], None]) -> Iterator[Query]:
        with self._readers.one() as connection:
            connection.check = check
            try:
                yield connection.query
            finally:
                connection.check = None
                connection.end("ROLLBACK")
