"""Why an open execution is not getting on."""

import difflib
import functools

from temporalio.api.failure.v1 import Failure

from perdure import query
from perdure.core import failures, limit_counters, routes, trouble
from perdure.core.activity.state import PAUSED, SCHEDULED, Activity
from perdure.core.builds.rollout import Rollout
from perdure.core.builds.state import Build
from perdure.core.lease import Lease
from perdure.core.namespace import Namespace
from perdure.core.nexus import deliveries
from perdure.core.nexus.state import Delivery, Operation, Stage
from perdure.core.queue import POLLER_MEMORY, Queue
from perdure.core.record import ACTIVITY_QUEUE, WORKFLOW_QUEUE, QueueKey
from perdure.core.time import SECOND, Instant
from perdure.core.workflow import capacity
from perdure.core.workflow.state import Child, Status, Workflow
from perdure.engine import Batch, Reader
from perdure.protocol.messages import Notes, Wait

_MOST_DESCENDANTS = 20
_OTHER_KIND = {
    ACTIVITY_QUEUE: (WORKFLOW_QUEUE, "activities", "a workflow"),
    WORKFLOW_QUEUE: (ACTIVITY_QUEUE, "workflows", "an activity"),
}
_IS_OPEN = query.Comparison(
    query.Field("ExecutionStatus", "Keyword"), "in", (Status.RUNNING.value, Status.PAUSED.value)
)


