"""Opening a SQLite file as Perdure's: its identity, format version and durability settings."""

import os
from importlib import resources

import apsw

from perdure.core.errors import BadDatabase

APPLICATION_ID = int.from_bytes(b"Prdr")
# The script at index n takes a database from format version n to n + 1.
MIGRATIONS = [resources.files(__package__).joinpath("schema.sql").read_text("utf-8")]
FORMAT_VERSION = len(MIGRATIONS)
MEMORY = ":memory:"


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
        format_version(connection, path)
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
    if version > FORMAT_VERSION:
        raise BadDatabase(
            f"{path} is from a newer Perdure: it has format version {version}, and this release "
            f"reads up to {FORMAT_VERSION}. Upgrade Perdure."
        )
    return int(version)


def migrate(connection: apsw.Connection, path: str) -> None:
    connection.execute("PRAGMA journal_mode = WAL").fetchall()
    if format_version(connection, path) == FORMAT_VERSION:
        return
    connection.execute("BEGIN IMMEDIATE")
    for script in MIGRATIONS[format_version(connection, path) :]:
        connection.execute(script)
    connection.execute(
        f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT"
    )
