"""The lock file beside a SQLite database. It keeps writers from starving, and names the writer.

A writer waits for SQLite's write lock while it holds the turnstile. The process that has the lock
must pass the turnstile to get it again, so it cannot starve the waiter. Only fairness depends on
the turnstile, so writers go round it while its holder is frozen.
"""

import ctypes
import fcntl
import mmap
import os
import socket
import time

_WAIT_SECONDS = 0.25
_NAME_BYTES = 128
_NOBODY = bytes(_NAME_BYTES)
# Where the file names the holders of the write lock and of the turnstile.
_WRITER, _NEXT = slice(0, _NAME_BYTES), slice(_NAME_BYTES, 2 * _NAME_BYTES)


# It keeps the GIL, which is slow to get back when the application is busy. It never has to wait.
_flock = ctypes.PyDLL(None).flock


def try_lock(descriptor: int) -> bool:
    return not _flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def unlock(descriptor: int) -> None:
    _flock(descriptor, fcntl.LOCK_UN)


class Turnstile:
    def __init__(self, path: str) -> None:
        self._file = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        try:
            if os.fstat(self._file).st_size < _NEXT.stop:
                os.pwrite(self._file, bytes(_NEXT.stop), 0)
            # Mapped, since a system call for each name would give up the GIL.
            self._names = mmap.mmap(self._file, _NEXT.stop)
        except OSError:
            os.close(self._file)
            raise
        name = f"process {os.getpid()} on {socket.gethostname()}"
        self._name = name.encode()[:_NAME_BYTES].ljust(_NAME_BYTES, b"\0")
        self._is_inside = False
        self._is_jammed = False

    def enter(self) -> None:
        began = time.monotonic()
        while not try_lock(self._file):
            waited = time.monotonic() - began
            if self._is_jammed or waited > _WAIT_SECONDS:
                self._is_jammed = True
                return
            time.sleep(min(0.0001 + waited / 10, 0.001))
        self._is_inside, self._is_jammed = True, False
        self._names[_NEXT] = self._name

    def leave(self) -> None:
        if self._is_inside:
            self._is_inside = False
            self._names[_NEXT] = _NOBODY
            unlock(self._file)

    def note_locked(self) -> None:
        self._names[_WRITER] = self._name

    def note_unlocked(self) -> None:
        if self._names[_WRITER] == self._name:
            self._names[_WRITER] = _NOBODY

    def writer(self) -> str:
        """Who has the write lock. One that froze as it got the lock is still in the turnstile."""
        name = self._names[_WRITER]
        if name == _NOBODY and not self._is_inside:
            name = self._names[_NEXT]
        return name.rstrip(b"\0").decode(errors="replace") or "another program"

    def close(self) -> None:
        self._names.close()
        os.close(self._file)
