"""An engine for tests. Its clock stands still, and jumps when nothing can run.

It jumps from one timer to the next for as long as a caller waits for an outcome, or until the
time that `advance` asked for. Long polls keep to real time, so that a jump ends none of them.
"""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from msgspec.structs import replace

from perdure.core.activity.state import Activity
from perdure.core.batch_job import BatchJob
from perdure.core.lease import LEASE_PERIOD, Lease
from perdure.core.limit_counters import LINE
from perdure.core.queue import Queue
from perdure.core.record import ACTIVITY_QUEUE, QueueKey
from perdure.core.settings import Settings
from perdure.core.time import NEVER, SECOND, Instant, Span
from perdure.core.workflow.state import Query, Update, Workflow
from perdure.engine.batch import Batch
from perdure.engine.engine import Engine
from perdure.engine.operations import Operation, Watch
from perdure.protocol.calls import NOBODY, Call
from perdure.store import Store
from perdure.testing.live_counts import LiveCounts

_NAP_SECONDS = 0.01
_AWAITED = (Activity, Workflow, Update, Query, BatchJob)


@dataclass
class _Alarm:
    at: Instant
    is_forced: bool = False  # time passes even while activities run
    sleeper: bytes = b""  # the token of the attempt that sleeps until then
    rung: Future[None] = field(default_factory=Future)


