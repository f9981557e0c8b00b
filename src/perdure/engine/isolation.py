"""Keeps one damaged record from stopping the timers, or a queue, for everyone."""

from typing import Any

from perdure.core.errors import DATABASE_TROUBLE


class BrokenRecord(Exception):
    """The engine's own work failed on this record. The cause says how."""

    def __init__(self, key: Any) -> None:
        super().__init__(f"record {key} cannot be processed")
        self.key = key


def blame(key: Any, error: Exception) -> Exception:
    """The error to raise, which is the record's unless the whole database is in trouble."""
    return error if isinstance(error, DATABASE_TROUBLE) else BrokenRecord(key)
