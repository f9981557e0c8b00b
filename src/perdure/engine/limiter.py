"""Keeps the counters' counts true, whatever has happened to their activities."""

from contextlib import suppress

from msgspec import DecodeError
from msgspec.structs import replace

from perdure.core import declaring, limit_counters
from perdure.core.activity import rows
from perdure.core.activity.state import RUNNING, Activity, Standing
from perdure.core.limit_counters import LimitCounter, Rule
from perdure.core.namespace import Namespace
from perdure.core.time import MINUTE, Instant
from perdure.engine.batch import Batch

_MOST_LET_IN = 500
_MOST_TIMERS_READ = 5000
_IDLE_CHECK = MINUTE


def missing_counters(batch: Batch, activity: Activity) -> list[str]:
    """Those of an operator's limits on its type or its queue, which its code knows nothing of."""
    namespace = batch.get(Namespace, activity.namespace)
    if namespace is None or not namespace.limits:
        return []
    options, known = activity.options, namespace.limits
    by_fairness = limit_counters.of_fairness(options.queue)
    return [
        limit_counters.by_key(name, options.priority.fairness_key) if name is by_fairness else name
        for name in (activity.type, limit_counters.of_queue(options.queue), by_fairness)
        if name in known
        and known[name].by_operator is not None
        and all(limit_counters.limit_and_key(one)[0] != name for one in activity.counters)
    ]


def must_queue_again(batch: Batch, activity: Activity) -> bool:
    """For one that has tickets: a limit has been set, lowered or put on hold since it got them."""
    for name in activity.counters[: activity.tickets]:
        with suppress(DecodeError):
            counter = batch.get(LimitCounter, LimitCounter.key_for(activity.namespace, name))
            most = _rule_of(batch, activity.namespace, name).concurrent
            if counter is not None and (
                counter.held_until > batch.now
                or (most is not None and counter.tickets + counter.running > most)
            ):
                return True
    return bool(missing_counters(batch, activity))


def _rule_of(batch: Batch, namespace: str, counter: str) -> Rule:
    found = batch.get(Namespace, namespace)
    limit = found.limits.get(limit_counters.limit_and_key(counter)[0]) if found else None
    return limit.rule() if limit else Rule()


def _counted_anew(batch: Batch, key: tuple[str, str, str]) -> LimitCounter:
    batch.flush()
    batch.store.discard(LimitCounter, key)
    counter = LimitCounter(key, batch.now + _IDLE_CHECK)
    batch.put(counter := replace(counter, waiting=len(batch.store.backlog(counter.line(), 2**31))))
    name = limit_counters.limit_and_key(key[2])[0]
    batch.errors.append(
        f"the counts of the limit {name!r} were damaged, and begin anew "
        "without the attempts that it had already let in"
    )
    return counter


class _Tally:
    """A counter's counts while a batch works on them."""

    def __init__(self, batch: Batch, key: tuple[str, str, str]) -> None:
        try:
            stored = batch.get(LimitCounter, key)
        except DecodeError:
            stored = _counted_anew(batch, key)
        self.is_new = stored is None
        self.counter = counter = stored or LimitCounter(key, batch.now + _IDLE_CHECK)
        self.rule = _rule_of(batch, key[1], key[2])
        self.tickets, self.running, self.waiting = counter.tickets, counter.running, counter.waiting
        self.surcharge = counter.surcharge
        self.starts = 0  # what they cost

    def add_tickets(self, count: int, cost: int) -> None:
        self.tickets += count
        self.surcharge += count * (cost - 1)

    def current(self, now: int) -> LimitCounter:
        self.tickets, self.running = max(self.tickets, 0), max(self.running, 0)  # see _counted_anew
        self.surcharge = self.surcharge if self.tickets else 0
        counter = replace(
            self.counter,
            tickets=self.tickets,
            running=self.running,
            waiting=self.waiting,
            surcharge=self.surcharge,
        )
        if self.starts:
            counter, self.starts = counter.started(self.rule, self.starts, now), 0
        self.counter = counter
        return counter

    def room(self, now: int, cost: int) -> int:
        return self.current(now).room(self.rule, now, cost)


