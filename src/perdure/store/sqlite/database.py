"""Transactions and bulk statements on SQLite, for several processes on one file."""

import functools
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

import apsw
import msgspec

from perdure.core.errors import BadDatabase, DiskFull, EngineStopped, ShutOut, Unavailable
from perdure.core.time import Instant
from perdure.store import schema
from perdure.store.database import KEYS_PER_BLOCK, Dialect, Query, Writes
from perdure.store.news import News
from perdure.store.pool import Pool
from perdure.store.schema import Migrates
from perdure.store.sqlite import file, location, locks, statements
from perdure.store.sqlite.locks import Guard
from perdure.store.sqlite.turnstile import Turnstile
from perdure.store.tables import Row, Table

_LOCK_WAIT_SECONDS = 0.75  # with the turnstile's wait, a batch is shut out after a second
_OPENING_WAIT_SECONDS = 20  # another process may be creating the tables
_READER_WAIT_SECONDS = 0.25
_CHECKPOINT_PAGES = 2_000
_MOST_WAL_PAGES = 16_000
_SPARE_PAGES = 256
_PAGES_PER_SHRINK = 500
_ROWS_PER_STATEMENT = 128
_STEPS_BETWEEN_CHECKS = 50_000  # of a read, which is about a millisecond
_SETTLING_SECONDS = 0.3  # another program may be just opening or closing the file


