"""The engine's threads, and the bounded queue in front of them."""

import random
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

from perdure.core.errors import Exhausted, Refusal, Unavailable
from perdure.core.settings import Settings
from perdure.core.time import MILLISECOND, SECOND, Instant
from perdure.engine.committer import Committer, Observer
from perdure.engine.operations import Operation, Read
from perdure.protocol import calls
from perdure.protocol.calls import Call
from perdure.store import Store

Clock: TypeAlias = Callable[[], Instant]

_BATCH_CALLS = 1000
_BATCH_BYTES = 16 * 1024 * 1024
_QUEUED_CALLS = 50_000
_QUEUED_BYTES = 256 * 1024 * 1024
_WAITING_CALLS = 200_000
_QUEUED_READS = 1000
# How often to look for other processes' writes: often after some work, and ever less when idle.
_SHORTEST_NAP = MILLISECOND
_LONGEST_NAP = 50 * MILLISECOND


class Engine:
    """Either `start` its thread, or call `turn` by hand, as tests do."""

    def __init__(
        self,
        store: Store,
        clock: Clock | None = None,
        seed: int | None = None,
        settings: Settings | None = None,
    ) -> None:
        self._store = store
        self._clock = clock or store.database.now
        self._committer = Committer(store, self._clock, random.Random(seed), settings or Settings())
        self._queue: deque[Operation] = deque()
        self._queued_bytes = 0
        self._changed = threading.Condition(threading.Lock())
        self._closed = False
        self._thread = threading.Thread(target=self._work, name="perdure-engine", daemon=True)
        self._readers = ThreadPoolExecutor(1, "perdure-reader")
        self._read_slots = threading.Semaphore(_QUEUED_READS)

    def start(self, observer: Observer | None = None) -> None:
        self._committer.observer = observer
        self._thread.start()

    def close(self) -> None:
        """Finish the calls that are queued, and end the long polls."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        if self._thread.is_alive():
            self._thread.join()
        self._readers.shutdown()
        left = [*self._queue, *self._committer.unfinished, *self._committer.waiting.all()]
        self._committer.reply(dict.fromkeys(left, Unavailable("Perdure is shutting down")))
        self._store.database.close()

    def submit(self, operations: list[Operation]) -> None:
        refused = []
        with self._changed:
            is_full = self._closed or self._committer.waiting.count > _WAITING_CALLS
            for operation in operations:
                has_room = len(self._queue) < _QUEUED_CALLS and self._queued_bytes < _QUEUED_BYTES
                if has_room and not (is_full and (self._closed or not operation.ends_work)):
                    self._queue.append(operation)
                    self._queued_bytes += operation.size
                else:
                    refused.append(operation.call)
            self._changed.notify()
        if refused:
            calls.refuse(refused, self._no_room())

    def read(self, call: Call, read: Read) -> None:
        if self._closed or not self._read_slots.acquire(blocking=False):
            calls.refuse([call], self._no_room())
        else:
            self._readers.submit(self._run_read, call, read)

    def _no_room(self) -> Refusal:
        if self._closed:
            return Unavailable("Perdure is shutting down")
        return Exhausted.overloaded("too many calls are waiting; slow down and try again")

    def _run_read(self, call: Call, read: Read) -> None:
        try:
            with self._store.reader() as reader:
                call.reply = read.run(reader, self._clock())
        except Exception as error:
            call.reply = calls.as_refusal(error)
        self._read_slots.release()
        calls.deliver([call])

    def turn(self) -> bool:
        """Run one batch. False if there was nothing to do."""
        operations: list[Operation] = []
        size = 0
        with self._changed:
            while self._queue and len(operations) < _BATCH_CALLS and size < _BATCH_BYTES:
                operations.append(self._queue.popleft())
                size += operations[-1].size
            self._queued_bytes -= size
        return self._committer.turn(operations)

    def _work(self) -> None:
        nap = _SHORTEST_NAP
        while self._queue or not self._closed:
            nap = _SHORTEST_NAP if self.turn() else min(nap * 3 // 2, _LONGEST_NAP)
            rest = min(nap, self._committer.duties_due_at() - self._clock())
            with self._changed:
                if rest > 0 and not self._queue and not self._closed:
                    self._changed.wait(rest / SECOND)
