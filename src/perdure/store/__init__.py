"""Records in and out of the database. No lifecycle rules."""

from perdure.store.database import Database
from perdure.store.reader import Listed, Reader
from perdure.store.sqlite import SqliteDatabase
from perdure.store.store import Change, Store

POSTGRES_SCHEMES = ("postgresql://", "postgres://")

__all__ = ["Change", "Database", "Listed", "Reader", "SqliteDatabase", "Store"]


def open_database(url: str) -> Database:
    if not url.startswith(POSTGRES_SCHEMES):
        return SqliteDatabase(url)
    from perdure.store.postgres import PostgresDatabase  # its driver is slow to import

    return PostgresDatabase(url)


def shown(url: str) -> str:
    """Without any password, for logs and errors."""
    if not url.startswith(POSTGRES_SCHEMES):
        return url
    from perdure.store.postgres_connection import Address

    return Address(url).shown
