"""Why an open execution is not getting on."""

import difflib

from temporalio.api.failure.v1 import Failure

from perdure.core import failures, gates
from perdure.core.activity.state import ACTIVITY_QUEUE, PAUSED, SCHEDULED, Activity
from perdure.core.lease import Lease
from perdure.core.queue import Queue
from perdure.core.record import QueueKey
from perdure.core.time import SECOND, Instant
from perdure.core.workflow.state import WORKFLOW_QUEUE, Workflow
from perdure.engine import Batch, Reader
from perdure.protocol.messages import Wait


class Diagnosis:
    def __init__(self, reader: Reader, now: Instant) -> None:
        self._reader = reader
        self._leases = [lease for lease in reader.load_all(Lease) if lease.expires_at > now]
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
            if activity.standing and activity.tickets < len(activity.gates):
                name, key = gates.limit_and_key(activity.gates[activity.tickets])
                of_key = "" if key is None else f" for the key {key!r}"
                return Wait("limited", f"the limit {name!r} is reached{of_key}")
            queue = (activity.namespace, activity.options.queue, ACTIVITY_QUEUE)
            if wait := self._of_name(queue, activity.type):
                return wait
        if activity.attempt == 1:
            return None
        error = failures.headline(Failure.FromString(activity.last_failure))
        after = f"; the next starts in {seconds_left:.0f} s" if seconds_left > 0 else ""
        return Wait("failing", f"attempt {activity.attempt - 1} failed with {error[:300]}{after}")

    def of_workflow(self, workflow: Workflow) -> Wait | None:
        if workflow.closed_at:
            return None
        if workflow.backing_off:
            return Wait(
                "delayed", f"it starts in {(workflow.begins_at - self._now) / SECOND:.0f} s"
            )
        queue = (workflow.namespace, workflow.queue, WORKFLOW_QUEUE)
        if workflow.task is not None and (wait := self._of_name(queue, workflow.type)):
            return wait
        if workflow.task_failure:
            error = failures.headline(Failure.FromString(workflow.task_failure))
            return Wait("blocked", f"it is blocked by {error[:1000]}")
        for step in (
            self._reader.activities_of(workflow.key, True, 0, "") if workflow.activities else ()
        ):
            if wait := self.of(step):
                return Wait(wait.kind, f"its step {step.type}: {wait.text}")
        return None

    def _of_name(self, key: QueueKey, type: str) -> Wait | None:
        if (key, type) not in self._by_name:
            self._by_name[key, type] = self._of_queue(key, type)
        return self._by_name[key, type]

    def _of_queue(self, key: QueueKey, type: str) -> Wait | None:
        namespace, name, queue_type = key
        queue = self._reader.load(Queue, key) or Queue(key)
        if queue.rate() == 0:
            return Wait("rate_limited", f"the rate limit of queue {name!r} is zero")
        if queue.recent_pollers(self._now):
            return None  # workers on Temporal's SDKs do not say what they know
        here = [lease.names(queue_type) for lease in self._leases if lease.namespace == namespace]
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
        batch.shared[Diagnosis] = Diagnosis(batch.read(), batch.now)
    diagnosis: Diagnosis = batch.shared[Diagnosis]
    return diagnosis
