"""What an activity can ask and tell while it runs."""

import asyncio
import inspect
import logging
import math
import threading
import time
import uuid
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, TypeVar, overload

from temporalio.api.common.v1 import Header, Payload, Payloads

from perdure.core import declaring, limit_counters
from perdure.core.activity.state import ActivityInput
from perdure.core.errors import InvalidArgument
from perdure.core.namespace import DEFAULT_NAMESPACE
from perdure.core.options import FIRST_KEY_HEADER, Options
from perdure.core.stream import rules as stream_rules
from perdure.core.stream.state import RUN_BYTES
from perdure.core.time import SECOND, Span
from perdure.protocol.messages import Task
from perdure.sdk.converter import values
from perdure.sdk.durations import Duration, to_datetime, to_span, to_timedelta
from perdure.sdk.errors import Fail, Stopped, StopReason
from perdure.sdk.telemetry import metrics

log = logging.getLogger("perdure.worker")

T = TypeVar("T")
_UNCHANGED: Any = object()


@dataclass(frozen=True)
class Info:
    id: str
    run_id: str
    type: str
    queue: str
    namespace: str
    attempt: int  # from 1
    idempotency_key: str  # the same on every attempt, and different for every other run
    scheduled_at: datetime
    attempt_due_at: datetime
    started_at: datetime
    deadline: datetime  # when this attempt times out, heartbeats aside
    schedule_to_start: timedelta | None
    start_to_close: timedelta | None
    schedule_to_close: timedelta | None
    heartbeat: timedelta | None
    workflow_id: str | None = None
    workflow_run_id: str | None = None
    workflow_type: str | None = None


class Context:
    """On its own, this is the stand-in of a direct call. Workers override the last methods."""

    completes_later = False
    holds_slot = False
    stop_reason: StopReason | None = None
    _reported: Payloads | None = None
    _woken: threading.Event | None = None
    _written_bytes = 0

    def __init__(self, task: Task, namespace: str) -> None:
        self._task = task
        self._namespace = namespace

    @property
    def info(self) -> Info:
        task, options = self._task, self._task.options
        owner = task.workflow
        deadline = task.started_at + options.start_to_close
        if overall := options.schedule_to_close:
            deadline = min(deadline, task.created_at + options.start_delay + overall)
        return Info(
            id=task.id,
            run_id=task.run_id,
            type=task.type,
            queue=options.queue,
            namespace=self._namespace,
            attempt=task.attempt,
            idempotency_key=_idempotency_key(task),
            scheduled_at=to_datetime(task.created_at),
            attempt_due_at=to_datetime(task.due_at),
            started_at=to_datetime(task.started_at),
            deadline=to_datetime(deadline),
            schedule_to_start=to_timedelta(options.schedule_to_start),
            start_to_close=to_timedelta(options.start_to_close),
            schedule_to_close=to_timedelta(overall),
            heartbeat=to_timedelta(options.heartbeat),
            workflow_id=owner.id if owner else None,
            workflow_run_id=owner.run_id if owner else None,
            workflow_type=owner.type if owner else None,
        )

    @property
    def task_token(self) -> bytes:
        """Names this attempt to `client.completion`."""
        return self._task.token

    @property
    def metrics(self) -> metrics.Metrics:
        tags = {"activity_type": self._task.type, "workflow_type": self.info.workflow_type or ""}
        return metrics.Metrics(self._record_metric, tags)

    def heartbeat(self, details: Any = _UNCHANGED) -> None:
        """Report life, and progress if given. Raises `Stopped` once the attempt must stop."""
        if details is not _UNCHANGED:
            self._reported = values.encode(details, "the heartbeat's details")
        elif self._reported is None:
            self._reported = Payloads.FromString(self._task.heartbeat_details)
        self._send_heartbeat(self._reported)
        self._raise_if_stopped()

    @overload
    def heartbeat_details(self, type: type[T]) -> T | None: ...
    @overload
    def heartbeat_details(self, type: Any = Any) -> Any: ...
    def heartbeat_details(self, type: Any = Any) -> Any:
        """What earlier attempts last reported, or None."""
        details = Payloads.FromString(self._task.heartbeat_details)
        if values.first(details).metadata["encoding"] == b"binary/null":
            return None
        return values.read(details, type, "the last heartbeat's details")

    def sleep(self, duration: Duration) -> None:
        """For plain `def` activities: a sleep that raises `Stopped` when the attempt must stop."""
        if asyncio._get_running_loop() is not None:
            raise RuntimeError("context.sleep() would block the event loop; await asyncio.sleep()")
        self._woken = self._woken or threading.Event()
        self._raise_if_stopped()
        self._woken.wait(to_span(duration, "the sleep", zero_ok=True) / SECOND)
        self._raise_if_stopped()

    def spend(self, cost: float, limit: str | None = None) -> None:
        """This attempt's true cost, in place of the estimate: under all its limits that have a
        cost, or under the one of that name."""
        whole, asked = (
            to_cost(cost, "what is spent"),
            declaring.asked_in(self._task.input.header).asked,
        )
        names = [one.name for one in asked if one.cost is not None]
        if names and limit in (None, *names):
            self._spend(limit or "", whole)
        elif asked:  # an error here would have the paid work done again
            text = "%s spends under no limit: it has none%s with cost="
            log.warning(text, self._task.type, f" named {limit!r}" if limit else "")

    def _write(self, stream: str, value: Payload) -> None:
        self._written_bytes += value.ByteSize()
        if self._written_bytes > RUN_BYTES:
            raise Fail(str(stream_rules.is_full(stream)), retry=False, type="StreamFull")
        self._send_chunk(stream, value)

    def complete_later(self, hold_slot: bool = False) -> Any:
        """Returning no longer completes the activity; the completion that this gives does.

        It is a `Completion` in an async activity, and a `SyncCompletion` in a plain one.
        """
        self.completes_later, self.holds_slot = True, hold_slot
        return self._completion(blocking=asyncio._get_running_loop() is None)

    def _raise_if_stopped(self) -> None:
        if self.stop_reason is not None:
            raise Stopped(self.stop_reason)

    def _stop(self, reason: StopReason) -> None:
        """Safe on any thread."""
        self.stop_reason = reason
        if self._woken is not None:
            self._woken.set()

    def _send_heartbeat(self, details: Payloads) -> None:
        pass

    def _send_chunk(self, stream: str, value: Payload) -> None:
        pass

    def _send_log(self, level: int, line: Payload) -> None:
        pass

    def _spend(self, limit: str, cost: int) -> None:
        pass

    def _hold_limits(self, span: Span) -> None:
        pass

    def _record_metric(self, kind: Any, name: str, value: float, tags: dict[str, str]) -> None:
        metrics.record(kind, name, value, tags)

    def _completion(self, blocking: bool) -> Any:
        return _NoCompletion()


