"""Backups and copies, which open databases themselves and need no engine."""

from perdure import runtime
from perdure.core.errors import InvalidArgument
from perdure.store import transfer
from perdure.store.transfer import Progress

__all__ = ["Progress", "back_up", "copy"]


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


def _database(url: str) -> str:
    transport = runtime.transport_for(url)
    if not isinstance(transport, runtime.Embedded) or url == ":memory:":
        raise InvalidArgument("this works on a file or a postgresql:// URL, and not on a server")
    return transport.url
