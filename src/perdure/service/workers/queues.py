"""Task queues: who polls them, their backlog, and their rate limit."""

from typing import Any

from msgspec.structs import replace
from temporalio.api.enums.v1 import RateLimitSource
from temporalio.api.taskqueue.v1 import PollerInfo, TaskQueueConfig, TaskQueueStats
from temporalio.api.workflowservice import v1 as api

from perdure.core import limits
from perdure.core.builds.rollout import Rollout
from perdure.core.builds.state import version_fields
from perdure.core.errors import InvalidArgument, Unimplemented
from perdure.core.lease import LEASE_PERIOD, Lease
from perdure.core.queue import Departures, Queue, RateLimit, check_rate
from perdure.core.record import ACTIVITY_QUEUE, WORKFLOW_QUEUE, QueueKey
from perdure.core.routes import Hold
from perdure.core.time import Instant, duration, timestamp
from perdure.core.workflow import queries, tasks
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Query, Workflow
from perdure.engine import Batch, Operation, Read, Reader, retention
from perdure.service import lookup
from perdure.service.workers import presence

_MOST_MOVED = 5000  # any others move when their sticky timeout passes


def note_poller(
    batch: Batch, key: QueueKey, identity: str, rate: float | None, is_sticky: bool = False
) -> None:
    lookup.namespace(batch, key[0])
    queue = batch.get(Queue, key) or Queue(key)
    polled = queue.polled(identity, rate, batch.now)
    if polled is not queue:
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
        for kind in request.task_queue_types:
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


def update_queue_config(request: api.UpdateTaskQueueConfigRequest) -> Operation:
    key = (request.namespace, limits.check_queue(request.task_queue), request.task_queue_type)
    if (
        request.HasField("update_fairness_key_rate_limit_default")
        or request.HasField("update_queue_concurrency_limit")
        or request.set_fairness_weight_overrides
    ):
        raise Unimplemented("of a task queue's settings, Perdure implements only the rate limit")
    update = request.update_queue_rate_limit
    is_update = request.HasField("update_queue_rate_limit")
    if is_update and request.task_queue_type != ACTIVITY_QUEUE:
        raise InvalidArgument("only activity task queues can have a rate limit")
    rate = None
    if update.HasField("rate_limit"):
        rate = check_rate(update.rate_limit.requests_per_second)
    identity = limits.check_text("identity", request.identity)
    reason = limits.check_text("reason", update.reason)

    def step(batch: Batch) -> api.UpdateTaskQueueConfigResponse:
        lookup.namespace(batch, request.namespace)
        queue = batch.get(Queue, key) or Queue(key)
        if is_update:
            queue = queue.limited(RateLimit(rate, identity, reason, batch.now))
            batch.put(queue)
        return api.UpdateTaskQueueConfigResponse(config=_config(queue))

    return Operation(step)


def describe_queue(request: api.DescribeTaskQueueRequest) -> Read:
    name = limits.check_queue(request.task_queue.name)

    def run(reader: Reader, now: Instant) -> api.DescribeTaskQueueResponse:
        namespace = lookup.read_namespace(reader, request.namespace)
        key = (request.namespace, name, request.task_queue_type or WORKFLOW_QUEUE)
        queue = reader.load(Queue, key) or Queue(key)
        reply = api.DescribeTaskQueueResponse(pollers=_pollers(reader, key, now))
        if request.report_stats:
            fill_stats(reply, reader, key, now)
        _fill_versions(reply, Rollout(namespace, reader.load), key)
        if request.report_config:
            reply.config.CopyFrom(_config(queue))
        if (rate := queue.rate()) is not None:
            reply.effective_rate_limit.requests_per_second = rate
            reply.effective_rate_limit.rate_limit_source = (
                RateLimitSource.RATE_LIMIT_SOURCE_API
                if queue.limit and queue.limit.per_second is not None
                else RateLimitSource.RATE_LIMIT_SOURCE_WORKER
            )
        if request.api_mode:  # the older "enhanced" form, which Temporal's CLI asks for
            for kind in request.task_queue_types or (WORKFLOW_QUEUE, ACTIVITY_QUEUE):
                key = (request.namespace, name, kind)
                info = reply.versions_info[""].types_info[kind]
                info.pollers.extend(_pollers(reader, key, now))
                fill_stats(info, reader, key, now)
        return reply

    return Read(run)


def _pollers(reader: Reader, key: QueueKey, now: Instant) -> list[PollerInfo]:
    seen = (reader.load(Queue, key) or Queue(key)).recent_pollers(now)
    for lease in reader.load_all(Lease):
        if lease.namespace == key[0] and key[1] in lease.names(key[2]):
            seen[lease.identity] = lease.expires_at - LEASE_PERIOD
    return [PollerInfo(identity=who, last_access_time=timestamp(at)) for who, at in seen.items()]


def _fill_versions(reply: api.DescribeTaskQueueResponse, rollout: Rollout, key: QueueKey) -> None:
    current, ramping = (rollout.version_for(key, Hold(share=share)) for share in (None, 0))
    info: dict[str, Any] = (
        {"current_deployment_version": version_fields(current)} if current else {}
    )
    if ramping != current:
        info["ramping_deployment_version"] = version_fields(ramping)
        info["ramping_version_percentage"] = rollout.namespace.builds[ramping].percent
    if info:
        reply.versioning_info.CopyFrom(type(reply.versioning_info)(**info))


def is_in_use(batch: Batch, key: QueueKey) -> bool:
    queue = batch.get(Queue, key) or Queue(key)
    return bool(queue.rates(batch.now)[0] or batch.read().backlog_by_priority(key))


def fill_stats(holder: Any, reader: Reader, key: QueueKey, now: Instant) -> None:
    """`holder` is a message with the field `stats`."""
    _fill_backlog(stats := holder.stats, backlog := reader.backlog_by_priority(key), now)
    queue = reader.load(Queue, key) or Queue(key)
    stats.tasks_add_rate, stats.tasks_dispatch_rate = queue.rates(now)
    for level in backlog if hasattr(holder, "stats_by_priority_key") else ():
        _fill_backlog(holder.stats_by_priority_key[level[0]], [level], now)


def _fill_backlog(stats: TaskQueueStats, backlog: list[tuple[int, int, int]], now: Instant) -> None:
    oldest = min((since for _, _, since in backlog), default=now)
    stats.approximate_backlog_count = sum(count for _, count, _ in backlog)
    stats.approximate_backlog_age.CopyFrom(duration(max(0, now - oldest)))


def _config(queue: Queue) -> TaskQueueConfig:
    config = TaskQueueConfig()
    if (limit := queue.limit) is not None:
        if limit.per_second is not None:
            config.queue_rate_limit.rate_limit.SetInParent()
            config.queue_rate_limit.rate_limit.requests_per_second = limit.per_second
        metadata = config.queue_rate_limit.metadata
        metadata.reason, metadata.update_identity = limit.reason, limit.identity
        metadata.update_time.FromMicroseconds(limit.set_at)
    return config