def to_cost(cost: object, what: str) -> int:
    if isinstance(cost, bool) or not isinstance(cost, Real | Decimal):
        raise TypeError(f"{what} must be a number, not {cost!r:.100}")
    if not 0 <= float(cost) <= limit_counters.MOST_COST:
        raise InvalidArgument(f"{what} must be a finite number from 0 up, not {cost!r}")
    return math.ceil(float(cost))


def _idempotency_key(task: Task) -> str:
    if task.input.header and (
        first := Header.FromString(task.input.header).fields.get(FIRST_KEY_HEADER)
    ):
        return first.data.decode()
    return task.run_id


class _NoCompletion:
    def __getattr__(self, name: str) -> Any:
        raise RuntimeError("the activity was called directly, so there is nothing to complete")


current: ContextVar[Context | None] = ContextVar("perdure.context", default=None)


def context() -> Context:
    """The context of the running activity."""
    found = current.get()
    if found is None:
        raise RuntimeError(
            "perdure.context() works only inside an activity. To use it in a thread of your own, "
            "get it in the activity and pass it on."
        )
    return found


def call_directly(call: Callable[[], Any], name: str, options: Options) -> Any:
    if current.get() is not None:
        return call()
    now, run_id = time.time_ns() // 1000, str(uuid.uuid4())
    task = Task(b"direct", name, run_id, run_id, 1, options, ActivityInput(), now, now, now, b"")
    stand_in = Context(task, DEFAULT_NAMESPACE)
    if inspect.iscoroutinefunction(call):
        return _await_within(stand_in, call)
    token = current.set(stand_in)
    try:
        result = call()
    finally:
        current.reset(token)
    return _await_within(stand_in, lambda: result) if inspect.iscoroutine(result) else result


async def _await_within(stand_in: Context, call: Callable[[], Awaitable[Any]]) -> Any:
    token = current.set(stand_in)
    try:
        return await call()
    finally:
        current.reset(token)
