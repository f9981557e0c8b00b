"""Perdure's schema in a PostgreSQL database: its identity, format version and migration."""

import time
import zlib

from perdure.core.errors import BadDatabase, Conflict
from perdure.store import schema
from perdure.store.database import KEYS_PER_BLOCK
from perdure.store.postgres.connection import Connection

# The rows of narrow tables come and go all the time.
_VACUUM_OFTEN = (
    "WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,"
    " autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false)"
)
_WATCH_SECONDS = 1
_WORDS = {
    "json": "JSONB",
    "text": 'TEXT COLLATE "C"',  # ordered by bytes, as in SQLite
    "integer": "BIGINT",
    "bytes": "BYTEA",
    "narrow": _VACUUM_OFTEN,
}
_OWN_OBJECTS = f"""
CREATE TABLE format (version INTEGER NOT NULL);
INSERT INTO format VALUES (0);
CREATE SEQUENCE keys INCREMENT {KEYS_PER_BLOCK};
CREATE SEQUENCE pulse;
SELECT nextval('pulse');
CREATE FUNCTION expect(holds BOOLEAN) RETURNS BOOLEAN LANGUAGE plpgsql AS $$
BEGIN
    IF NOT holds THEN
        RAISE 'another batch has changed these records' USING ERRCODE = 'serialization_failure';
    END IF;
    RETURN holds;
END $$;
"""
# The sequence `pulse` stays, as the mark of a Perdure schema. No news outlives a crash, so it needs
# no WAL. A turn's wait is in a function, which keeps its timeout out of PostgreSQL's log.
# A restore from an earlier format runs this over a schema that has had it.
_OWN_OBJECTS_3 = f"""
DROP FUNCTION IF EXISTS take_turn;
DROP TABLE IF EXISTS changes;
CREATE UNLOGGED TABLE changes (
    xid BIGINT NOT NULL DEFAULT txid_current(),
    at TIMESTAMPTZ NOT NULL DEFAULT clock_timestamp(),
    writer BIGINT NOT NULL,
    news BYTEA NOT NULL
) {_VACUUM_OFTEN};
ALTER TABLE changes ALTER news SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);
CREATE INDEX changes_by_xid ON changes (xid);
CREATE INDEX changes_by_time ON changes (at);
CREATE FUNCTION take_turn(key BIGINT, waits BOOLEAN) RETURNS VOID LANGUAGE plpgsql AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(key) AND waits THEN
        PERFORM pg_advisory_xact_lock(key);
    END IF;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
END $$;
"""


def lock_key(schema_name: str, purpose: str) -> int:
    """An advisory lock's key, which others in the database are unlikely to use."""
    return int.from_bytes(b"Prdr") << 32 | zlib.crc32(f"{schema_name}.{purpose}".encode())


def migrate(connection: Connection, migrates: schema.Migrates) -> None:
    """Safe when several processes start at once."""
    name = connection.address.schema
    try:
        if (version := format_version(connection)) == schema.FORMAT_VERSION:
            return
        connection.end("ROLLBACK")
        if migrates == "never":
            schema.check_may_migrate(version, migrates, bool, connection.address.shown)
        # One at a time, so that those who wait here are not taken for older processes.
        turn = lock_key(name, "migration")
        connection.begin(f"SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock({turn})")
        version, shown = format_version(connection), connection.address.shown
        schema.check_may_migrate(version, migrates, lambda: _is_in_use(connection), shown)
        connection.execute(
            "SET LOCAL lock_timeout = 0; SET LOCAL enable_seqscan = on;"
            f" SELECT pg_advisory_xact_lock({lock_key(name, 'batches')})"
        )
        run_migrations(connection, format_version(connection), schema.FORMAT_VERSION)
        connection.end("COMMIT")
    except Conflict as conflict:
        raise BadDatabase(f"cannot set up {connection.address.shown}: {conflict}") from None
    finally:
        connection.end("ROLLBACK")


def _is_in_use(connection: Connection) -> bool:
    """Every engine keeps reading the inbox, so one that is there soon waits for this lock. That
    shows through a pooler too, and whatever its role. One that is frozen shows only by its name."""
    older = "application_name = 'perdure' AND datname = current_database()"
    if connection.fetch(f"SELECT 1 FROM pg_stat_activity WHERE {older}"):
        return True
    inbox = f'"{connection.address.schema}".inbox'
    waiters = f"SELECT FROM pg_locks WHERE relation = '{inbox}'::regclass AND NOT granted"
    here = "database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    try:
        connection.execute(f"SET LOCAL lock_timeout = '{_WATCH_SECONDS}s'; LOCK TABLE {inbox}")
    except Conflict:
        return True
    until = time.monotonic() + _WATCH_SECONDS
    while time.monotonic() < until:
        if connection.fetch(f"SELECT EXISTS ({waiters} AND {here})")[0][0]:
            return True
        time.sleep(0.02)
    return False


def run_migrations(connection: Connection, start: int, end: int) -> None:
    """From one format version to another, within the caller's transaction."""
    name = connection.address.schema
    script = "".join(schema.scripts(_WORDS)[start:end])
    if not format_version(connection):
        [(encoding,)] = connection.fetch("SELECT current_setting('server_encoding')")
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise BadDatabase(
                f"{connection.address.shown} has the encoding {encoding}, which cannot hold every "
                "name. Give Perdure a database that was created with ENCODING 'UTF8'."
            )
        # Asked first, since a role may own its schema without the right to create one.
        if not connection.fetch("SELECT 1 FROM pg_namespace WHERE nspname = $1", [name]):
            connection.execute(f'CREATE SCHEMA "{name}"')
        script = _OWN_OBJECTS + script
    if start < 3 <= end:
        script += _OWN_OBJECTS_3
    connection.execute(
        f'SET LOCAL search_path = "{name}"; {script};'
        # A publication of all tables refuses to update one that has no key.
        f" ALTER TABLE format REPLICA IDENTITY FULL; UPDATE format SET version = {end}"
    )
    connection.execute("SET LOCAL enable_seqscan = off")  # a table may never have been analysed
    schema.rewrite_rows(connection.query, start, end)


def format_version(connection: Connection) -> int:
    name, where = connection.address.schema, connection.address.shown
    rows = connection.fetch(
        "SELECT relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace"
        " WHERE nspname = $1",
        [name],
    )
    if not rows:
        return 0
    if not {("format",), ("pulse",)} <= set(rows):
        raise BadDatabase(
            f"{where} is not a Perdure database: the schema has another program's tables. "
            "Give Perdure a schema of its own, with ?schema=NAME."
        )
    [(version,)] = connection.fetch(f'SELECT version FROM "{name}".format')
    return schema.check_version(version, where)


def column_types(connection: Connection) -> dict[tuple[str, str], str]:
    rows = connection.fetch(
        "SELECT relname, attname, format_type(atttypid, NULL) FROM pg_attribute"
        " JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace"
        " WHERE nspname = $1 AND relkind = 'r' AND attnum > 0",
        [connection.address.schema],
    )
    return {(table, column): kind for table, column, kind in rows}
