"""A SQLite file as an end of a copy, and files that appear whole or not at all."""

import fcntl
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import apsw

from perdure.core.errors import BadDatabase, InvalidArgument
from perdure.store.sqlite import file as sqlite_file
from perdure.store.sqlite import location
from perdure.store.tables import Row
from perdure.store.transfer.ends import check_source, paged

_DRAFT = ".perdure.partial"
_NEXT_KEY = "SELECT coalesce(max(next), 1) FROM counters WHERE name = 'key'"


class _End:
    def __init__(self, connection: apsw.Connection, path: str) -> None:
        self._connection = connection
        self._execute = connection.execute
        self._path = path

    def execute(self, sql: str) -> list[Row]:
        return self._execute(sql).fetchall()

    def version(self) -> int:
        return sqlite_file.format_version(self._connection, self._path)

    def run_migrations(self, start: int, end: int) -> None:
        sqlite_file.run_migrations(self._connection, start, end)

    def count(self, table: str) -> int:
        return int(self._execute(f"SELECT count(*) FROM {table}").get)

    def columns(self, table: str) -> list[str]:
        rows = self._execute("SELECT name FROM pragma_table_info(?1) ORDER BY cid", [table])
        return [name for (name,) in rows]

    def pages(self, table: str) -> Iterator[list[Row]]:
        return paged(self._execute(f"SELECT * FROM {table}"), _size)

    def next_key(self) -> int:
        return int(self._execute(_NEXT_KEY).get)

    def insert(self, table: str, columns: Sequence[str], rows: list[Row]) -> None:
        marks = ", ".join("?" * len(columns))
        sql = f"INSERT OR FAIL INTO {table} ({', '.join(columns)}) VALUES ({marks})"
        self._connection.executemany(sql, rows)

    def set_next_key(self, key: int) -> None:
        self._execute("INSERT OR REPLACE INTO counters VALUES ('key', ?1)", (key,))


def _size(row: Row) -> int:
    return sum(len(value) for value in row if isinstance(value, bytes | str))


@contextmanager
def _reading(path: str) -> Iterator[apsw.Connection]:
    if not os.path.exists(path):
        raise BadDatabase(f"there is no Perdure database at {path}")
    location.check_name(path := os.path.realpath(path))
    with closing(sqlite_file.connect(path)) as connection:
        check_source(sqlite_file.format_version(connection, path), path)
        yield connection


@contextmanager
def snapshot(path: str) -> Iterator[_End]:
    with _reading(path) as connection:
        try:
            connection.execute("BEGIN; SELECT count(*) FROM namespaces").fetchall()
            yield _End(connection, path)
        except (apsw.CorruptError, apsw.IOError) as error:
            raise BadDatabase(f"cannot read {path}: {error}") from None


def vacuum_into(path: str, draft: str) -> None:
    """One snapshot, which writers do not wait for, and without the pages that are free."""
    with _reading(path) as connection:
        try:
            connection.execute("VACUUM INTO ?1", [draft])
        except apsw.Error as error:
            raise BadDatabase(f"cannot back up {path}: {error}") from None


@contextmanager
def filling(path: str) -> Iterator[_End]:
    with closing(sqlite_file.connect(path)) as connection:
        try:
            connection.execute(
                f"{sqlite_file.SHRINKABLE}; PRAGMA journal_mode = WAL; BEGIN IMMEDIATE"
            ).fetchall()
            yield _End(connection, path)
            # Closing would checkpoint too, but would not say if the disk had no room for it.
            connection.execute("COMMIT; PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        except (apsw.FullError, apsw.BusyError, apsw.ReadOnlyError, apsw.IOError) as error:
            raise BadDatabase(f"cannot copy to {path}: {error}") from None


@contextmanager
def filling_new(path: str) -> Iterator[_End]:
    with staged(path, replace=False) as draft, filling(draft) as target:
        yield target


@contextmanager
def staged(path: str, replace: bool) -> Iterator[str]:
    """An empty private file, which takes the name once it is complete and on disk."""
    _check_is_free(path, replace)
    folder, name = os.path.split(os.path.abspath(path))
    _remove_abandoned(folder)
    try:
        descriptor, draft = tempfile.mkstemp(prefix=f".{name}.", suffix=_DRAFT, dir=folder)
    except OSError as error:
        raise InvalidArgument(f"cannot create {path}: {error.strerror}") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH)  # tells others that it has not been abandoned
        yield draft
        _publish(draft, path, replace)
    finally:
        _remove(draft)
        os.close(descriptor)


def _remove(draft: str) -> None:
    for suffix in ("-wal", "-shm", "-lock", "-journal", ""):
        with suppress(FileNotFoundError):
            os.unlink(draft + suffix)


def _remove_abandoned(folder: str) -> None:
    """The drafts of backups that were killed, whatever their names were to be."""
    for draft in Path(folder).glob(f".*{_DRAFT}"):
        with suppress(OSError), draft.open("rb") as file:  # it is in use, or another user's
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            about = draft.stat()  # an empty one that is new may be about to be locked
            if about.st_size or time.time() - about.st_mtime > 60:
                _remove(str(draft))


def _check_is_free(path: str, replace: bool) -> None:
    if os.path.isdir(path):
        raise InvalidArgument(f"{path} is a directory; name a file in it")
    if os.path.lexists(path) and not replace:
        raise InvalidArgument(f"{path} exists; give another name, or replace it with --force")
    if os.path.exists(f"{path}-wal"):  # SQLite would apply it to the new file
        raise InvalidArgument(
            f"{path}-wal exists, so a database of that name is open or was not closed; "
            "give another name"
        )


def _publish(draft: str, path: str, replace: bool) -> None:
    try:
        _sync(draft)
        _check_is_free(path, replace)
        if replace:
            os.replace(draft, path)
        else:
            try:
                os.link(draft, path)  # unlike a rename, it fails if the name has just been taken
            except FileExistsError:
                raise
            except OSError:  # the file system has no links
                os.rename(draft, path)
        _sync(os.path.dirname(draft))
    except OSError as error:
        raise BadDatabase(f"cannot write {path}: {error.strerror}") from None


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if hasattr(fcntl, "F_FULLFSYNC"):  # on macOS, fsync leaves it in the drive's cache
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)
