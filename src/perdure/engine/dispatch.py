"""Gives tasks to pollers. Tasks from this batch and from the backlog pass the same admission."""

from collections import deque
from typing import Any

from perdure.core.builds.rollout import OVERFLOW_AFTER, Verdict
from perdure.core.lease import Lease
from perdure.core.limit_counters import LINE
from perdure.core.namespace import Namespace
from perdure.core.queue import Queue
from perdure.core.record import Place, QueueKey, Record
from perdure.core.time import MILLISECOND, NEVER, Instant
from perdure.engine import claims
from perdure.engine.affinity import KEPT_FROM_ALL, KEPT_FROM_IDLE, Affinity
from perdure.engine.batch import Batch
from perdure.engine.isolation import Broken
from perdure.engine.operations import Operation, Poll
from perdure.engine.takers import Takers
from perdure.engine.throughput import Throughput
from perdure.engine.waiting import Waiting

_MOST_TASKS = 1000
_MOST_BYTES = 16 * 1024 * 1024


class Dispatcher:
    def __init__(self, waiting: Waiting, broken: Broken) -> None:
        self._waiting = waiting
        self._broken = broken
        # Queues that may have both a task and a poller, and from when.
        self._woken: dict[QueueKey, Instant] = {}
        self._bytes_left = 0
        self._throughput = Throughput()
        self.affinity = Affinity()
        self._helping: set[QueueKey] = set()  # where spare room may take what other engines keep

    def wake_queue(self, queue: QueueKey) -> None:
        self._woken[queue] = 0

    def wake_all_queues(self) -> None:
        self._woken = dict.fromkeys(self._waiting.pollers, 0)

    def due_at(self) -> Instant:
        return min(self.affinity.due_at(), min(self._woken.values(), default=NEVER))

    def counts_due_at(self) -> Instant:
        return self._throughput.due_at()

    def run(self, batch: Batch, replies: dict[Operation, Any]) -> None:
        fresh: dict[QueueKey, list[Place]] = {}
        for record in batch.changed_records():
            if (place := record.place()) and record.key not in self._broken and place[0][2] != LINE:
                fresh.setdefault(place[0], []).append(place)
            elif type(record) is Queue:
                self.wake_queue(record.key)
            elif type(record) is Namespace:  # its builds may have changed
                self._woken |= {key: 0 for key in self._waiting.pollers if key[0] == record.key}
        self._throughput.store_if_due(batch)
        for queue in self.affinity.take_due(batch.now):
            batch.cache.empty_queues.discard(queue)
            if queue in self._waiting.pollers:
                self._helping.add(queue)
                self.wake_queue(queue)
        due = [queue for queue, at in self._woken.items() if at <= batch.now]
        _note_empty_queues(batch, due)
        self._bytes_left = _MOST_BYTES
        for queue in dict.fromkeys((*due, *fresh)):
            self._woken.pop(queue, None)
            if (new := fresh.get(queue)) and new[0][4]:  # a sticky queue's tasks have no route
                self._throughput.note(batch.now, queue, len(new), 0)
            self._serve(batch, queue, fresh.get(queue, []), replies)
        self._helping -= batch.cache.empty_queues
        is_shared = batch.store.database.is_shared()
        batch.store.kept_routes = self.affinity.own_routes(batch.now) if is_shared else set()

    def note_late(self, batch: Batch, mark: int) -> None:
        """Tasks that a limit has let in since `run` are for the next turn."""
        for _, record in batch.changes(mark):
            if record and (place := record.place()) and place[0][2] != LINE:
                batch.cache.empty_queues.discard(place[0])
                self.wake_queue(place[0])

    def _serve(
        self, batch: Batch, queue: QueueKey, fresh: list[Place], replies: dict[Operation, Any]
    ) -> None:
        # Only what may start now is looked at, however many polls and tasks wait.
        most = len(fresh) if queue in batch.cache.empty_queues else _MOST_TASKS
        if not most:
            return
        state = batch.get(Queue, queue) if queue in self._waiting.pollers else None
        most = most if state is None else state.admit(most, batch.now)[1]
        polls = self._live_polls(batch, queue, most + 1, replies)  # a spare shows that some wait
        room = _room(polls, most)
        kept_before = batch.now - KEPT_FROM_ALL
        stored, is_all = self._backlog(batch, queue, room, kept_before)
        if queue in self._helping and len(stored) < (spare := room - len(fresh)):
            kept_before = batch.now - KEPT_FROM_IDLE
            stored, is_all = self._backlog(batch, queue, spare, kept_before)
        places, known = sorted(stored + fresh), Takers(batch, queue)
        is_choosy = not known.are_all(polls, {place[4] for place in places[:room]})
        if is_choosy:
            most = _MOST_TASKS if state is None else state.admit(_MOST_TASKS, batch.now)[1]
            polls = self._live_polls(batch, queue, _MOST_TASKS + 1, replies)
            places, room = self._wanted(batch, queue, places, polls, known, kept_before), most
        hands = _deal(places, room, polls, known if is_choosy else None, batch.preferred_leases)
        dealt = [place for hand in hands.values() for place in hand]
        claims.preload(batch, dealt)
        if sum(self._hold_back(batch, place) for place in dealt):
            self._woken[queue] = batch.now + MILLISECOND
            batch.cache.empty_queues.discard(queue)
            return
        taken = sum(self._hand_over(batch, *hand, polls, replies) for hand in hands.items())
        if taken and batch.store.database.is_shared():
            self.affinity.note_dealt(dealt, batch.now)
        if taken and dealt[0][4]:
            self._throughput.note(batch.now, queue, 0, taken)
        if state is not None and taken and state.rate() is not None:
            state = state.admit(taken, batch.now)[0]
            batch.put(state)
        if is_all and taken == len(stored) + len(fresh):
            batch.cache.empty_queues.add(queue)
            return
        batch.cache.empty_queues.discard(queue)
        knows_none_left = is_choosy and taken == len(dealt) < room and len(polls) <= _MOST_TASKS
        if not knows_none_left and any(operation not in replies for operation in polls):
            self._woken[queue] = state.opens_at() if state else 0
        elif known.has_put_off:
            self._woken[queue] = batch.now + OVERFLOW_AFTER // 4

    def _hold_back(self, batch: Batch, place: Place) -> bool:
        try:
            return claims.hold_back(batch, place)
        except Exception as error:
            self._broken.take_blame(batch, batch.mark(), place[3], error)
            return True

    def _wanted(
        self,
        batch: Batch,
        queue: QueueKey,
        first: list[Place],
        polls: dict[Operation, Poll],
        known: Takers,
        kept_before: Instant,
    ) -> list[Place]:
        """With the first tasks of each route that some poll knows, however far back they are."""
        found = set(first)
        for route in () if queue in batch.cache.empty_queues else batch.store.routes(queue):
            takers = {one: poll for one, poll in polls.items() if known.verdict(poll, route)}
            room = _room(takers, _MOST_TASKS)
            found.update(self._backlog(batch, queue, room, kept_before, route)[0])
        return sorted(found)

    def _live_polls(
        self, batch: Batch, queue: QueueKey, most: int, replies: dict[Operation, Any]
    ) -> dict[Operation, Poll]:
        live: dict[Operation, Poll] = {}
        for operation, poll in self._waiting.pollers.get(queue, {}).items():
            if len(live) == most:
                break
            if operation in replies:
                continue
            lease = poll.lease
            is_over = operation.call.abandoned or operation.deadline <= batch.now
            if is_over or (lease and batch.get(Lease, lease) is None):
                replies[operation] = poll.otherwise(batch)
            else:
                live[operation] = poll
        return live

    def _backlog(
        self,
        batch: Batch,
        queue: QueueKey,
        room: int,
        kept_before: Instant,
        route: str | None = None,
    ) -> tuple[list[Place], bool]:
        """The first stored tasks that this batch has not changed, and whether there are no more."""
        if queue in batch.cache.empty_queues:
            return [], True
        limit = room
        while room:
            rows = batch.store.backlog(queue, limit, route, kept_before)
            places = [p for p in rows if p[3] not in batch.changed and p[3] not in self._broken]
            if len(rows) < limit or len(places) >= room:
                return places, len(rows) < limit
            limit *= 2
        return [], False

    def _hand_over(
        self,
        batch: Batch,
        operation: Operation,
        places: list[Place],
        polls: dict[Operation, Poll],
        replies: dict[Operation, Any],
    ) -> int:
        poll = polls[operation]
        started: list[Record] = []
        for place in places:
            if self._bytes_left <= 0:
                break
            mark = batch.mark()
            try:
                record, size = claims.claim(batch, place, poll.worker)
            except Exception as error:
                self._broken.take_blame(batch, mark, place[3], error)
            else:
                started.append(record)
                self._bytes_left -= size
        if started:
            replies[operation] = poll.deliver(batch, started)
        return len(started)


