"""Backups and copies, which open databases themselves and need no engine."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from perdure import runtime, store
from perdure.core.errors import InvalidArgument
from perdure.store import transfer
from perdure.store.schema import FORMAT_VERSION, Outdated
from perdure.store.transfer import Progress

__all__ = ["FORMAT_VERSION", "Outdated", "Progress", "back_up", "copy"]

_MOST_ROWS_COPIED = 200_000


def copy(source: str, target: str, progress: Progress = lambda *_: None) -> dict[str, int]:
    """Gives each table's number of rows."""
    ends = _database(source), _database(target)
    if ends[0] == ends[1]:
        raise InvalidArgument("the source and the target are the same database")
    return transfer.copy(*ends, progress)


def back_up(
    source: str, path: str, *, replace: bool = False, progress: Progress = lambda *_: None
) -> None:
    transfer.back_up(_database(source), _database(path), replace, progress)


def migrate(url: str, *, force: bool = False) -> None:
    store.open_database(_database(url), "always" if force else "if unused").close()


def format_version(url: str) -> int:
    return transfer.format_version(_database(url))


@contextmanager
def current_copy(url: str) -> Iterator[str]:
    """A temporary one, by which a database of an earlier format is read without being migrated."""
    if transfer.count_rows(_database(url)) > _MOST_ROWS_COPIED:
        store.open_database(_database(url), "never").close()  # it says what to do
    with tempfile.TemporaryDirectory() as folder:
        back_up(url, path := os.path.join(folder, "copy.db"))
        yield path


def _database(url: str) -> str:
    transport = runtime.transport_for(url)
    if not isinstance(transport, runtime.Embedded) or url == ":memory:":
        raise InvalidArgument("this works on a file or a postgresql:// URL, and not on a server")
    return transport.url
