"""An activity's options: reading them, filling in their defaults, and editing them."""

import math
from collections.abc import Iterable
from typing import Protocol

from google.protobuf.duration_pb2 import Duration
from google.protobuf.field_mask_pb2 import FieldMask
from temporalio.api.activity.v1 import ActivityOptions
from temporalio.api.common import v1 as common
from temporalio.api.taskqueue.v1 import TaskQueue

from perdure.core import limits
from perdure.core.errors import InvalidArgument
from perdure.core.record import Value
from perdure.core.retry import RetryPolicy, read_retry_policy
from perdure.core.time import Span, duration, read_span

# In the header of an activity that a resumed workflow runs again: its first idempotency key.
FIRST_KEY_HEADER = "perdure-first-key"
EDITABLE_PATHS = (
    "task_queue.name",
    "schedule_to_close_timeout",
    "schedule_to_start_timeout",
    "start_to_close_timeout",
    "heartbeat_timeout",
    "start_delay",
    "priority",
    "priority.priority_key",
    "priority.fairness_key",
    "priority.fairness_weight",
    "retry_policy",
    "retry_policy.initial_interval",
    "retry_policy.backoff_coefficient",
    "retry_policy.maximum_interval",
    "retry_policy.maximum_attempts",
)
# Masks come in snake_case from SDKs and in camelCase from JSON.
_PATH_BY_LETTERS = {path.replace("_", ""): path for path in EDITABLE_PATHS}


class Priority(Value, frozen=True):
    key: int = 0
    fairness_key: str = ""
    fairness_weight: float = 0.0

    def to_proto(self) -> common.Priority | None:
        if self == NO_PRIORITY:
            return None
        return common.Priority(
            priority_key=self.key,
            fairness_key=self.fairness_key,
            fairness_weight=self.fairness_weight,
        )

    def over(self, inherited: "Priority") -> "Priority":
        return Priority(
            self.key or inherited.key,
            self.fairness_key or inherited.fairness_key,
            self.fairness_weight or inherited.fairness_weight,
        )

    def level(self) -> int:
        """From 1, which goes first, to 5."""
        return min(self.key, 5) or 3


NO_PRIORITY = Priority()


class Options(Value, frozen=True):
    queue: str
    start_to_close: Span
    retry: RetryPolicy = RetryPolicy()
    heartbeat: Span = 0
    schedule_to_start: Span = 0
    schedule_to_close: Span = 0
    start_delay: Span = 0
    priority: Priority = NO_PRIORITY

    def to_proto(self) -> ActivityOptions:
        return ActivityOptions(
            task_queue=TaskQueue(name=self.queue),
            schedule_to_close_timeout=duration(self.schedule_to_close),
            schedule_to_start_timeout=duration(self.schedule_to_start),
            start_to_close_timeout=duration(self.start_to_close),
            heartbeat_timeout=duration(self.heartbeat),
            retry_policy=self.retry.to_proto(),
            priority=self.priority.to_proto(),
            start_delay=duration(self.start_delay) if self.start_delay else None,
        )


class CarriesOptions(Protocol):
    """The fields that Temporal repeats in each message that schedules an activity."""

    @property
    def task_queue(self) -> TaskQueue: ...
    @property
    def schedule_to_close_timeout(self) -> Duration: ...
    @property
    def schedule_to_start_timeout(self) -> Duration: ...
    @property
    def start_to_close_timeout(self) -> Duration: ...
    @property
    def heartbeat_timeout(self) -> Duration: ...
    @property
    def retry_policy(self) -> common.RetryPolicy: ...
    @property
    def priority(self) -> common.Priority: ...


def read_options(source: CarriesOptions, start_delay: Duration) -> Options:
    overall = read_span(source.schedule_to_close_timeout, "schedule-to-close timeout")
    waiting = read_span(source.schedule_to_start_timeout, "schedule-to-start timeout")
    running = read_span(source.start_to_close_timeout, "start-to-close timeout")
    heartbeat = read_span(source.heartbeat_timeout, "heartbeat timeout")
    if overall:
        waiting = min(waiting or overall, overall)
        running = min(running or overall, overall)
    elif not running:
        raise InvalidArgument("an activity needs a start-to-close or a schedule-to-close timeout")
    return Options(
        queue=limits.check_queue(source.task_queue.name),
        start_to_close=running,
        retry=read_retry_policy(source.retry_policy),
        heartbeat=min(heartbeat, running),
        schedule_to_start=waiting,
        schedule_to_close=overall,
        start_delay=read_span(start_delay, "start delay"),
        priority=read_priority(source.priority),
    )


def read_priority(proto: common.Priority) -> Priority:
    if proto.priority_key < 0:
        raise InvalidArgument("priority key cannot be negative")
    if proto.fairness_weight < 0 or not math.isfinite(proto.fairness_weight):
        raise InvalidArgument("fairness weight must be a finite number, and not negative")
    limits.check_size("fairness key", len(proto.fairness_key.encode()), limits.FAIRNESS_KEY_BYTES)
    return Priority(proto.priority_key, proto.fairness_key, proto.fairness_weight)


def read_mask(paths: Iterable[str]) -> list[str]:
    known = []
    for path in paths:
        match = _PATH_BY_LETTERS.get(path.replace("_", "").lower())
        if match is None:
            raise InvalidArgument(
                f"update mask: {path[:100]!r} cannot be updated; use {', '.join(EDITABLE_PATHS)}"
            )
        known.append(match)
    return known


def edit_options(options: Options, changes: ActivityOptions, paths: list[str]) -> Options:
    merged = options.to_proto()
    for path in paths:
        # Cleared first, since a merge skips what is unset in the source.
        parent, _, name = path.rpartition(".")
        (getattr(merged, parent) if parent else merged).ClearField(name)  # type: ignore[arg-type]
    FieldMask(paths=paths).MergeMessage(changes, merged)
    return read_options(merged, merged.start_delay)
