"""Records in and out of the database. No lifecycle rules."""

from perdure.store.reader import Listed, Reader
from perdure.store.sqlite import SqliteDatabase
from perdure.store.store import Change, Store

__all__ = ["Change", "Listed", "Reader", "SqliteDatabase", "Store"]
