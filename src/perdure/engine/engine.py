"""The engine's threads, and the bounded queue in front of them."""

import logging
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from perdure.core.errors import (
    EngineStopped,
    Error,
    Exhausted,
    Refusal,
    ShutOut,
    Unanswered,
    Unavailable,
)
from perdure.core.settings import Settings
from perdure.core.time import MILLISECOND, SECOND
from perdure.engine.clock import Clock, SteadyClock
from perdure.engine.committer import Committer, Observer
from perdure.engine.lanes import Lanes
from perdure.engine.operations import Operation, Read
from perdure.protocol import calls
from perdure.protocol.calls import Call
from perdure.store import Store
from perdure.store.pool import READERS

log = logging.getLogger("perdure.engine")

_QUEUED_CALLS = 50_000
_QUEUED_BYTES = 128 * 1024 * 1024  # a waiting call takes about three times its size
_WAITING_CALLS = 200_000
_QUEUED_READS = 1000
_READ_SECONDS = 60
_STALLED_SECONDS = 5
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
        self._clock = SteadyClock(clock or store.database.now)
        self._committer = Committer(store, self._clock, random.Random(seed), settings or Settings())
        self._queue = Lanes()
        self._in_hand: list[Operation] = []
        self._turn_began: float | None = None
        self._stopped: EngineStopped | None = None
        self._changed = threading.Condition(threading.Lock())
        self._closed = False
        self._thread = threading.Thread(target=self._supervise, name="perdure-engine", daemon=True)
        self._readers = ThreadPoolExecutor(READERS, "perdure-reader")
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
        self._refuse_all()
        self._store.database.close()

    def trouble(self) -> Refusal | None:
        """Why the engine cannot do its work now, or None. It is safe on any thread, and quick.

        EngineStopped is for good. DiskFull, ShutOut and any other Unavailable can pass.
        """
        if self._closed:
            return self._no_room()
        began = self._turn_began
        if began is not None and (seconds := time.monotonic() - began) > _STALLED_SECONDS:
            return Unavailable(f"the engine has waited {seconds:.0f} s for its database")
        return self._committer.trouble

    def submit(self, operations: list[Operation]) -> None:
        """Calls that finish or keep work are never refused for want of room."""
        queue, refused = self._queue, []
        with self._changed:
            is_full = self._committer.waiting.count > _WAITING_CALLS
            room = 0 if is_full else _QUEUED_CALLS - len(queue)
            for operation in operations:
                has_room = operation.ends_work or (room > 0 and queue.bytes < _QUEUED_BYTES)
                if has_room and not self._closed:
                    queue.add(operation)
                    room -= 1
                else:
                    refused.append(operation.call)
            self._changed.notify()
        if refused:
            calls.refuse(refused, self._no_room())

    def read(self, call: Call, read: Read) -> None:
        if self._closed or not self._read_slots.acquire(blocking=False):
            calls.refuse([call], self._no_room())
        else:
            self._readers.submit(self._run_read, call, read, time.monotonic())

    def _no_room(self) -> Refusal:
        if self._closed:
            return self._stopped or Unavailable("Perdure is shutting down")
        return Exhausted.overloaded("too many calls are waiting; slow down and try again")

    def _run_read(self, call: Call, read: Read, began: float) -> None:
        seconds = min(call.patience or _READ_SECONDS, _READ_SECONDS)

        def check() -> None:
            if call.abandoned:
                raise Unanswered("the caller has left")
            if time.monotonic() - began > seconds:
                raise Unanswered(f"the read took over {seconds:g} s; narrow its filter")

        try:
            check()
            with self._store.reader(check) as reader:
                call.reply = read.run(reader, self._clock())
        except Exception as error:
            call.reply = calls.as_refusal(error)
        self._read_slots.release()
        calls.deliver([call])

    def turn(self) -> bool:
        """Run one batch. False if there was nothing to do."""
        committer = self._committer
        with self._changed:
            operations = self._in_hand = self._queue.take()
            heard_until = 0 if self._queue.keeps_workers_waiting else self._clock()
        self._turn_began = time.monotonic()
        has_worked = committer.turn(operations, heard_until)
        left_over, committer.left_over = committer.left_over, []
        with self._changed:
            self._queue.put_back(left_over, len(operations) - len(left_over))
        self._in_hand, self._turn_began = [], None
        if has_worked and isinstance(committer.trouble, ShutOut):
            self._refuse_impatient(committer.trouble)
        return has_worked

    def _refuse_impatient(self, error: ShutOut) -> None:
        """Workers' calls keep their places, so that they are the first to run afterwards."""
        refused = []
        with self._changed:
            for operation in self._queue.take_all():
                call = operation.call
                is_patient = operation.ends_work and call.patience is not None
                if is_patient and not (call.abandoned or self._closed):
                    self._queue.add(operation)
                else:
                    refused.append(call)
        calls.refuse(refused, error)

    def _supervise(self) -> None:
        try:
            self._work()
        except BaseException as error:
            is_ours = isinstance(error, Error)
            cause = str(error) if is_ours else f"{type(error).__name__}: {error}"
            self._stopped = EngineStopped(f"the engine has stopped: {cause}")
            with self._changed:
                self._closed = True
            log.critical("%s", self._stopped, exc_info=not is_ours)
            try:
                self._store.rollback()  # or other processes would be shut out
            finally:
                self._refuse_all()

    def _refuse_all(self) -> None:
        with self._changed:
            left = [*self._in_hand, *self._queue.take_all(), *self._committer.take_all()]
        unanswered = {operation.call: None for operation in left if operation.call.reply is None}
        calls.refuse(list(unanswered), self._no_room())

    def _work(self) -> None:
        nap = _SHORTEST_NAP
        while self._queue or not self._closed:
            nap = _SHORTEST_NAP if self.turn() else min(nap * 3 // 2, _LONGEST_NAP)
            rest = min(nap, self._committer.duties_due_at() - (now := self._clock()))
            self._committer.presence.expect_back(now + max(rest, 0))
            with self._changed:
                if rest > 0 and not self._queue and not self._closed:
                    self._changed.wait(rest / SECOND)
