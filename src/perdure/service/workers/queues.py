"""Task queues, and the pollers that come to them and leave."""

from msgspec.structs import replace
from temporalio.api.workflowservice import v1 as api

from perdure.core import limits
from perdure.core.nexus.state import NEXUS_QUEUE
from perdure.core.queue import Departures, Queue, QueueRates
from perdure.core.record import ACTIVITY_QUEUE, WORKFLOW_QUEUE, QueueKey
from perdure.core.workflow import queries, tasks
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Query, Workflow
from perdure.engine import Batch, Operation, retention
from perdure.service import lookup
from perdure.service.workers import presence

_MOST_MOVED = 5000  # any others move when their sticky timeout passes


def note_poller(
    batch: Batch,
    key: QueueKey,
    identity: str,
    instance: str,
    rate: float | None = None,
    is_sticky: bool = False,
) -> None:
    lookup.namespace(batch, key[0])
    queue = batch.get(Queue, key) or Queue(key)
    polled = queue.polled(identity, rate, batch.now)
    if polled is not queue:
        departures = batch.get(Departures, Departures.key_for(key[0], "")) if instance else None
        if departures is not None and departures.has(instance, batch.now):
            return  # the poll crossed its worker's shutdown
        batch.put(replace(polled, is_sticky=is_sticky))
        if key[2] == WORKFLOW_QUEUE and not queue.pollers:
            retention.watch_queues(batch, key[0])


def shut_down_worker(request: api.ShutdownWorkerRequest) -> Operation:
    instance = limits.check_text("worker instance key", request.worker_instance_key)
    name = limits.check_text("task queue", request.task_queue)
    sticky = limits.check_text("sticky task queue", request.sticky_task_queue)

    def step(batch: Batch) -> api.ShutdownWorkerResponse:
        lookup.namespace(batch, request.namespace)
        if instance:
            key = Departures.key_for(request.namespace, "")
            departures = batch.get(Departures, key) or Departures(key, {})
            batch.put(departures := departures.joined_by(instance, batch.now))
            batch.shared.setdefault(Departures, []).append(departures)
        if request.HasField("worker_heartbeat"):
            presence.forget(batch, request.namespace, instance)
        if sticky:
            _close_sticky_queue(batch, (request.namespace, sticky, WORKFLOW_QUEUE))
        for kind in request.task_queue_types or (WORKFLOW_QUEUE, ACTIVITY_QUEUE, NEXUS_QUEUE):
            queue = batch.get(Queue, (request.namespace, name, kind))
            if queue is not None and request.identity in queue.pollers:
                batch.put(queue.left_by(request.identity))
        return api.ShutdownWorkerResponse()

    return Operation(step, ends_work=True)


def _close_sticky_queue(batch: Batch, key: QueueKey) -> None:
    """Its tasks move to their usual queues now, and later ones go there directly."""
    if queue := batch.get(Queue, key):
        batch.remove(queue)
    batch.flush()
    for _, _, _, waiting, _ in batch.store.backlog(key, _MOST_MOVED):
        if workflow := batch.get(Workflow, waiting):
            tasks.leave_sticky_queue(run := Run(batch, workflow))
            run.save()
        elif query := batch.get(Query, waiting):
            queries.leave_sticky_queue(batch, query)


def is_in_use(batch: Batch, key: QueueKey) -> bool:
    rates = batch.get(QueueRates, QueueRates.unused(key).key)
    return bool((rates and rates.per_second(batch.now)[0]) or batch.read().backlog_by_priority(key))
