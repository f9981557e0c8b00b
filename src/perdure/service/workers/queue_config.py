"""An operator's settings for a task queue. Two of them are kept as limits."""

import math
from typing import Any

from msgspec.structs import replace
from temporalio.api.taskqueue.v1 import TaskQueueConfig
from temporalio.api.workflowservice import v1 as api

from perdure.core import declaring, limit_counters, limits
from perdure.core.errors import InvalidArgument, Unimplemented
from perdure.core.queue import Queue, Setting, check_rate
from perdure.core.record import ACTIVITY_QUEUE, WORKFLOW_QUEUE
from perdure.core.time import SECOND
from perdure.core.workflow import events
from perdure.engine import Batch, Operation
from perdure.service import lookup

_MOST_WEIGHTS = 1000
_CONCURRENCY, _PER_KEY = "update_queue_concurrency_limit", "update_fairness_key_rate_limit_default"
_RATE = "update_queue_rate_limit"


def update_queue_config(request: api.UpdateTaskQueueConfigRequest) -> Operation:
    key = (request.namespace, limits.check_queue(request.task_queue), request.task_queue_type)
    identity, weights = limits.check_text("identity", request.identity), _weights(request)
    updates = events.pick(request, _RATE, _PER_KEY, _CONCURRENCY)
    if updates and key[2] == WORKFLOW_QUEUE:
        raise InvalidArgument("a workflow task queue cannot have a limit")
    if key[2] != ACTIVITY_QUEUE and (weights or updates.keys() - {_RATE}):
        raise Unimplemented("only activity queues have fairness, or a limit on concurrency")
    values = {name: _value(update) for name, update in updates.items()}

    def step(batch: Batch) -> api.UpdateTaskQueueConfigResponse:
        lookup.namespace(batch, request.namespace)
        queue = before = batch.get(Queue, key) or Queue(key)
        for name, update in updates.items():
            setting = Setting(values[name], identity, update.reason, batch.now)
            if name == _RATE:
                queue = queue.limited(setting)
            else:
                queue = _keep_as_limit(batch, queue, name, setting)
        unset = set(request.unset_fairness_weight_overrides)
        kept = {name: weight for name, weight in queue.weights.items() if name not in unset}
        if len(kept | weights) > _MOST_WEIGHTS:
            raise InvalidArgument(f"a queue has at most {_MOST_WEIGHTS:,} fairness weights")
        if (queue := replace(queue, weights=kept | weights)) != before:
            batch.put(queue)
        return api.UpdateTaskQueueConfigResponse(config=view(queue))

    return Operation(step)


def _weights(request: api.UpdateTaskQueueConfigRequest) -> dict[str, float]:
    weights = dict(request.set_fairness_weight_overrides)
    for name, weight in weights.items():
        limits.check_size("fairness key", len(name.encode()), limits.FAIRNESS_KEY_BYTES)
        if not 0 < weight < math.inf or name in request.unset_fairness_weight_overrides:
            raise InvalidArgument(f"the weight of {name!r} must be above 0, and not also unset")
    return weights


def _value(update: Any) -> float | None:
    limits.check_text("reason", update.reason)
    if hasattr(update, "rate_limit"):
        return (
            check_rate(update.rate_limit.requests_per_second)
            if update.HasField("rate_limit")
            else None
        )
    return (
        check_rate(update.concurrency_limit.concurrent_tasks)
        if update.HasField("concurrency_limit")
        else None
    )


def _keep_as_limit(batch: Batch, queue: Queue, name: str, setting: Setting) -> Queue:
    (namespace, queue_name, _), value, rule = queue.key, setting.value, None
    if name == _CONCURRENCY:
        limit, queue = limit_counters.of_queue(queue_name), replace(queue, concurrency=setting)
        rule = None if value is None else limit_counters.checked_rule(int(value), None, SECOND)
    else:
        limit, queue = limit_counters.of_fairness(queue_name), replace(queue, rate_per_key=setting)
        if value is not None:
            count = math.ceil(value)
            rule = limit_counters.checked_rule(
                None, count, round(count / value * SECOND) if value else SECOND
            )
    declaring.set_by_operator(
        batch, lookup.namespace(batch, namespace), limit_counters.check_name(limit), rule
    )
    return queue


def view(queue: Queue) -> TaskQueueConfig:
    config = TaskQueueConfig(fairness_weight_overrides=queue.weights)
    shown: Any
    for setting, shown in (
        (queue.limit, config.queue_rate_limit),
        (queue.rate_per_key, config.fairness_keys_rate_limit_default),
        (queue.concurrency, config.queue_concurrency_limit),
    ):
        if setting is None:
            continue
        shown.metadata.reason, shown.metadata.update_identity = setting.reason, setting.identity
        shown.metadata.update_time.FromMicroseconds(setting.set_at)
        if setting.value is not None and hasattr(shown, "rate_limit"):
            shown.rate_limit.requests_per_second = setting.value
        elif setting.value is not None:
            shown.concurrency_limit.concurrent_tasks = int(setting.value)
    return config
