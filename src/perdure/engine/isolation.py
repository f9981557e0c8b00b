"""Keeps damaged records from stopping the timers, or a queue, for everyone.

They are passed over until the process restarts, so one that has been mended is then taken up again.
"""

import logging
from typing import Any

import msgspec

from perdure.core.errors import DATABASE_TROUBLE
from perdure.core.namespace import DEFAULT_NAMESPACE
from perdure.core.set_aside import SetAside
from perdure.engine.batch import Batch

log = logging.getLogger("perdure.engine")

_LOGGED_IN_FULL = 3
_NOTED_AT_ONCE = 250


class BrokenRecord(Exception):
    """The engine's own work failed on this record. The cause says how."""

    def __init__(self, key: Any) -> None:
        super().__init__(f"record {key} cannot be processed")
        self.key = key


def blame(key: Any, error: Exception) -> Exception:
    """The error to raise, which is the record's unless the whole database is in trouble."""
    return error if isinstance(error, DATABASE_TROUBLE) else BrokenRecord(key)


class Broken(set[Any]):
    """Their keys."""

    def __init__(self) -> None:
        self.unnoted: dict[Any, str] = {}

    def set_aside(self, key: Any, cause: BaseException | None) -> None:
        self.add(key)
        self.unnoted[key] = f"{type(cause).__name__}: {cause}"[:300]
        text = "record %s cannot be processed, and is passed over until a restart"
        if len(self) <= _LOGGED_IN_FULL:
            log.error(text, key, exc_info=cause)
        elif str(len(self)).rstrip("0") == "1":
            log.error("%d records are now passed over; `perdure damaged` lists them", len(self))

    def take_blame(self, batch: Batch, mark: int, key: Any, error: Exception) -> None:
        """An unreadable row costs nothing more. Any other error may be that of a stale read, so it
        fails the batch, and is the record's only if it comes again in an exclusive one."""
        if not isinstance(error, msgspec.DecodeError):
            raise blame(key, error) from error
        batch.undo_to(mark)
        self.set_aside(key, error)

    def note(self, batch: Batch) -> list[Any]:
        """Store notes of some. Gives their keys, for `unnoted` to lose once that is committed."""
        keys = list(self.unnoted)[:_NOTED_AT_ONCE]
        for key in keys:
            owner = next((part for part in (key, *_parts(key)) if type(part) is int), 0)
            namespace, id = batch.store.name_of(owner) or (DEFAULT_NAMESPACE, "")
            note_key = SetAside.key_for(namespace, str(key)[:200])
            batch.try_preload(SetAside, [note_key])
            batch.put(SetAside(note_key, id, self.unnoted[key], batch.now))
        return keys


def _parts(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else ()