class SkippingEngine(Engine):
    """`callers_are_idle` says whether they have nothing more to send. It may block briefly."""

    def __init__(
        self, store: Store, settings: Settings, start: Instant, callers_are_idle: Callable[[], bool]
    ) -> None:
        self.now = start
        super().__init__(store, lambda: self.now, settings=settings)
        self.skips_for_waiters = True
        self.seconds_for_unknown_workers = 0.0  # that a task waits for one, before time may pass
        self._callers_are_idle = callers_are_idle
        self._live_counts = LiveCounts()
        self._committer.observer = lambda changes, _: self._live_counts.note(changes)
        self._errands: deque[Callable[[], object]] = deque()
        self._alarms: list[_Alarm] = []
        self._dead_leases: set[int] = set()
        self._real_deadlines: dict[Operation, float] = {}
        self._trouble: Exception | None = None

    def start(self, observer: object = None) -> None:
        self._thread.start()

    def advance(self, span: Span, is_forced: bool) -> Future[None]:
        return self._set(_Alarm(self.now + span, is_forced))

    def sleep(self, span: Span, token: bytes) -> Future[None]:
        """Meanwhile, that attempt does not count as running."""
        return self._set(_Alarm(self.now + span, sleeper=token))

    def lose_worker(self, lease: int) -> None:
        self._soon(lambda: self._dead_leases.add(lease))

    def lose_task(self, token: bytes) -> None:
        self._soon(lambda: self._live_counts.write_off(token))

    def interrupt(self, error: Exception) -> None:
        """End the waits that would move the clock or, if there are none, the next one."""
        self._soon(lambda: setattr(self, "_trouble", error))

    def withdraw(self) -> None:
        """Take back an interruption that has found no wait."""
        self._soon(lambda: setattr(self, "_trouble", None))

    def _set(self, alarm: _Alarm) -> Future[None]:
        self._soon(lambda: self._alarms.append(alarm))
        return alarm.rung

    def _soon(self, errand: Callable[[], object]) -> None:
        with self._changed:
            self._errands.append(errand)
            self._changed.notify()

    def _work(self) -> None:
        while self._queue or not self._closed:
            while self._errands:
                self._errands.popleft()()
            if self.turn() or self._end_long_polls() or self._pass_time():
                continue
            with self._changed:
                if not (self._queue or self._errands or self._closed):
                    self._changed.wait(_NAP_SECONDS)
        for alarm in self._alarms:
            alarm.rung.cancel()

    def _end_long_polls(self) -> bool:
        waiting, real, known = self._committer.waiting, time.monotonic(), self._real_deadlines
        self._real_deadlines = {}
        for operation in waiting.all():
            if operation.deadline != NEVER:
                known[operation] = real + (operation.deadline - self.now) / SECOND
                waiting.move_deadline(operation, NEVER)
            self._real_deadlines[operation] = known[operation]
            if known[operation] <= real or operation.call.abandoned:
                waiting.move_deadline(operation, self.now)
        return waiting.sweep_at <= self.now and self.turn()

    def _pass_time(self) -> bool:
        self._alarms = [alarm for alarm in self._alarms if not alarm.rung.done()]
        asked = [alarm for alarm in self._alarms if not alarm.sleeper]
        waiters = list(filter(_awaits_an_outcome, self._committer.waiting.all()))
        if self._trouble is not None and (waiters or asked):
            self._committer.reply(dict.fromkeys(waiters, self._trouble))
            _ring(asked, self._trouble)
            self._trouble = None
            return True
        if due := [alarm for alarm in self._alarms if alarm.sleeper and alarm.at <= self.now]:
            _ring(due)
            return True
        if not (asked or (waiters and self.skips_for_waiters)):
            return False
        stops = (
            self._live_counts.next_timer(),
            self._committer.dispatch_due_at(),
            self._next_lapse(),
        )
        stop = min((*stops, *(alarm.at for alarm in self._alarms)))
        if stop == NEVER or self._is_busy(any(alarm.is_forced for alarm in asked)):
            return False
        if not self._callers_are_idle() or self._queue or self._errands:
            return False
        if any(operation.call.abandoned for operation in waiters):
            return True
        if due := [alarm for alarm in asked if alarm.at <= self.now]:
            _ring(due)
        elif stop <= self.now:
            return False  # a record is broken, and the engine passes over its timer
        else:
            self._jump(stop)
        return True

    def _next_lapse(self) -> Instant:
        dead = (self._live_counts.leases.get(key) for key in self._dead_leases)
        return min((lease.expires_at for lease in dead if lease), default=NEVER)

    def _is_busy(self, is_forced: bool) -> bool:
        asleep = {alarm.sleeper for alarm in self._alarms}
        occupied = set()  # there, a queued task may be waiting for a slot
        for attempt in self._live_counts.attempts.values():
            if attempt.held_by() not in self._dead_leases:
                if not (is_forced or attempt.token() in asleep):
                    return True
                occupied.add((attempt.namespace, attempt.options.queue, ACTIVITY_QUEUE))
        return self._live_counts.has_workflow_tasks() or any(
            self._expects_a_poll(queue, next(iter(tasks.values())))
            for queue, tasks in self._live_counts.queued.items()
            # A task that waits beside an open poll is held by a rate limit.
            if queue not in self._committer.waiting.pollers
            if queue[2] != LINE and queue not in occupied
        )

    def _expects_a_poll(self, queue: QueueKey, waiting_since: float) -> bool:
        namespace, name, type = queue
        for lease in self._live_leases():
            is_its_sticky_queue = str(lease.key) in name
            if lease.namespace == namespace and (name in lease.names(type) or is_its_sticky_queue):
                return True
        return time.monotonic() - waiting_since < self.seconds_for_unknown_workers

    def _live_leases(self) -> list[Lease]:
        leases = self._live_counts.leases
        return [lease for key, lease in leases.items() if key not in self._dead_leases]

    def _jump(self, to: Instant) -> None:
        operation = Operation(self._renew_workers)
        operation.call = Call(None, NOBODY, None, None)
        self._committer.stay_present(to)
        self.now = to
        self._committer.turn([operation], to)

    def _renew_workers(self, batch: Batch) -> None:
        """As they would have done themselves, in the time that was skipped."""
        for key in self._live_counts.leases:
            if lease := batch.get(Lease, key):
                until = lease.expires_at if key in self._dead_leases else batch.now + LEASE_PERIOD
                batch.put(replace(lease, expires_at=until, check_at=until))
        for name, polls in self._committer.waiting.pollers.items():
            if (queue := batch.get(Queue, name)) and queue.pollers:
                for poll in polls.values():
                    queue = queue.polled(poll.worker.identity, queue.pollers_rate, batch.now)
                batch.put(queue)


def _awaits_an_outcome(operation: Operation) -> bool:
    watch, patience = operation.waits_for, operation.call.patience
    is_a_glance = patience is not None and patience < _NAP_SECONDS
    return isinstance(watch, Watch) and watch.kind in _AWAITED and not is_a_glance


def _ring(alarms: list[_Alarm], error: Exception | None = None) -> None:
    for alarm in alarms:
        if alarm.rung.set_running_or_notify_cancel():
            if error is None:
                alarm.rung.set_result(None)
            else:
                alarm.rung.set_exception(error)