class Diagnosis:
    def __init__(self, reader: Reader, now: Instant) -> None:
        self._reader = reader
        self._leases = [lease for lease in reader.load_all(Lease) if lease.expires_at > now]
        self._now = now
        self._load, self._load_all = functools.cache(reader.load), functools.cache(reader.load_all)
        self._by_route: dict[tuple[QueueKey, str], Wait | None] = {}
        self._by_name: dict[tuple[QueueKey, str, str], Wait | None] = {}

    def of(self, activity: Activity) -> Wait | None:
        if activity.closed_at:
            return None
        if activity.phase is PAUSED:
            return Wait("paused", "it is paused")
        seconds_left = (activity.due_at - self._now) / SECOND
        if activity.phase is SCHEDULED:
            if activity.waits_for_run:
                return Wait("paused", "its workflow is paused")
            if activity.straggles:
                worker = activity.worker.identity
                return Wait(
                    "straggling", f"its last attempt has yet to stop on the worker {worker}"
                )
            if seconds_left > 0 and not activity.pickups:
                return Wait("delayed", f"it starts in {seconds_left:.0f} s")
            if activity.standing and activity.tickets < len(activity.counters):
                name, key = limit_counters.limit_and_key(activity.counters[activity.tickets])
                of_key = "" if key is None else f" for the key {key!r}"
                return Wait("limited", f"the limit {name!r} is reached{of_key}")
            queue = (activity.namespace, activity.options.queue, ACTIVITY_QUEUE)
            if wait := self._of_name(queue, activity.type, activity.origin):
                return wait
            if wait := self._of_build(
                queue, routes.route(activity.type, activity.origin, activity.hold)
            ):
                return wait
        if trouble.failure_of(activity) is None:
            is_waiting = activity.phase is SCHEDULED and seconds_left > 0
            return Wait("delayed", f"it goes on in {seconds_left:.0f} s") if is_waiting else None
        error = failures.headline(Failure.FromString(activity.last_failure))
        after = f"; the next starts in {seconds_left:.0f} s" if seconds_left > 0 else ""
        return Wait("failing", f"attempt {activity.attempt - 1} failed with {error[:300]}{after}")

    def of_workflow(self, workflow: Workflow) -> Wait | None:
        """Its own trouble, or else that of one of its nearest descendants."""
        family = [workflow]
        for member in family:
            if wait := self._of_run(member):
                whose = "" if member is workflow else f"its child {member.type} (id {member.id}): "
                return Wait(wait.kind, whose + wait.text)
            family += self._children(member, _MOST_DESCENDANTS + 1 - len(family))
        return None

    def _children(self, parent: Workflow, most: int) -> list[Workflow]:
        if parent.closed_at or not (parent.children and most):
            return []
        ids = tuple(child.id for child in self._reader.load_all(Child, parent.key)[:most])
        if not ids:
            return []
        named = query.Comparison(query.Field("WorkflowId", "Keyword"), "in", ids)
        where = query.All((named, _IS_OPEN))
        rows = self._reader.page(Workflow, parent.namespace, where, None, most)
        return [row.record for row in rows if row.record and row.record.parent]

    def _of_run(self, workflow: Workflow) -> Wait | None:
        if workflow.closed_at:
            return None
        if workflow.pause is not None:
            return Wait("paused", ": ".join(filter(None, ("it is paused", workflow.pause.reason))))
        if workflow.is_held:
            return Wait("blocked", capacity.reached(workflow))
        if workflow.backing_off:
            return Wait(
                "delayed", f"it starts in {(workflow.begins_at - self._now) / SECOND:.0f} s"
            )
        queue = (workflow.namespace, workflow.queue, WORKFLOW_QUEUE)
        wait = (
            None if workflow.task is None else self._of_name(queue, workflow.type, workflow.origin)
        )
        if workflow.task_failure:
            error = failures.headline(Failure.FromString(workflow.task_failure))[:1000]
            if wait is None:
                own, refused = workflow.build, workflow.refused
                hint = f"; the build {own} can replay it, and has no worker"
                is_stranded = own and refused and own not in refused
                return Wait(
                    "blocked",
                    f"it is blocked by {error.rstrip('.') + hint if is_stranded else error}",
                )
            if wait.kind == "no_worker":
                return Wait(wait.kind, f"{wait.text}; it was blocked by {error}")
        if wait is None and workflow.place() is not None:
            wait = self._of_build(queue, workflow.route())
        if wait is not None:
            return wait
        for step in (
            self._reader.activities_of(workflow.key, True, 0, "") if workflow.activities else ()
        ):
            if wait := self.of(step):
                return Wait(wait.kind, f"its step {step.type}: {wait.text}")
        most = min(workflow.operations, _MOST_DESCENDANTS)
        for operation in self._reader.open_operations(workflow.key, most) if most else ():
            wait = self._of_delivery(self._load(Delivery, operation.start))
            if wait := wait or self._of_cancellation(operation):
                return Wait(wait.kind, f"its operation {operation.type}: {wait.text}")
        return None

    def _of_cancellation(self, operation: Operation) -> Wait | None:
        asked = operation.cancellation
        delivery = self._load(Delivery, asked.delivery) if asked and asked.delivery else None
        if delivery is not None and delivery.stage is Stage.FAILED:
            error = failures.headline(Failure.FromString(delivery.last_failure))
            return Wait("failing", f"its handler could not be told to cancel: {error[:300]}")
        wait = self._of_delivery(delivery)
        return wait and Wait(wait.kind, f"its handler has yet to be told to cancel: {wait.text}")

    def _of_delivery(self, delivery: Delivery | None) -> Wait | None:
        if delivery is None or delivery.is_over():
            return None
        if why := deliveries.why_waiting(delivery, self._load, self._now):
            return Wait("no_worker", why)
        if not delivery.last_failure:
            return None
        error = failures.headline(Failure.FromString(delivery.last_failure))
        return Wait("failing", f"attempt {delivery.attempts} failed with {error[:300]}")

    def _of_build(self, key: QueueKey, route: str) -> Wait | None:
        """The one build that may take the task has no worker, or none has been chosen."""
        if (key, route) not in self._by_route:
            self._by_route[key, route] = self._missing_build(key, route)
        return self._by_route[key, route]

    def _missing_build(self, key: QueueKey, route: str) -> Wait | None:
        namespace, hold = self._load(Namespace, key[0]), routes.hold_of(route)
        if namespace is None:
            return None
        rollout, builds = Rollout(namespace, self._load), self._load_all(Build, key[0])
        if hold.mode == routes.BOUND:
            name = next((one.name for one in builds if routes.tag_of(one.name) == hold.tag), None)
            why = "it stays with"
        else:
            name = rollout.version_for(key, hold) or rollout.choice(key, route).first
            why = "it is for the current"
        if name is None:
            if any(one.deployment and self._is_alive(one, key, route) for one in builds):
                return Wait("no_worker", f"no version with the queue {key[1]!r} is current")
        elif not any(one.name == name and self._is_alive(one, key, route) for one in builds):
            return Wait("no_worker", f"{why} build {name}, which has no worker")
        return None

    def _is_alive(self, build: Build, key: QueueKey, route: str) -> bool:
        is_recent = not build.deployment or self._now - build.polled_at < POLLER_MEMORY
        return is_recent and build.knows(key, route, is_live=True)

    def _of_name(self, key: QueueKey, type: str, origin: str) -> Wait | None:
        if (key, type, origin) not in self._by_name:
            self._by_name[key, type, origin] = self._of_queue(key, type, origin)
        return self._by_name[key, type, origin]

    def _of_queue(self, key: QueueKey, type: str, origin: str) -> Wait | None:
        namespace, name, queue_type = key
        queue = self._reader.load(Queue, key) or Queue(key)
        if queue.rate() == 0:
            return Wait("rate_limited", f"the rate limit of queue {name!r} is zero")
        leases = [lease for lease in self._leases if lease.namespace == namespace]
        native = {lease.identity for lease in leases if name in lease.workflows}
        if queue.recent_pollers(self._now).keys() - (
            native if queue_type == WORKFLOW_QUEUE else set()
        ):
            return None  # workers on Temporal's SDKs do not say what they know
        here = [lease.names(queue_type) for lease in leases]
        known = {type for serves in here for type in serves.get(name, ())}
        route, served = routes.route(type, origin), [lease.served(key) for lease in leases]
        if takers := [a for a, one in zip(leases, served, strict=True) if one and one.takes(route)]:
            polling = queue.recent_pollers(self._now)
            if queue_type == WORKFLOW_QUEUE and not any(
                a.build or a.identity in polling for a in takers
            ):
                return Wait("no_worker", f"the workers on queue {name!r} need a newer Perdure")
            return None
        if namesake := next((one for one in served if one and one.has_namesake(route)), None):
            theirs = routes.shown(type, namesake.accepted[routes.name_and_origin(route)[0]][0])
            return Wait(
                "unknown_name",
                f"no worker on queue {name!r} knows {routes.shown(type, origin)}; one has {theirs}."
                f" If that is the same function, give it name={type!r}",
            )
        elsewhere = next((q for serves in here for q in serves if type in serves[q]), None)
        hint = f"; a worker on queue {elsewhere!r} has it" if elsewhere else ""
        other_type, kind, other_kind = _OTHER_KIND[queue_type]
        others = {type for lease in leases for type in lease.names(other_type).get(name, ())}
        if type in others:
            hint = hint or f"; it is known as {other_kind}"
        if not known:
            if others:
                hint = f" for {kind}{hint or f'; give {type} to a worker'}"
            return Wait("no_worker", f"no worker is polling queue {name!r}{hint}")
        if close := difflib.get_close_matches(type, known, n=1):
            hint = hint or f"; did you mean {close[0]!r}?"
        return Wait("unknown_name", f"no worker on queue {name!r} knows {type!r}{hint}")


def notes(workflow: Workflow, wait: Wait | None = None) -> Notes:
    warning = capacity.reached(workflow) or capacity.warning(workflow)
    builds = workflow.advanced_by or workflow.build, workflow.bound_to()
    return Notes(dict(workflow.unread), workflow.dropped, warning, wait, *builds)


def in_batch(batch: Batch) -> Diagnosis:
    """One for the whole batch, since many waits can run out together."""
    if Diagnosis not in batch.shared:
        batch.shared[Diagnosis] = Diagnosis(batch.read(), batch.now)
    diagnosis: Diagnosis = batch.shared[Diagnosis]
    return diagnosis
