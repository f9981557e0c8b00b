"""Why an open activity is not getting on."""

import difflib
from collections.abc import Callable

from temporalio.api.failure.v1 import Failure

from perdure.core import failures
from perdure.core.activity.state import ACTIVITY_QUEUE, PAUSED, SCHEDULED, Activity
from perdure.core.lease import Lease
from perdure.core.queue import Queue
from perdure.core.record import QueueKey
from perdure.core.time import SECOND, Instant
from perdure.engine import Batch, Reader
from perdure.protocol.messages import Wait


class Diagnosis:
    def __init__(
        self, leases: list[Lease], load_queue: Callable[[QueueKey], Queue | None], now: Instant
    ) -> None:
        self._leases = [lease for lease in leases if lease.expires_at > now]
        self._load_queue = load_queue
        self._now = now
        self._by_name: dict[tuple[QueueKey, str], Wait | None] = {}

    def of(self, activity: Activity) -> Wait | None:
        if activity.closed_at:
            return None
        if activity.phase is PAUSED:
            return Wait("paused", "it is paused")
        seconds_left = (activity.due_at - self._now) / SECOND
        if activity.phase is SCHEDULED:
            if seconds_left > 0 and not activity.pickups:
                return Wait("delayed", f"it starts in {seconds_left:.0f} s")
            name = (activity.namespace, activity.options.queue, ACTIVITY_QUEUE), activity.type
            if name not in self._by_name:
                self._by_name[name] = self._of_queue(*name)
            if wait := self._by_name[name]:
                return wait
        if activity.attempt == 1:
            return None
        error = failures.headline(Failure.FromString(activity.last_failure))
        after = f"; the next starts in {seconds_left:.0f} s" if seconds_left > 0 else ""
        return Wait("failing", f"attempt {activity.attempt - 1} failed with {error[:300]}{after}")

    def _of_queue(self, key: QueueKey, type: str) -> Wait | None:
        namespace, name, _ = key
        queue = self._load_queue(key) or Queue(key)
        if queue.rate() == 0:
            return Wait("rate_limited", f"the rate limit of queue {name!r} is zero")
        if queue.recent_pollers(self._now):
            return None  # workers on Temporal's SDKs do not say what they know
        here = [lease.serves for lease in self._leases if lease.namespace == namespace]
        known = {type for serves in here for type in serves.get(name, ())}
        if type in known:
            return None
        elsewhere = next((q for serves in here for q in serves if type in serves[q]), None)
        hint = f"; a worker on queue {elsewhere!r} has it" if elsewhere else ""
        if not known:
            return Wait("no_worker", f"no worker is polling queue {name!r}{hint}")
        if close := difflib.get_close_matches(type, known, n=1):
            hint = hint or f"; did you mean {close[0]!r}?"
        return Wait("unknown_name", f"no worker on queue {name!r} knows {type!r}{hint}")


def in_batch(batch: Batch) -> Diagnosis:
    """One for the whole batch, since many waits can run out together."""
    if Diagnosis not in batch.shared:
        leases = batch.all(Lease)
        batch.shared[Diagnosis] = Diagnosis(leases, lambda key: batch.get(Queue, key), batch.now)
    diagnosis: Diagnosis = batch.shared[Diagnosis]
    return diagnosis


def in_reader(reader: Reader, now: Instant) -> Diagnosis:
    return Diagnosis(reader.load_all(Lease), lambda key: reader.load(Queue, key), now)
