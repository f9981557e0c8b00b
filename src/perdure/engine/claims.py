"""Starting a task that has been admitted, whatever its kind."""

from msgspec.structs import replace

from perdure.core.activity import attempts, rows
from perdure.core.activity.state import Activity, AttemptOwner
from perdure.core.nexus import deliveries, endpoints
from perdure.core.nexus.state import DELIVERY_QUEUES, Delivery, Operation, Purpose
from perdure.core.queue import Queue
from perdure.core.record import ACTIVITY_QUEUE, Place, Record
from perdure.core.workflow import tasks
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Query, Workflow
from perdure.engine.batch import Batch
from perdure.engine.limiter import must_queue_again

_HISTORY_PAGE_BYTES = 2 * 1024 * 1024


def preload(batch: Batch, places: list[Place]) -> None:
    keys = [place[3] for place in places]
    if places and places[0][0][2] == ACTIVITY_QUEUE:
        batch.try_preload(Activity, keys)
        found = (batch.peek(Activity, key) for key in keys)
        batch.try_preload(Workflow, [one.owner.key for one in found if one and one.owner])
    elif places and places[0][0][2] in DELIVERY_QUEUES:
        batch.try_preload(Delivery, keys)
    elif places:
        batch.try_preload(Workflow, keys)


def hold_back(batch: Batch, place: Place) -> bool:
    """Whether a task that is next in its queue must first be looked at again."""
    if place[0][2] in DELIVERY_QUEUES:
        return _hold_back_delivery(batch, place[3])
    record = batch.get(Activity if place[0][2] == ACTIVITY_QUEUE else Workflow, place[3])
    if type(record) is Activity and must_queue_again(batch, record):
        batch.put(record)  # which has it admitted anew
        return True
    if type(record) is Activity and record.owner is not None:
        owner = batch.peek(Workflow, record.owner.key)
        if owner is not None and owner.closed_at:
            return True  # a wide run's activities end in slices, and this one's is to come
    # The timers are behind, as after an outage, and this task's time is up.
    return record is not None and 0 < record.wake_at() <= batch.now


def _hold_back_delivery(batch: Batch, key: int) -> bool:
    """Nothing goes where its endpoint no longer points."""
    if (delivery := batch.get(Delivery, key)) is None:
        return False
    if has_moved := (aimed := endpoints.aimed(batch, delivery)) != delivery:
        batch.put(aimed)
    operation = (
        batch.get(Operation, delivery.subject) if delivery.purpose is Purpose.START else None
    )
    return has_moved or (operation is not None and 0 < operation.wake_at() <= batch.now)


def claim(batch: Batch, place: Place, worker: AttemptOwner) -> tuple[Record, int]:
    """The record once its task has started, and about how many bytes the task will carry."""
    key = place[3]
    if place[0][2] == ACTIVITY_QUEUE:
        if (activity := batch.get(Activity, key)) is not None:
            stored = batch.as_stored(key)
            timer = stored.wake_at() if stored is not None and stored.held_by() else 0
            batch.put(started := attempts.pick_up(activity, worker, batch.now, timer))
            return started, rows.input_of(batch, started).size() + len(started.heartbeat_details)
    elif place[0][2] in DELIVERY_QUEUES:
        if (delivery := batch.get(Delivery, key)) is not None:
            batch.put(delivery := deliveries.picked_up(delivery, batch.now))
            told = delivery.outcome.value if delivery.outcome else b""
            return delivery, len(delivery.request) + len(told)
    elif (workflow := batch.get(Workflow, key)) is not None:
        is_sticky = place[0][1] != workflow.queue
        size = len(workflow.tail) if is_sticky else min(workflow.history_bytes, _HISTORY_PAGE_BYTES)
        return start_workflow_task(batch, workflow, worker.identity), size
    elif (query := batch.get(Query, key)) is not None:
        batch.put(replace(query, waits_in=None, sticky_until=0))
        return query, 0 if query.sticky_until else _HISTORY_PAGE_BYTES // 16
    raise LookupError("a queued task has no record")


def start_workflow_task(batch: Batch, workflow: Workflow, identity: str) -> Workflow:
    tasks.start(run := Run(batch, workflow), identity, batch.settings.suggest_continue_at)
    return run.save()


def claim_eagerly(batch: Batch, record: Record | None, worker: AttemptOwner) -> Record | None:
    """Start a task for the caller who scheduled it, if that passes no other task and no limit."""
    place = record and record.place()
    if not place or hold_back(batch, place) or not is_clear(batch, place[0], place):
        return None
    return claim(batch, place, worker)[0]


def is_clear(batch: Batch, key: tuple[str, str, int], *own: Place) -> bool:
    """Whether the queue has no limit, and no task ahead of the caller's own."""
    queue = batch.get(Queue, key)
    batch.flush()
    return not (queue and queue.rate() is not None) and batch.store.backlog(key, 1) == list(own)


def note_empty_queues(batch: Batch, namespace: str, type: int, names: list[str]) -> None:
    """One query for them all, and none for those that this batch has asked about."""
    asked = batch.shared.setdefault(Queue, set())
    if unknown := {name for name in names if (namespace, name, type) not in asked}:
        asked.update((namespace, name, type) for name in unknown)
        empty = unknown - batch.store.with_backlog(namespace, type, sorted(unknown))
        batch.cache.empty_queues.update((namespace, name, type) for name in empty)