class Limiter:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._tallies: dict[tuple[str, str], _Tally] = {}

    def _tally(self, namespace: str, counter: str) -> _Tally:
        tally = self._tallies.get((namespace, counter))
        if tally is None:
            tally = _Tally(self._batch, LimitCounter.key_for(namespace, counter))
            self._tallies[namespace, counter] = tally
        return tally

    def settle(self, changed: list[Activity], deleted: list[Activity]) -> None:
        batch = self._batch
        for activity in changed:
            if activity.standing is Standing.OUTSIDE and activity.is_ready():
                self._recall_rules(activity)
        sets = {(activity.namespace, activity.counters) for activity in (*changed, *deleted)}
        batch.try_preload(
            LimitCounter,
            {LimitCounter.key_for(name, counter) for name, some in sets for counter in some},
        )
        for activity in deleted:
            self._leave(activity)
        # Those that leave go first, so that those that come find the room.
        arriving = [activity for activity in map(self._account, changed) if activity is not None]
        for activity in arriving:
            for name in missing_counters(batch, activity):
                activity = replace(
                    activity, counters=limit_counters.with_counter(activity.counters, name)
                )
            if activity.type in activity.counters:
                tally = self._tally(activity.namespace, activity.type)
                if tally.is_new:
                    self.count_running(activity.namespace, activity.type)
            self._advance(activity, 0)
        self.finish()

    def _recall_rules(self, activity: Activity) -> None:
        namespace = self._batch.get(Namespace, activity.namespace)
        names = {limit_counters.limit_and_key(counter)[0] for counter in activity.counters}
        if namespace and not names <= namespace.limits.keys():
            declared = declaring.asked_in(rows.input_of(self._batch, activity).header)
            declaring.recall(self._batch, namespace, declared)

    def count_running(self, namespace: str, type: str) -> None:
        """Bring the attempts that began before their type had a limit under it."""
        batch, tally = self._batch, self._tally(namespace, type)
        tally.is_new = False
        batch.flush()
        keys = batch.store.maybe_running(namespace, type, _MOST_TIMERS_READ)
        batch.try_preload(Activity, keys)
        for activity in filter(None, (batch.peek(Activity, key) for key in sorted(keys))):
            if activity.phase in RUNNING and type not in activity.counters:
                names = limit_counters.with_counter(activity.counters, type)
                batch.put(replace(activity, counters=names, standing=Standing.RUNNING))
                tally.running += 1

    def release(self, activity: Activity) -> Activity:
        """Gives it as no counter counts it, so that its counters can change."""
        self._leave(activity)
        self.finish()
        return replace(activity, standing=Standing.OUTSIDE, tickets=0)

    def correct(self, activity: Activity, counter: str, change: int) -> None:
        """The running attempt has cost that much more than its counter has counted."""
        tally, now = self._tally(activity.namespace, counter), self._batch.now
        tally.counter = tally.current(now).corrected(tally.rule, activity.started_at, change, now)

    def hold(self, activity: Activity, until: Instant) -> None:
        for counter in activity.counters:
            tally = self._tally(activity.namespace, counter)
            tally.counter = replace(tally.counter, held_until=max(tally.counter.held_until, until))

    def _account(self, activity: Activity) -> Activity | None:
        """Gives it back if it is ready, and has yet to come to its first counter."""
        standing = activity.standing
        if standing is Standing.QUEUED and activity.phase in RUNNING:
            for counter in activity.counters:
                tally = self._tally(activity.namespace, counter)
                tally.add_tickets(-1, cost := activity.cost_at(counter))
                tally.running += 1
                tally.starts += cost
            self._batch.put(replace(activity, standing=Standing.RUNNING))
            return None
        if standing is Standing.RUNNING and activity.phase in RUNNING:
            return None
        is_ready = activity.is_ready()
        if standing is Standing.QUEUED and is_ready:
            if not must_queue_again(self._batch, activity):
                return None
        elif standing is Standing.OUTSIDE:
            return activity if is_ready else None
        self._leave(activity)
        activity = replace(activity, standing=Standing.OUTSIDE, tickets=0)
        self._batch.put(activity)
        return activity if is_ready else None

    def _leave(self, activity: Activity) -> None:
        for position, counter in enumerate(activity.counters if activity.standing else ()):
            if activity.standing is Standing.RUNNING:
                self._tally(activity.namespace, counter).running -= 1
            elif position < activity.tickets:
                self._tally(activity.namespace, counter).add_tickets(-1, activity.cost_at(counter))
            elif position == activity.tickets:
                self._tally(activity.namespace, counter).waiting -= 1

    def _advance(self, activity: Activity, tickets: int) -> None:
        for counter in activity.counters[tickets:]:
            tally = self._tally(activity.namespace, counter)
            cost = activity.cost_at(counter)
            if tally.waiting or tally.room(self._batch.now, cost) < 1:
                tally.waiting += 1
                break
            tally.add_tickets(1, cost)
            tickets += 1
        self._batch.put(replace(activity, standing=Standing.QUEUED, tickets=tickets))

    def wake(self, counter: LimitCounter) -> None:
        tally, now = self._tally(*counter.key[1:]), self._batch.now
        if not counter.is_idle(tally.rule, now):
            tally.counter = replace(counter, check_at=now + _IDLE_CHECK)
            self.finish()
        else:
            self._batch.remove(counter)

    def finish(self) -> None:
        batch, now = self._batch, self._batch.now
        for tally in list(self._tallies.values()):
            if tally.waiting:
                self._let_in(tally)
        for tally in self._tallies.values():
            counter = tally.current(now)
            if counter.waiting:
                has_room = tally.room(now, counter.next_cost) > 0
                room_at = now if has_room else counter.next_room_at(tally.rule, now)
                counter = replace(
                    counter, check_at=min(counter.check_at, room_at or counter.check_at)
                )
            batch.put(counter)

    def _let_in(self, tally: _Tally) -> None:
        batch = self._batch
        room = min(tally.room(batch.now, tally.counter.next_cost), tally.waiting, _MOST_LET_IN)
        if room < 1:
            return
        batch.flush()
        keys = [place[3] for place in batch.store.backlog(tally.counter.line(), room)]
        batch.preload(Activity, keys)
        for key in keys:
            activity = batch.get(Activity, key)
            # A step of this batch may have changed it, and that is settled later.
            if (
                activity is not None
                and (place := activity.place())
                and place[0] == tally.counter.line()
            ):
                if (cost := activity.cost_at(tally.counter.key[2])) != tally.counter.next_cost:
                    tally.counter = replace(tally.counter, next_cost=cost)
                if tally.room(batch.now, cost) < 1:  # cheaper ones must not starve it
                    break
                tally.waiting -= 1
                tally.add_tickets(1, cost)
                self._advance(activity, activity.tickets + 1)
