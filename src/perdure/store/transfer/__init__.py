"""Whole databases: backups, and copies from either kind to either kind."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager

from perdure import store
from perdure.core.errors import InvalidArgument
from perdure.core.namespace import DEFAULT_NAMESPACE
from perdure.store import schema
from perdure.store.transfer import sqlite
from perdure.store.transfer.ends import Source, Target

# Told how many rows are done, of how many.
Progress = Callable[[int, int], None]

_KEY_COUNTER = "counters"  # PostgreSQL has a sequence for its one row


def copy(source_url: str, target_url: str, progress: Progress) -> dict[str, int]:
    """Everything as it was at one moment, in one commit. Gives each table's number of rows."""
    with _source(source_url) as source, _target(target_url) as target:
        if target.version():
            _check_is_new(target, source.version(), store.shown(target_url))
        return _copy(source, target, progress)


def back_up(source_url: str, path: str, replace: bool, progress: Progress) -> None:
    """The file appears whole or not at all."""
    if "://" in path:
        raise InvalidArgument("a backup is a file; to fill another database, use perdure copy")
    if os.path.exists(path) and os.path.exists(source_url) and os.path.samefile(path, source_url):
        raise InvalidArgument(f"{path} is the database itself; give the backup another name")
    with sqlite.staged(path, replace) as draft:
        if _is_postgres(source_url):
            with _source(source_url) as source, sqlite.filling(draft) as target:
                _copy(source, target, progress)
        else:
            sqlite.vacuum_into(source_url, draft)


def format_version(url: str) -> int:
    with _source(url) as source:
        return source.version()


def count_rows(url: str) -> int:
    with _source(url) as source:
        return sum(map(source.count, _tables(source.version())))


def _copy(source: Source, target: Target, progress: Progress) -> dict[str, int]:
    """A new target gets the source's format, so that a backup is a way back from an upgrade."""
    version, target_version = source.version(), target.version()
    if version != target_version:
        for table in schema.table_names(target_version):
            target.execute(f"DROP TABLE {table}")
        target.run_migrations(0, version)
    counts = {table: source.count(table) for table in _tables(version)}
    done, total = 0, sum(counts.values())
    target.execute("DELETE FROM namespaces")
    for table in counts:
        columns = source.columns(table)
        for rows in source.pages(table):
            target.insert(table, columns, rows)
            progress(done := done + len(rows), total)
    target.set_next_key(source.next_key())
    if version < target_version:  # a process of that format may be waiting there
        target.run_migrations(version, target_version)
    return counts


def _tables(version: int) -> list[str]:
    return [table for table in schema.table_names(version) if table != _KEY_COUNTER]


def _check_is_new(target: Target, source_version: int, shown: str) -> None:
    """It may have been opened before, which gives it the default namespace."""
    if target.version() < source_version:
        raise InvalidArgument(f"{shown} is from an older Perdure. Copy to a new file or schema.")
    others = {"namespaces": f" WHERE name <> '{DEFAULT_NAMESPACE}'"}
    used = [
        table
        for table in _tables(target.version())
        if target.execute(f"SELECT 1 FROM {table}{others.get(table, '')} LIMIT 1")
    ]
    # An engine that is still running there could hold keys that the copied rows have.
    if used or target.next_key() > 1:
        sign = f"it has {', '.join(used)}" if used else "work has run in it"
        raise InvalidArgument(
            f"{shown} is in use ({sign}), and a copy neither merges nor overwrites. "
            "Copy to a new file or schema."
        )


def _is_postgres(url: str) -> bool:
    return url.startswith(store.POSTGRES_SCHEMES)


def _source(url: str) -> AbstractContextManager[Source]:
    if not _is_postgres(url):
        return sqlite.snapshot(url)
    from perdure.store.transfer import postgres

    return postgres.snapshot(url)


def _target(url: str) -> AbstractContextManager[Target]:
    if not _is_postgres(url):
        return sqlite.filling(url) if os.path.exists(url) else sqlite.filling_new(url)
    from perdure.store.transfer import postgres

    return postgres.filling(url)
