"""Records in and out of the database. No lifecycle rules.

`tables` says which row holds a record. `store` compares each record before and after a batch, and
writes the difference, with its rows in the timer, queue and lease indexes. `sqlite` and `postgres`
each give it a `Database`. `reader` and `survey` answer lists and counts.
"""

from perdure.store.database import Database
from perdure.store.news import News
from perdure.store.reader import Listed, Reader
from perdure.store.schema import Migrates
from perdure.store.sqlite.database import SqliteDatabase
from perdure.store.store import Change, Store

POSTGRES_SCHEMES = ("postgresql://", "postgres://")

__all__ = ["Change", "Database", "Listed", "News", "Reader", "SqliteDatabase", "Store"]


def open_database(url: str, migrates: Migrates = "if unused") -> Database:
    if not url.startswith(POSTGRES_SCHEMES):
        return SqliteDatabase(url, migrates)
    from perdure.store.postgres.database import PostgresDatabase  # its driver is slow to import

    return PostgresDatabase(url, migrates)


def shown(url: str) -> str:
    """Without any password, for logs and errors."""
    if not url.startswith(POSTGRES_SCHEMES):
        return url
    from perdure.store.postgres.address import Address

    return Address(url).shown
