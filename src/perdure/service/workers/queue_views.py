"""Describing a task queue: its pollers, its backlog and its versions."""

from typing import Any

from temporalio.api.enums.v1 import RateLimitSource
from temporalio.api.taskqueue.v1 import PollerInfo, TaskQueueStats
from temporalio.api.workflowservice import v1 as api

from perdure.core import limits, routes
from perdure.core.builds.rollout import Rollout
from perdure.core.builds.state import older_form, version_fields
from perdure.core.lease import LEASE_PERIOD, Lease
from perdure.core.queue import Queue, QueueRates
from perdure.core.record import ACTIVITY_QUEUE, WORKFLOW_QUEUE, QueueKey
from perdure.core.routes import Hold
from perdure.core.time import Instant, duration, timestamp
from perdure.engine import Read, Reader
from perdure.service import lookup
from perdure.service.workers import queue_config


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
            reply.config.CopyFrom(queue_config.view(queue))
        if (rate := queue.rate()) is not None:
            reply.effective_rate_limit.requests_per_second = rate
            reply.effective_rate_limit.rate_limit_source = (
                RateLimitSource.RATE_LIMIT_SOURCE_API
                if queue.limit and queue.limit.value is not None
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


def _ramp(rollout: Rollout, key: QueueKey) -> tuple[str, str, float]:
    """The current version, the ramping one, and the percentage. "" stands for unversioned."""
    current, ramping = (rollout.version_for(key, Hold(share=share)) for share in (None, 0))
    states = rollout.namespace.builds
    if ramping != current:
        return current, ramping, states[ramping].percent or 0
    return current, "", states[current].unversioned_percent if current else 0


def _fill_versions(reply: api.DescribeTaskQueueResponse, rollout: Rollout, key: QueueKey) -> None:
    current, ramping, percent = _ramp(rollout, key)
    info: Any = {
        "current_version": older_form(current),
        "current_deployment_version": version_fields(current) if current else None,
        "ramping_version": older_form(ramping) if ramping or percent else "",
        "ramping_deployment_version": version_fields(ramping) if ramping else None,
        "ramping_version_percentage": percent,
    }
    reply.versioning_info.CopyFrom(type(reply.versioning_info)(**info))


def fill_stats(holder: Any, reader: Reader, key: QueueKey, now: Instant, version: str = "") -> None:
    """`holder` is a message with the field `stats`. With a version, the backlog is its part."""
    backlog = _of_version(reader, key, version) if version else reader.backlog_by_priority(key)
    _fill_backlog(stats := holder.stats, backlog, now)
    queue = reader.load(Queue, key) or Queue(key)
    if backlog or not version or version in _ramp(_rollout(reader, key), key):
        rates = reader.load(QueueRates, (unused := QueueRates.unused(key)).key) or unused
        stats.tasks_add_rate, stats.tasks_dispatch_rate = rates.per_second(now)
    stats.rate_limiting_active = (
        bool(backlog) and queue.rate() is not None and queue.opens_at() > now
    )
    for level in backlog if hasattr(holder, "stats_by_priority_key") else ():
        _fill_backlog(holder.stats_by_priority_key[level[0]], [level], now)


def _rollout(reader: Reader, key: QueueKey) -> Rollout:
    return Rollout(lookup.read_namespace(reader, key[0]), reader.load)


def _of_version(reader: Reader, key: QueueKey, version: str) -> list[tuple[int, int, Instant]]:
    """The tasks that are pinned to it, and its percentage of those that are pinned to none."""
    current, ramping, percent = _ramp(_rollout(reader, key), key)
    share = {current: 100 - percent, ramping: percent}.get(version, 0) / 100
    levels: dict[int, tuple[float, Instant]] = {}
    for route, level, count, since in reader.backlog_by_route(key):
        hold = routes.hold_of(route)
        if part := hold.tag == routes.tag_of(version) if hold.mode == routes.BOUND else share:
            so_far, oldest = levels.get(level, (0, since))
            levels[level] = so_far + count * part, min(oldest, since)
    return [(level, round(count), since) for level, (count, since) in levels.items()]


def _fill_backlog(stats: TaskQueueStats, backlog: list[tuple[int, int, int]], now: Instant) -> None:
    oldest = min((since for _, _, since in backlog), default=now)
    stats.approximate_backlog_count = sum(count for _, count, _ in backlog)
    stats.approximate_backlog_age.CopyFrom(duration(max(0, now - oldest)))
