"""Opening a SQLite file as Perdure's: its identity, format version and durability settings."""

import os
from contextlib import suppress

import apsw

from perdure.core.errors import BadDatabase
from perdure.store import schema

APPLICATION_ID = int.from_bytes(b"Prdr")
MEMORY = ":memory:"
SHRINKABLE = "PRAGMA auto_vacuum = INCREMENTAL"  # it holds for a new file, or after a VACUUM


def create_private(path: str) -> None:
    """SQLite gives the WAL the permissions of the file, so it must be private from the start."""
    try:
        # Never open an existing file: closing it would drop this process's SQLite locks on it.
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        pass
    except OSError as error:
        raise BadDatabase(f"cannot create {path}: {error.strerror}") from None


def connect(path: str) -> apsw.Connection:
    try:
        connection = apsw.Connection(path, apsw.SQLITE_OPEN_READWRITE, statementcachesize=256)
        connection.set_busy_timeout(30_000)
        try:
            format_version(connection, path)
        except BaseException:
            connection.close()
            raise
    except apsw.NotADBError:
        raise BadDatabase(f"{path} is not a Perdure database: it is not a SQLite file") from None
    except apsw.Error as error:
        reason = "it is a directory" if os.path.isdir(path) else error
        raise BadDatabase(f"cannot open {path}: {reason}") from None
    connection.execute(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY;"
        "PRAGMA cache_size = -16384; PRAGMA journal_size_limit = 67108864"
    ).fetchall()
    return connection


def format_version(connection: apsw.Connection, path: str) -> int:
    """Zero for an empty database."""
    application, version, objects = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
        " FROM pragma_application_id, pragma_user_version"
    ).get
    if application != APPLICATION_ID and (application or objects or version):
        raise BadDatabase(
            f"{path} is not a Perdure database: it is another program's SQLite file. "
            "Give Perdure a file of its own."
        )
    return schema.check_version(version, path)


def migrate(connection: apsw.Connection, path: str) -> None:
    if format_version(connection, path) == 0:
        connection.execute(SHRINKABLE).fetchall()
    connection.execute("PRAGMA journal_mode = WAL").fetchall()
    if format_version(connection, path) == schema.FORMAT_VERSION:
        return
    connection.execute("BEGIN IMMEDIATE")
    run_migrations(connection, format_version(connection, path), schema.FORMAT_VERSION)
    connection.execute("COMMIT")
    if not connection.execute("PRAGMA auto_vacuum").get:
        with suppress(apsw.Error):  # with no room for the copy, the file is as good as before
            connection.execute(f"{SHRINKABLE}; PRAGMA temp_store = FILE; VACUUM").fetchall()
        connection.execute("PRAGMA temp_store = MEMORY").fetchall()


def run_migrations(connection: apsw.Connection, start: int, end: int) -> None:
    """From one format version to another, within the caller's transaction."""
    connection.execute(
        f"{''.join(schema.MIGRATIONS[start:end])};"
        f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {end}"
    ).fetchall()
    schema.rewrite_rows(lambda sql, values: connection.execute(sql, values).fetchall(), start, end)