class SqliteDatabase:
    name = "sqlite"
    dialect: Dialect = statements.SqliteDialect()
    is_optimistic = False
    schema: str | None = None
    has_mail = True  # a copy from PostgreSQL can have brought some

    def __init__(self, path: str, migrates: Migrates = "if unused") -> None:
        self._migrates = migrates
        self.in_memory = path == file.MEMORY
        self.path = path if self.in_memory else os.path.realpath(path)
        # Held from begin to commit, and while reading, so that a fork can wait for both to end.
        self._writing = threading.RLock()
        self._readers = Pool(lambda: file.connect(self.path))
        self._guard: Guard | None = None
        self._writer: apsw.Connection | None = None
        self._turnstile: Turnstile | None = None
        self._in_transaction = False
        self._data_version = -1
        self._wal_pages = 0
        self._wal_held_at = 0  # its size when a long reader last kept it from restarting
        self._is_shrinking = self._has_shrunk = False
        self._busy_since = 0.0
        self._lock_wait: float = _LOCK_WAIT_SECONDS
        with _registry_lock:
            _databases.add(self)
        if not self.in_memory:
            location.check(self.path)
            locks.check_not_moved_away(self.path)
            file.create_private(self.path)
        with self._writing:
            self._connection()

    def _connection(self) -> apsw.Connection:
        if self._writer is not None:
            return self._writer
        self._lock_wait = _OPENING_WAIT_SECONDS
        try:
            self._open()
        except BaseException as error:
            self.close()
            if isinstance(error, OSError | apsw.Error):
                raise BadDatabase(f"cannot open {self.path} for writing: {error}") from None
            raise
        finally:
            self._lock_wait = _LOCK_WAIT_SECONDS
        assert self._writer is not None
        return self._writer

    def _open(self) -> None:
        has_others = False
        if not self.in_memory:
            if os.path.isdir(self.path):
                raise BadDatabase(f"cannot open {self.path}: it is a directory")
            guard = self._guard = Guard(self.path)
            # Not for long: the writer may be frozen, and lists must work meanwhile.
            self._take_guard(_LOCK_WAIT_SECONDS)
            if _lasts(guard.has_users_by_another_path):
                raise BadDatabase(
                    f"{self.path} is open by another path, through a hard link or a mount, or it "
                    "was moved while open. Use that path, or stop what has it open."
                )
            has_others = guard.has_users()
        connection = self._writer = file.connect(self.path)
        connection.set_busy_handler(self._wait_for_lock)
        connection.set_wal_hook(self._note_wal_size)  # replaces SQLite's own checkpoints
        self._data_version = -1
        if self._guard is not None:
            self._turnstile = Turnstile(f"{self.path}-lock")
        if file.format_version(connection, self.path) < schema.FORMAT_VERSION:
            self._take_guard(_OPENING_WAIT_SECONDS)  # whoever has it may be migrating
            version = file.format_version(connection, self.path)
            schema.check_may_migrate(version, self._migrates, lambda: has_others, self.path)
        file.migrate(connection, self.path)
        if self._guard is not None:
            self._guard.hold()
            self._guard.stop_writing()

    def _take_guard(self, seconds: float) -> bool:
        began = time.monotonic()
        while self._guard is not None and not self._guard.try_to_write():
            if (waited := time.monotonic() - began) >= seconds:
                return False
            time.sleep(min(0.0001 + waited / 10, 0.01))
        return True

    def close(self) -> None:
        """Later use opens the file again."""
        with self._writing:
            self._readers.close()
            if self._writer is not None:
                # If another is writing, this is not the last to close, so the guard can stay.
                if self._guard is not None and self._take_guard(0):
                    self._guard.let_go()
                if self._guard is not None and self._guard.has_moved():
                    with suppress(apsw.Error):  # SQLite would leave the work in the WAL
                        self._writer.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
                self._writer.close(force=True)
            if self._turnstile is not None:
                self._turnstile.close()
            if self._guard is not None:
                self._guard.close()
            self._writer = self._turnstile = self._guard = None

    @contextmanager
    def _in_turnstile(self) -> Iterator[None]:
        if self._turnstile is not None:
            self._turnstile.enter()
        try:
            yield
        finally:
            if self._turnstile is not None:
                self._turnstile.leave()

    def _wait_for_lock(self, tries: int) -> bool:
        if not tries:
            self._busy_since = time.monotonic()
        waited = time.monotonic() - self._busy_since
        time.sleep(min(0.0001 + waited / 10, 0.01))
        return waited < self._lock_wait

    def _note_wal_size(self, _connection: apsw.Connection, _name: str, pages: int) -> int:
        self._wal_pages = pages
        if pages < self._wal_held_at:
            self._wal_held_at = 0
        return apsw.SQLITE_OK

    def is_shared(self) -> bool:
        return False

    def news(self) -> News | None:
        with self._writing:
            self._check_in_place()
            return self._news_at(self.query("PRAGMA data_version")[0][0])

    def _news_at(self, version: int) -> News | None:
        if version == self._data_version:
            return None
        schema.check_unchanged(self.query("PRAGMA user_version")[0][0], self.path)
        self._data_version = version
        return News(is_unknown=True)

    def now(self) -> Instant:
        return time.time_ns() // 1000

    def begin(self, exclusive: bool = True) -> News | None:
        self._writing.acquire()
        self._in_transaction = True
        self._connection()
        with self._in_turnstile():
            if not self._take_guard(_LOCK_WAIT_SECONDS):
                raise self._shut_out()
            [(version,)] = self.query("BEGIN IMMEDIATE; PRAGMA data_version")
            if self._turnstile is not None:
                self._turnstile.note_locked()
        return self._news_at(version)

    def commit(self) -> None:
        self.query("COMMIT")
        self._end_transaction()
        self._check_in_place()

    def _check_in_place(self) -> None:
        """The next process would not find the WAL, so its work goes into the file, and no more."""
        if self._guard is not None and self._guard.has_moved():
            self.close()
            raise EngineStopped(
                f"{self.path} or its WAL was moved, replaced or deleted while it was open. Restart "
                "on the file that you mean to use."
            )

    def _end_transaction(self) -> None:
        if self._turnstile is not None:
            self._turnstile.note_unlocked()
        if self._guard is not None:
            self._guard.stop_writing()
        self._in_transaction = False
        self._writing.release()

    def _shut_out(self) -> ShutOut:
        holder = "this process" if self._turnstile is None else self._turnstile.writer()
        return ShutOut(f"{holder} holds the write lock on {self.path}")

    def rollback(self) -> None:
        if not self._in_transaction:
            return
        self.has_mail = True
        try:
            if self._writer is not None and self._writer.in_transaction:
                self._writer.execute("ROLLBACK")
        except apsw.Error:
            self.close()
        finally:
            self._end_transaction()

    def shrink(self) -> bool:
        """Some free pages stay, since new rows would soon take them again."""
        [(pages, free, can_shrink)] = self.query(
            "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_auto_vacuum"
        )
        spare = max(_SPARE_PAGES, pages // 10)
        if not can_shrink or free <= (spare if self._is_shrinking else 2 * spare):
            self._has_shrunk, self._is_shrinking = self._has_shrunk or self._is_shrinking, False
            return False
        self._is_shrinking = True
        self.query(f"PRAGMA incremental_vacuum({_PAGES_PER_SHRINK})")
        return True

    def tidy(self) -> None:
        """Checkpoint, between transactions so that no reply waits for it."""
        if self._has_shrunk:  # the file is cut only then
            self._has_shrunk = False
            self._checkpoint(apsw.SQLITE_CHECKPOINT_TRUNCATE)
        if self._wal_pages < _CHECKPOINT_PAGES:
            return
        # Readers and other writers can keep a WAL from restarting. Past the cap, wait for them,
        # but briefly and seldom: work must go on during a backup, which reads for minutes.
        if too_long := self._wal_pages >= self._wal_held_at + _MOST_WAL_PAGES:
            self._wal_held_at = self._wal_pages
        self._checkpoint(
            apsw.SQLITE_CHECKPOINT_RESTART if too_long else apsw.SQLITE_CHECKPOINT_PASSIVE
        )

    def _checkpoint(self, mode: int) -> None:
        self._wal_pages = 0
        # Nothing is lost if this fails: the pages stay in the WAL until the next try.
        with self._writing:
            self._lock_wait = _READER_WAIT_SECONDS
            with suppress(apsw.Error):
                if self._writer is not None:
                    self._writer.wal_checkpoint(mode=mode)
            self._lock_wait = _LOCK_WAIT_SECONDS

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Row]:
        return self._execute(self._writer or self._connection(), sql, values)

    def _execute(self, connection: apsw.Connection, sql: str, values: Sequence[Any]) -> list[Row]:
        try:
            return connection.execute(sql, values).fetchall()
        except apsw.FullError:
            raise DiskFull(f"the disk that holds {self.path} is full") from None
        except apsw.BusyError:
            raise self._shut_out() from None
        except (apsw.IOError, apsw.CantOpenError, apsw.ReadOnlyError) as error:
            raise Unavailable(f"cannot use {self.path}: {error}") from None

    @contextmanager
    def reading(self, check: Callable[[], None]) -> Iterator[Query]:
        if self.in_memory:
            with self._writing:
                yield self.query
            return
        if self._writer is None:  # after a fork
            with self._writing:
                self._connection()
        with self._readers.one() as connection:
            connection.set_progress_handler(lambda: bool(check()), _STEPS_BETWEEN_CHECKS)  # type: ignore[func-returns-value]
            try:
                yield functools.partial(self._execute, connection)
            finally:
                connection.set_progress_handler(None)

    claim = change = query

    def try_turns(self, turns: list[int], most: int) -> set[int]:
        return set(turns[:most])

    def expect(self, _: object, /) -> None:
        """Nobody else writes during a batch."""

    await_turns = leave_tasks = expect

    def decode(self, table: Any, state: bytes) -> Any:
        try:
            return table.decode(state)
        except TypeError:  # SQLite lets a column hold any type
            raise msgspec.DecodeError("the row's state is not a blob") from None

    def reserve_keys(self) -> int:
        [(end,)] = self.query(
            "INSERT INTO counters VALUES ('key', ?1 + 1) "
            "ON CONFLICT (name) DO UPDATE SET next = next + ?1 RETURNING next",
            (KEYS_PER_BLOCK,),
        )
        return int(end) - KEYS_PER_BLOCK

    def select(self, table: Table, columns: str, keys: list[Row]) -> list[Row]:
        return self.in_bulk(
            f"SELECT {columns} FROM {table.name} WHERE {statements.key_in(table)}", keys
        )

    def write(self, writes: Writes) -> None:
        for table, doomed in writes.deletes.items():
            sql = f"DELETE FROM {table.name} WHERE {statements.key_in(table)}"
            self.in_bulk(sql, [key for key, _ in doomed])
        for (table, changing), changed in writes.updates.items():
            self.in_bulk(statements.upsert(table, changing), [row for row, _ in changed])
        for table, rows in writes.inserts.items():
            self.in_bulk(statements.upsert(table, ()), rows)

    def in_bulk(self, template: str, rows: list[Row]) -> list[Row]:
        # Many rows a statement: each statement gives up the GIL, and getting it back is slow when
        # the application is busy. Counts are powers of two, so that few statements need caching.
        found: list[Row] = []
        done = 0
        while left := len(rows) - done:
            count = min(1 << left.bit_length() - 1, _ROWS_PER_STATEMENT)
            sql = statements.with_rows(template, len(rows[0]), count)
            found += self.query(sql, tuple(chain.from_iterable(rows[done : done + count])))
            done += count
        return found


def _lasts(condition: Callable[[], bool]) -> bool:
    until = time.monotonic() + _SETTLING_SECONDS
    while (holds := condition()) and time.monotonic() < until:
        time.sleep(0.01)
    return holds


# SQLite remembers its file locks per process, and a forked child inherits that memory without
# the locks. So no connection is open during a fork; the parent's reopen on their next use.
_databases: "weakref.WeakSet[SqliteDatabase]" = weakref.WeakSet()
_registry_lock = threading.Lock()
_held_for_fork: list[Any] = []


def _close_for_fork() -> None:
    _registry_lock.acquire()
    for database in [database for database in _databases if not database.in_memory]:
        for lock in (database._writing, *database._readers.locks):
            lock.acquire()
            _held_for_fork.append(lock)
        database.close()


def _resume_after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop().release()
    _registry_lock.release()


os.register_at_fork(
    before=_close_for_fork, after_in_parent=_resume_after_fork, after_in_child=_resume_after_fork
)
