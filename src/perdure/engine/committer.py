"""Group commit: run the waiting operations in one transaction, then reply."""

import itertools
import logging
import random
import time
from collections import deque
from collections.abc import Callable
from typing import Any, TypeAlias

from perdure.core.errors import (
    DATABASE_TROUBLE,
    BadDatabase,
    Conflict,
    DiskFull,
    EngineStopped,
    Refusal,
    ShutOut,
    Unavailable,
)
from perdure.core.queue import Departures
from perdure.core.settings import Settings
from perdure.core.time import MILLISECOND, NEVER, SECOND, Instant
from perdure.engine import activities, admission, inbox, timers
from perdure.engine.batch import Batch, Cache
from perdure.engine.clock import SteadyClock
from perdure.engine.dispatch import Dispatcher
from perdure.engine.isolation import Broken, BrokenRecord
from perdure.engine.operations import UNFINISHED, Operation, Poll, Watch, preload, preload_watched
from perdure.engine.presence import Presence
from perdure.engine.waiting import Waiting
from perdure.protocol import calls
from perdure.store import News, Store

log = logging.getLogger("perdure.engine")

# Told of each committed batch: its changes, and the seconds that it took. It must not raise.
Observer: TypeAlias = Callable[[list[tuple[Any, Any]], float], None]

_OPTIMISTIC_TRIES = 3
_MOST_LOCK_WAITS = 4
_CALLS_TIME = 25 * MILLISECOND  # writing and dispatching what they did takes about as long again
_FULL_DISK_MEMORY = 5 * SECOND  # small writes can succeed while large ones fail
_REPEAT_LOG_AFTER = 30 * SECOND
_PAUSE_AFTER_FAILURE = SECOND // 2
_WATCHERS_RESCANNED_PER_SECOND = 20_000


