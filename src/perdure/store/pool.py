"""The connections for long reads. Each read has one to itself, so that none waits for another."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Generic, Protocol, TypeVar

READERS = 8
_KEPT_OPEN = 2


class _Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=_Closable)


class Pool(Generic[C]):
    def __init__(self, connect: Callable[[], C]) -> None:
        self._connect = connect
        self._open: dict[int, C] = {}
        self.locks = [threading.RLock() for _ in range(READERS)]

    @contextmanager
    def one(self) -> Iterator[C]:
        free = (n for n, lock in enumerate(self.locks) if lock.acquire(blocking=False))
        if (number := next(free, None)) is None:
            self.locks[number := 0].acquire()
        try:
            if number not in self._open:
                self._open[number] = self._connect()
            yield self._open[number]
        finally:
            if number >= _KEPT_OPEN and number in self._open:
                self._open.pop(number).close()
            self.locks[number].release()

    def close(self) -> None:
        with ExitStack() as held:
            for lock in self.locks:
                held.enter_context(lock)
            while self._open:
                self._open.popitem()[1].close()