def _room(polls: dict[Operation, Poll], most: int) -> int:
    return min(sum(poll.most for poll in polls.values()), most, _MOST_TASKS)


def _deal(
    places: list[Place],
    most: int,
    polls: dict[Operation, Poll],
    known: Takers | None,
    preferred: dict[int, int],
) -> dict[Operation, list[Place]]:
    """To each poll in turn, so that a burst spreads over the workers. But a workflow's step goes
    to the worker that holds the run, which can then advance it in one commit."""
    if known is None and len(polls) == 1:
        return {operation: places[: min(most, poll.most)] for operation, poll in polls.items()}
    hands: dict[Operation, list[Place]] = {}
    seats = deque(polls.items())
    for place in places:
        if not (seats and most):
            break
        seat: tuple[Operation, Poll] | None = seats[0]
        lease = preferred.get(place[3])
        if known is not None or (lease and lease != seats[0][1].lease):
            able = list(seats) if known is None else _keenest(seats, known, place)
            seat = next((one for one in able if one[1].lease == lease), able[0] if able else None)
        if seat is not None:
            seats.remove(seat)
            (hand := hands.setdefault(seat[0], [])).append(place)
            most -= 1
            if len(hand) < seat[1].most:
                seats.append(seat)
    return hands


def _keenest(
    seats: deque[tuple[Operation, Poll]], takers: Takers, place: Place
) -> list[tuple[Operation, Poll]]:
    keenness = [takers.keenness(poll, place) for _, poll in seats]
    best = max(*keenness, Verdict.LATE)
    return [seat for seat, keen in zip(seats, keenness, strict=True) if keen is best]


def _note_empty_queues(batch: Batch, queues: list[QueueKey]) -> None:
    """Ahead of reading their backlogs, since most pollers wait on an empty queue."""
    names: dict[tuple[str, int], list[str]] = {}
    for namespace, name, type in set(queues) - batch.cache.empty_queues:
        names.setdefault((namespace, type), []).append(name)
    for (namespace, type), unknown in names.items():
        if len(unknown) > 1 or batch.store.database.is_optimistic:
            claims.note_empty_queues(batch, namespace, type, unknown)
