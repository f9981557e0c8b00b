"""Keeps a queued task on the engine that stored it, if that engine's workers have been taking such.

Its caller waits there, and its run is warm there, so elsewhere it would cost about twice as much.
An engine with room to spare takes it once it has waited a little. After a second, any does.
"""

from perdure.core.record import Place, QueueKey
from perdure.core.time import MILLISECOND, NEVER, SECOND, Instant

KEPT_FROM_IDLE = 100 * MILLISECOND
KEPT_FROM_ALL = SECOND
_LOOK_INTERVAL = 50 * MILLISECOND


class Affinity:
    def __init__(self) -> None:
        self._served_at: dict[tuple[QueueKey, str], Instant] = {}
        # Queues in which others keep tasks: when to look next, and when they last said so.
        self._elsewhere: dict[QueueKey, tuple[Instant, Instant]] = {}

    def note_dealt(self, places: list[Place], now: Instant) -> None:
        self._served_at.update({(place[0], place[4]): now for place in places if place[4]})

    def own_routes(self, now: Instant) -> set[tuple[QueueKey, str]]:
        served = self._served_at.items()
        self._served_at = {route: at for route, at in served if abs(now - at) < KEPT_FROM_ALL}
        return set(self._served_at)

    def note_kept(self, queue: QueueKey, now: Instant) -> None:
        look_at, _ = self._elsewhere.get(queue, (now + KEPT_FROM_IDLE, 0))
        self._elsewhere[queue] = look_at, now

    def due_at(self) -> Instant:
        return min(self._elsewhere.values(), default=(NEVER,))[0]

    def take_due(self, now: Instant) -> list[QueueKey]:
        """The queues that may have tasks for an idle worker."""
        due = [queue for queue, (look_at, _) in self._elsewhere.items() if look_at <= now]
        for queue in due:
            _, told_at = self._elsewhere.pop(queue)
            if now - told_at < KEPT_FROM_ALL:
                self._elsewhere[queue] = now + _LOOK_INTERVAL, told_at
        return due
