"""Locks on a SQLite database that its host program cannot drop by accident.

SQLite's are POSIX locks, all of which go when the process closes any descriptor of the file, as it
does when it copies its data folder. Another process would then take itself for the last user and
delete the WAL, or write in the middle of a transaction. These belong to descriptors of our own.
"""

import fcntl
import os
import struct
from contextlib import suppress

from perdure.core.errors import BadDatabase
from perdure.store.sqlite import turnstile

# The bytes that each user of a database holds a read lock on, in the file and in its `-shm`.
_IN_FILE, _IN_SHM = (0x40000002, 510), (128, 1)
_FLOCK = struct.Struct("hhqqi4x")
_IS_SUPPORTED = hasattr(fcntl, "F_OFD_SETLK")  # it is on Linux


class Guard:
    def __init__(self, path: str) -> None:
        self._path = path
        self._file = os.open(path, os.O_RDWR)
        self._shm: int | None = None
        folder, self._name = os.path.split(path)
        self._folder = os.open(folder, os.O_RDONLY)  # which may be renamed, with no harm
        self._identities: tuple[int, int] | None = None

    def try_to_write(self) -> bool:
        return not _IS_SUPPORTED or turnstile.try_lock(self._file)

    def stop_writing(self) -> None:
        if _IS_SUPPORTED:
            turnstile.unlock(self._file)

    def has_users(self) -> bool:
        """Ask before this guard's own connection has opened."""
        return _is_locked(self._file, _IN_FILE)

    def has_users_by_another_path(self) -> bool:
        """Each path has a WAL of its own, so they would not see each other's work."""
        with suppress(FileNotFoundError):
            self._open_shm()
        return self.has_users() and not (self._shm and _is_locked(self._shm, _IN_SHM))

    def _open_shm(self) -> int:
        self._shm = self._shm or os.open(f"{self._path}-shm", os.O_RDWR)
        return self._shm

    def hold(self) -> None:
        """Once the connection has opened."""
        if self._shm and not os.fstat(self._shm).st_nlink:  # its last user has deleted it since
            os.close(self._shm)
            self._shm = None
        _set(self._file, _IN_FILE, fcntl.F_RDLCK)
        _set(self._open_shm(), _IN_SHM, fcntl.F_RDLCK)
        self._identities = os.fstat(self._file).st_ino, self._inode("-wal")

    def let_go(self) -> None:
        """So that the last connection to close can fold the WAL into the file."""
        _set(self._file, _IN_FILE, fcntl.F_UNLCK)
        if self._shm:
            _set(self._shm, _IN_SHM, fcntl.F_UNLCK)

    def has_moved(self) -> bool:
        """Whether the file or its WAL has been moved, replaced or deleted while it was held."""
        return self._identities not in (None, (self._inode(""), self._inode("-wal")))

    def _inode(self, suffix: str) -> int:
        try:
            return os.stat(self._name + suffix, dir_fd=self._folder).st_ino
        except FileNotFoundError:
            return 0

    def close(self) -> None:
        for descriptor in filter(None, (self._shm, self._file, self._folder)):
            os.close(descriptor)


def check_not_moved_away(path: str) -> None:
    """A new file at the path would delete the WAL of the one that was there."""
    with suppress(FileNotFoundError):
        if not os.path.exists(path) and os.path.getsize(f"{path}-wal"):
            raise BadDatabase(
                f"{path} is gone, but {path}-wal is still there, and may hold work. If the "
                "database was moved, move it back. If it was deleted, delete that file too."
            )


def _set(descriptor: int, span: tuple[int, int], kind: int) -> None:
    if _IS_SUPPORTED:
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLKW, _FLOCK.pack(kind, os.SEEK_SET, *span, 0))


def _is_locked(descriptor: int, span: tuple[int, int]) -> bool:
    asked = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, *span, 0)
    found = fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, asked) if _IS_SUPPORTED else None
    return found is not None and _FLOCK.unpack(found)[0] != fcntl.F_UNLCK
