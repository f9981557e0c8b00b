"""Between becoming ready and joining its queue, a task passes its limits and gets its rank.

This runs once for all that a batch has done to activities, so no rule has to remember it.
"""

from operator import attrgetter

from msgspec.structs import replace

from perdure.core import fairness
from perdure.core.activity.state import RUNNING, SCHEDULED, Activity
from perdure.core.builds.rollout import share_of
from perdure.core.fairness import Shares
from perdure.core.limit_counters import LINE, LimitCounter, of_queue
from perdure.core.namespace import Namespace
from perdure.core.queue import Queue
from perdure.core.record import ACTIVITY_QUEUE
from perdure.core.routes import Hold
from perdure.engine import timers
from perdure.engine.batch import Batch
from perdure.engine.limiter import Limiter, missing_counters

_KEY, _NAMESPACE = attrgetter("key"), attrgetter("namespace")


def settle(batch: Batch) -> None:
    if batch.settled[-1] == batch.mark():
        return
    changed, deleted = _activities(batch, batch.settled[-1])
    namespaces = [batch.get(Namespace, name) for name in set(map(_NAMESPACE, changed))]
    for namespace in namespaces:
        if namespace and any(x.percent or x.unversioned_percent for x in namespace.builds.values()):
            changed = [_in_ramp(batch, namespace, activity) for activity in changed]
    is_limited = any(x.by_operator for one in namespaces if one for x in one.limits.values())
    counted = [a for a in changed if a.counters or (is_limited and missing_counters(batch, a))]
    if counted or deleted:
        Limiter(batch).settle(counted, deleted)
        changed, _ = _activities(batch, batch.settled[-1])
    _share(batch, changed)
    batch.settled.append(batch.mark())


def _in_ramp(batch: Batch, namespace: Namespace, activity: Activity) -> Activity:
    if activity.owner or activity.namespace != namespace.key or activity.phase is not SCHEDULED:
        return activity
    if (hold := Hold(share=share_of(namespace, activity.id)).text()) != activity.hold:
        batch.put(activity := replace(activity, hold=hold))
    return activity


def _activities(batch: Batch, mark: int) -> tuple[list[Activity], list[Activity]]:
    """Those that have changed since the mark, and those with tickets that have been deleted."""
    changed, deleted = [], []
    for before, after in batch.changes(mark):
        if type(after) is Activity:
            changed.append(after)
        if type(before) is Activity and before.standing and before.run_id != _run_id(after):
            deleted.append(before)
    return sorted(changed, key=_KEY), deleted  # in the order of their starts


def _run_id(record: object) -> str:
    """A workflow's next step may have taken over the row."""
    return record.run_id if type(record) is Activity else ""


def _share(batch: Batch, changed: list[Activity]) -> None:
    by_queue: dict[tuple[str, str], list[Activity]] = {}
    for activity in changed:
        if activity.rank or activity.phase is SCHEDULED:
            by_queue.setdefault((activity.namespace, activity.options.queue), []).append(activity)
    for (namespace, name), activities in by_queue.items():
        key = (namespace, name, ACTIVITY_QUEUE)
        queue = batch.get(Queue, key) or Queue(key)
        if queue.shares or any(a.rank or a.options.priority.fairness_key for a in activities):
            shares = _rank(batch, queue, activities)
            if shares != queue.shares:
                batch.put(replace(queue, shares=shares))


def _rank(batch: Batch, stored: Queue, activities: list[Activity]) -> dict[int, Shares]:
    queue, shares = stored.key, dict(stored.shares)
    # The line at its own limit on concurrency is the queue's tail, and is shared in the same way.
    lines = [queue, (queue[0], of_queue(queue[1]), LINE)]
    unranked: dict[int, list[Activity]] = {}
    for activity in activities:
        place, level = activity.place(), activity.options.priority.level()
        if place is not None and place[0] in lines:
            if not activity.rank:
                unranked.setdefault(level, []).append(activity)
        elif activity.rank:
            batch.put(replace(activity, rank=0))
            is_served = activity.phase in RUNNING and level in shares
            if is_served and (left := fairness.serve(shares.pop(level), activity.rank)):
                shares[level] = left
    for level, waiting in unranked.items():
        tasks = [activity.options.priority for activity in waiting]
        if level not in shares and not any(task.fairness_key for task in tasks):
            continue
        fronts = (batch.store.front(line, level) for line in lines[: 1 + bool(stored.concurrency)])
        front = min(filter(None, fronts), default=None)
        if level not in shares or front is None:  # with none stored, old ranks mean nothing
            shares[level] = Shares(min(front or batch.now, batch.now), {})
        shares[level], ranks = fairness.rank(shares[level], tasks, stored.weights)
        for activity, rank in zip(waiting, ranks, strict=True):
            batch.put(replace(activity, rank=rank))
    return shares


@timers.wakes(LimitCounter)
def _wake_counter(batch: Batch, counter: LimitCounter) -> None:
    settle(batch)  # so that its counts are true
    if (current := batch.get(LimitCounter, counter.key)) is not None:
        Limiter(batch).wake(current)