class Committer:
    """Used by one thread at a time. Its duties are timers, dispatch and ending long polls."""

    def __init__(
        self, store: Store, clock: SteadyClock, chance: random.Random, settings: Settings
    ) -> None:
        self._settings = settings
        self.waiting = Waiting()
        self.unfinished: deque[Operation] = deque()  # each turn takes one of them further
        self.left_over: list[Operation] = []  # the last turn did not get to these
        self.trouble: Refusal | None = None  # with the database, as the latest turns found it
        self._trouble_at = self._logged_at = 0
        self.observer: Observer | None = None
        self._store = store
        self._clock = clock
        self._chance = chance
        self._cache = Cache()
        self._broken = Broken()
        self._dispatcher = Dispatcher(self.waiting, self._broken)
        self._duties_from: Instant = 0
        self._is_exclusive = True
        self._rescan_wanted = False
        self._rescan_from: Instant = 0
        self._changed_elsewhere: set[Any] = set()  # keys, whose waiters have yet to look again
        self.presence = Presence(clock())
        self._heard_until: Instant = 0

    def duties_due_at(self) -> Instant:
        if self.unfinished:
            return 0
        rescan_at = self._rescan_from if self._rescan_wanted else NEVER
        due_at = min(
            self._cache.next_timer, self.waiting.sweep_at, self._dispatcher.due_at(), rescan_at
        )
        return max(
            0 if self._broken.unnoted or self._changed_elsewhere else due_at, self._duties_from
        )

    def dispatch_due_at(self) -> Instant:
        return self._dispatcher.due_at()

    def stay_present(self, until: Instant) -> None:
        """A test's clock is about to jump, which must not count as an outage."""
        self.presence.expect_back(until)

    def turn(self, operations: list[Operation], heard_until: Instant = 0) -> bool:
        """Run the operations and any duties. False if there was nothing to do.

        With `heard_until`, they include every worker's call that came before then.
        """
        self.presence.arrive(self._clock())
        self._heard_until = heard_until
        try:
            return self._turn(operations)
        finally:
            self.presence.leave(self._clock())

    def _turn(self, operations: list[Operation]) -> bool:
        now = self._clock()
        if self._duties_from > now + _PAUSE_AFTER_FAILURE:  # the clock has gone far back
            self._duties_from = self._rescan_from = 0
        with_duties = now >= self._duties_from
        if self.unfinished:
            operations.append(self.unfinished.popleft())
        if not operations and not (with_duties and self._has_duties(now)):
            return False
        self._run(operations, with_duties)
        self._store.database.tidy()
        return True

    def _has_duties(self, now: Instant) -> bool:
        database = self._store.database
        try:
            if self.duties_due_at() > now:
                self._hear(database.news(), now)
            return (
                self.duties_due_at() <= now
                or self._dispatcher.counts_due_at() <= now
                or self._clock.is_due_to_share
                or self._is_due_to_probe(now)
                or database.has_mail
            )
        except EngineStopped:
            raise
        except Exception:
            return True  # the batch will meet the same trouble, and report it

    def _hear(self, news: News | None, now: Instant) -> None:
        if news is None:
            return
        cache, waiting, dispatcher = self._cache, self.waiting, self._dispatcher
        cache.contended.note_news(news.keys, now)
        if news.is_unknown:
            self._forget()
            return
        if news.is_doubtful:
            cache.doubt()
            dispatcher.wake_all_queues()
        cache.drop(news.keys)
        cache.empty_queues -= news.queues
        cache.next_timer = min(cache.next_timer, news.next_timer)
        for queue in sorted(news.kept_in):
            dispatcher.affinity.note_kept(queue, now)
        self._changed_elsewhere |= waiting.watchers.keys() & news.keys
        for queue in waiting.pollers:
            # Its own record, or its namespace's, may now let a task start.
            if queue in news.queues or queue in news.keys or queue[0] in news.keys:
                dispatcher.wake_queue(queue)
        for namespace in {queue[0] for queue in waiting.pollers}:
            if (key := Departures.key_for(namespace, "")) in news.keys:
                self._changed_elsewhere.add(key)

    def _is_due_to_probe(self, now: Instant) -> bool:
        """A server that reports a full disk gets no calls, so it must find out by itself."""
        return isinstance(self.trouble, DiskFull) and now - self._trouble_at > _FULL_DISK_MEMORY

    def _run(self, operations: list[Operation], with_duties: bool) -> None:
        is_optimistic, rescan_from = self._store.database.is_optimistic, self._rescan_from
        lock_waits = 0
        for conflicts in itertools.count():
            self._is_exclusive = not is_optimistic or conflicts >= _OPTIMISTIC_TRIES
            replies: dict[Operation, Any] = {}
            began, batch = time.perf_counter(), None
            try:
                self._hear(self._store.database.begin(self._is_exclusive), self._clock())
                wants_rescan, batch = self._rescan_wanted, self._new_batch()
                done = self._commit(batch, operations, with_duties, replies)
            except Exception as error:
                self._store.rollback()
                if batch is not None and isinstance(error, Conflict):  # so nothing was written
                    self._cache.drop(batch.touched())
                    self._cache.doubt()
                    self._cache.contended.note_conflict(batch.changed.keys())
                    self._rescan_wanted = wants_rescan
                else:
                    self._forget()
                self._dispatcher.wake_all_queues()
                self.waiting.undo()
                self._rescan_from = rescan_from
                lock_waits += isinstance(error, Conflict) and error.is_wait
                if final := self._unless_worth_repeating(error, lock_waits):
                    self._recover(operations, with_duties, list(replies), final)
                    return
            else:
                if self.observer is not None and batch.changed:
                    self.observer(batch.changes(), time.perf_counter() - began)
                self._cache.trim(batch.loaded.union(batch.changed))
                self.left_over += operations[done:]
                self.reply(replies)
                return

    def _unless_worth_repeating(self, error: Exception, lock_waits: int) -> Exception | None:
        if isinstance(error, Conflict) and error.is_wait:
            is_hopeless = lock_waits >= _MOST_LOCK_WAITS
            return ShutOut(f"another process holds a lock: {error}") if is_hopeless else None
        if isinstance(error, Unavailable | DiskFull | BadDatabase) or self._is_exclusive:
            return error
        return None  # records read at different moments can disagree, and so break any rule

    def _new_batch(self) -> Batch:
        self._cache.drop(self._cache.contended.keys())  # so that reading one takes its turn
        now = self._clock()
        return Batch(self._store, self._cache, now, self._chance, self._settings, self.presence)

    def _commit(
        self,
        batch: Batch,
        operations: list[Operation],
        with_duties: bool,
        replies: dict[Operation, Any],
    ) -> int:
        """Gives how many of the operations it had time for."""
        store, database = self._store, self._store.database
        self._clock.take_part(batch)
        self.presence.arrive(batch.now)  # the wait for the lock may have been long
        if self.trouble is not None:
            self.presence.stay_absent(batch.now)
        preload(batch, operations)
        done, clock = 0, self._clock
        enough = clock() + _CALLS_TIME
        for done, operation in enumerate(operations, 1):  # noqa: B007
            self._apply(batch, operation, operation.step, replies)
            if clock() > enough:
                break
        if self._heard_until and not any(left.ends_work for left in operations[done:]):
            self.presence.heard_until = self._heard_until
        for departures in batch.shared.get(Departures, ()):
            self.waiting.note_departures(departures, batch.now)
        if with_duties:
            self._do_duties(batch, replies)
        else:
            self._cache.empty_queues.clear()
            self._dispatcher.wake_all_queues()
        activities.note_pauses(batch)
        dispatched = batch.mark()
        admission.settle(batch)
        self._dispatcher.note_late(batch, dispatched)
        noted = self._broken.note(batch) if with_duties and self._broken.unnoted else ()
        watchers = self.waiting.watchers
        self._check(batch, list(filter(watchers.__contains__, batch.changed)), replies)
        batch.flush()
        if database.is_optimistic:
            database.expect(batch.relied_on())
            database.leave_tasks(store.claimed_in - self._cache.empty_queues)
        database.commit()
        store.claimed_in.clear()
        if with_duties:
            self._changed_elsewhere.clear()
        self.waiting.keep()
        for key in noted:
            del self._broken.unnoted[key]
        for text in batch.errors:
            log.error("%s", text)
        self._cache.next_timer = min(self._cache.next_timer, batch.next_timer)
        if self.trouble is not None and with_duties:
            self._note_recovery(batch)
        return done

    def _note_recovery(self, batch: Batch) -> None:
        if isinstance(self.trouble, DiskFull) and not (
            batch.changed and batch.now - self._trouble_at > _FULL_DISK_MEMORY
        ):
            return
        if self._logged_at:
            log.warning("the engine can use its database again")
        self.trouble, self._logged_at = None, 0

    def _apply(
        self,
        batch: Batch,
        operation: Operation,
        step: Callable[[Batch], Any],
        replies: dict[Operation, Any],
    ) -> None:
        mark = batch.mark()
        try:
            reply = step(batch)
        except DATABASE_TROUBLE:
            raise
        except Refusal as refusal:
            batch.undo_to(mark)
            reply = refusal.with_traceback(None)
        if type(reply) is Watch:
            self.waiting.add(operation, reply, batch.now)
        elif type(reply) is Poll:
            self.waiting.add(operation, reply, batch.now)
            self._dispatcher.wake_queue(reply.queue)
        elif reply is not None:
            replies[operation] = reply

    def _do_duties(self, batch: Batch, replies: dict[Operation, Any]) -> None:
        now = batch.now
        if self._is_due_to_probe(now):
            self._clock.leave_mark(batch)
        if self._cache.next_timer <= now:
            timers.fire(batch, self._broken)
        if (database := self._store.database).has_mail:
            inbox.drain(batch, self._broken, self._is_exclusive and database.is_optimistic)
        if self._rescan_wanted and self._rescan_from <= now:
            self._rescan(batch, replies)
        elif self._changed_elsewhere:
            self._look_again(batch, self._changed_elsewhere, replies)
        timers.apply_new_effects(batch, self._broken)
        admission.settle(batch)
        self._dispatcher.run(batch, replies)
        if self.waiting.sweep_at <= now:
            over = self.waiting.sweep(now)
            preload_watched(batch, (operation.waits_for for operation in over))
            for operation in over:
                if operation not in replies and operation.waits_for is not None:
                    self._answer_waiter(batch, operation, operation.waits_for.otherwise, replies)

    def _rescan(self, batch: Batch, replies: dict[Operation, Any]) -> None:
        """Look again at all that is waited for, at a pace that leaves time for other work."""
        self._rescan_wanted = False
        pause = self.waiting.count * SECOND // _WATCHERS_RESCANNED_PER_SECOND
        self._rescan_from = batch.now + pause
        self._dispatcher.wake_all_queues()
        self._look_again(batch, None, replies)

    def _look_again(
        self, batch: Batch, keys: set[Any] | None, replies: dict[Operation, Any]
    ) -> None:
        """At those records, or with None at all."""
        for namespace in self.waiting.namespaces_of_unary_polls():
            key = Departures.key_for(namespace, "")
            if (keys is None or key in keys) and (departures := batch.get(Departures, key)):
                self.waiting.note_departures(departures, batch.now)
        watchers = self.waiting.watchers
        # In an order that does not depend on hashes, so that a simulation repeats.
        watched = list(watchers) if keys is None else sorted(watchers.keys() & keys, key=repr)
        preload_watched(batch, (next(iter(watchers[key].values())) for key in watched))
        self._check(batch, watched, replies)

    def _check(self, batch: Batch, keys: list[Any], replies: dict[Operation, Any]) -> None:
        watchers, records = self.waiting.watchers, self._cache.records
        for key in keys:
            is_open = getattr(records.get(key), "closed_at", None) == 0
            for operation, watch in list(watchers.get(key, {}).items()):
                if not (is_open and watch.is_for_close) and operation not in replies:
                    self._answer_waiter(batch, operation, watch.check, replies)

    def _answer_waiter(
        self,
        batch: Batch,
        operation: Operation,
        step: Callable[[Batch], Any],
        replies: dict[Operation, Any],
    ) -> None:
        mark = batch.mark()
        try:
            self._apply(batch, operation, step, replies)
        except Exception as error:
            if isinstance(error, DATABASE_TROUBLE) or not self._is_exclusive:
                raise
            batch.undo_to(mark)
            replies[operation] = calls.as_refusal(error)

    def _forget(self) -> None:
        self._cache.clear()
        self._rescan_wanted = True

    def _recover(
        self,
        operations: list[Operation],
        with_duties: bool,
        answered: list[Operation],
        error: Exception,
    ) -> None:
        if isinstance(error, EngineStopped):
            raise error
        if isinstance(error, Unavailable | BadDatabase | DiskFull):
            self._miss_time()
            self._note_trouble(calls.as_refusal(error))
        if isinstance(error, ShutOut):
            self.left_over += operations
        elif isinstance(error, BrokenRecord) and error.key not in self._broken:
            self._broken.set_aside(error.key, error.__cause__)
            self._run(operations, with_duties=False)  # the next turn goes on with those
        elif isinstance(error, Unavailable | BadDatabase) or not operations:
            # The commit may have happened. Request ids make it safe to send the calls again.
            self._pause(error)
            refusal = self.trouble or calls.as_refusal(error)
            self.reply(dict.fromkeys((*operations, *answered), refusal))
        elif len(operations) == 1 and not with_duties:
            self.reply({operations[0]: calls.as_refusal(error)})
        else:
            half = (len(operations) + 1) // 2
            for part in (operations[:half], operations[half:]):
                if part:
                    self._run(part, with_duties=False)

    def _pause(self, error: Exception) -> None:
        if not isinstance(error, DATABASE_TROUBLE):
            self._miss_time()
            cause = f"{type(error).__name__}: {error}"
            self._note_trouble(Unavailable(f"timers and dispatch are on hold: {cause}"), error)
        now = self._clock()
        self._duties_from = now + _PAUSE_AFTER_FAILURE

    def _miss_time(self) -> None:
        miss = self.presence.find_shut_out if self.trouble is None else self.presence.stay_absent
        miss(self._clock())

    def _note_trouble(self, trouble: Refusal, cause: Exception | None = None) -> None:
        self.trouble, self._trouble_at = trouble, self._clock()
        if self._trouble_at - self._logged_at > _REPEAT_LOG_AFTER:
            self._logged_at = self._trouble_at
            log.error("the engine is held up: %s", trouble, exc_info=cause)

    def take_all(self) -> list[Operation]:
        """The calls that it has not answered, once it has run its last turn."""
        left = [*self.unfinished, *self.waiting.all()]
        self.unfinished, self.waiting = deque(), Waiting()
        return left

    def reply(self, replies: dict[Operation, Any]) -> None:
        answered = []
        for operation, reply in replies.items():
            if reply is UNFINISHED:
                self.unfinished.append(operation)
            else:
                self.waiting.remove(operation)
                operation.call.reply = reply
                answered.append(operation.call)
        calls.deliver(answered)
