"""What `describe`, `attempts` and `list` give."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp
from temporalio.api.common.v1 import RetryPolicy
from temporalio.api.enums.v1 import PendingActivityState, WorkflowExecutionStatus
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.api.workflowservice.v1 import (
    DescribeActivityExecutionResponse,
    DescribeWorkflowExecutionResponse,
)

from perdure.core import failures
from perdure.core.activity import state
from perdure.protocol import messages
from perdure.sdk.converter import values
from perdure.sdk.converter.failures import format_traceback
from perdure.sdk.definitions import labels
from perdure.sdk.definitions.failure import arguments_of
from perdure.sdk.definitions.options import Retry
from perdure.sdk.durations import optional_datetime, to_datetime


class Status(StrEnum):
    """The values are those that filters use."""

    RUNNING = "Running"
    PAUSED = "Paused"
    COMPLETED = "Completed"
    FAILED = "Failed"
    CANCELED = "Canceled"
    TERMINATED = "Terminated"
    TIMED_OUT = "TimedOut"
    CONTINUED_AS_NEW = "ContinuedAsNew"


@dataclass(frozen=True)
class Summary:
    id: str
    run_id: str
    type: str
    queue: str
    status: Status
    scheduled_at: datetime
    closed_at: datetime | None
    reason: str | None  # why it is not getting on, if it is open and something holds it up
    kind: messages.Kind

    @classmethod
    def of(cls, entry: messages.Execution) -> "Summary":
        return cls(
            entry.id,
            entry.run_id,
            entry.type,
            entry.queue,
            Status(entry.status),
            to_datetime(entry.created_at),
            optional_datetime(entry.closed_at),
            entry.wait.text if entry.wait else None,
            entry.kind,
        )


@dataclass(frozen=True)
class Attempt:
    number: int
    worker: str
    started_at: datetime
    ended_at: datetime | None
    error: str | None
    traceback: str

    @classmethod
    def of(cls, entry: state.Attempt) -> "Attempt":
        failure = Failure.FromString(entry.failure)
        return cls(
            entry.attempt,
            entry.worker,
            to_datetime(entry.started_at),
            optional_datetime(entry.ended_at),
            failures.headline(failure) if entry.failure else None,
            format_traceback(failure),
        )


@dataclass(frozen=True)
class DroppedSignals:
    """Those of one name that did not fit the signal's type."""

    name: str
    count: int
    reason: str  # for the first


@dataclass(frozen=True)
class Description:
    id: str
    run_id: str
    type: str
    queue: str
    status: Status
    # While open: scheduled, started, cancel_requested, pause_requested or paused.
    state: str | None
    attempt: int
    worker: str | None
    heartbeat_details: Any
    last_error: str | None
    scheduled_at: datetime
    started_at: datetime | None
    heartbeat_at: datetime | None
    next_attempt_at: datetime | None
    closed_at: datetime | None
    priority: int | None
    retry: Retry
    schedule_to_start: timedelta | None
    start_to_close: timedelta | None
    schedule_to_close: timedelta | None
    heartbeat: timedelta | None
    kind: messages.Kind = "activity"
    # By parameter name or, where the caller sent none, by place from "0".
    arguments: dict[str, Any] = field(default_factory=dict)
    search_attributes: dict[str, Any] = field(default_factory=dict)
    # Of a workflow, whose `last_error` says why it is blocked, if it is.
    activities: tuple["Description", ...] = ()  # the open ones
    children: tuple[str, ...] = ()  # the ids of the open ones
    parent_id: str | None = None
    history_length: int = 0
    memo: dict[str, Any] = field(default_factory=dict)
    unread_signals: dict[str, int] = field(default_factory=dict)  # how many of each name
    dropped_signals: tuple[DroppedSignals, ...] = ()
    warning: str | None = None  # it is near a limit, or at one
    build: str | None = None  # that last advanced it
    pinned_to: str | None = None

    @classmethod
    def of(cls, reply: DescribeActivityExecutionResponse) -> "Description":
        info = reply.info
        return cls(
            id=info.activity_id,
            run_id=info.run_id,
            type=info.activity_type.name,
            queue=info.task_queue,
            status=Status(state.STATUS_NAMES[info.status]),
            state=_state(info.run_state),
            scheduled_at=info.schedule_time.ToDatetime(UTC),
            **_latest_attempt(info),
            closed_at=_moment(info.close_time),
            priority=info.priority.priority_key or None,
            retry=_retry(info.retry_policy),
            arguments=arguments_of(reply.input.payloads),
            search_attributes=labels.read(info.search_attributes.indexed_fields),
            **_timeouts(info),
        )

    @classmethod
    def of_pending(cls, info: PendingActivityInfo, run_id: str) -> "Description":
        options = info.activity_options
        return cls(
            id=info.activity_id,
            run_id=run_id,
            type=info.activity_type.name,
            queue=options.task_queue.name,
            status=Status.PAUSED if info.paused else Status.RUNNING,
            state=_state(info.state),
            scheduled_at=info.scheduled_time.ToDatetime(UTC),
            **_latest_attempt(info),
            closed_at=None,
            priority=info.priority.priority_key or None,
            retry=_retry(options.retry_policy),
            **_timeouts(options),
        )

    @classmethod
    def of_workflow(
        cls, reply: DescribeWorkflowExecutionResponse, first: HistoryEvent, notes: messages.Notes
    ) -> "Description":
        info, run_id = reply.workflow_execution_info, reply.workflow_execution_info.execution.run_id
        started = first.workflow_execution_started_event_attributes
        status = WorkflowExecutionStatus.Name(info.status).partition("_STATUS_")[2]
        state = "cancel_requested" if reply.workflow_extended_info.cancel_requested else "started"
        state = "paused" if status == "PAUSED" else state
        trouble = notes.wait.text if notes.wait else None
        has_policy = started.HasField("retry_policy")
        return cls(
            id=info.execution.workflow_id,
            run_id=run_id,
            type=info.type.name,
            queue=info.task_queue,
            status=Status[status],
            state=None if info.HasField("close_time") else "blocked" if trouble else state,
            attempt=started.attempt,
            worker=None,
            heartbeat_details=None,
            last_error=trouble or failures.headline(started.continued_failure) or None,
            scheduled_at=info.start_time.ToDatetime(UTC),
            started_at=_moment(info.execution_time),
            heartbeat_at=None,
            next_attempt_at=None,
            closed_at=_moment(info.close_time),
            priority=info.priority.priority_key or None,
            retry=_retry(started.retry_policy) if has_policy else Retry(max_attempts=1),
            schedule_to_start=None,
            start_to_close=started.workflow_run_timeout.ToTimedelta() or None,
            schedule_to_close=started.workflow_execution_timeout.ToTimedelta() or None,
            heartbeat=None,
            kind="workflow",
            arguments=arguments_of(started.input.payloads),
            activities=tuple(cls.of_pending(one, run_id) for one in reply.pending_activities),
            children=tuple(child.workflow_id for child in reply.pending_children),
            parent_id=info.parent_execution.workflow_id or None,
            history_length=info.history_length,
            memo=labels.read(info.memo.fields),
            unread_signals=notes.unread_signals,
            dropped_signals=tuple(
                DroppedSignals(one.name, len(one.event_ids), one.reason)
                for one in notes.dropped_signals
            ),
            warning=notes.warning or None,
            build=notes.build or None,
            pinned_to=notes.pinned_to or None,
            search_attributes=labels.read(info.search_attributes.indexed_fields),
        )


def _state(state: PendingActivityState.ValueType) -> str | None:
    return PendingActivityState.Name(state).partition("_STATE_")[2].lower() if state else None


def _retry(policy: RetryPolicy) -> Retry:
    # With one attempt, Temporal's protocol lets the other fields be anything.
    initial = policy.initial_interval.ToTimedelta()
    return Retry(
        initial,
        max(policy.backoff_coefficient, 1),
        max(policy.maximum_interval.ToTimedelta(), initial) or None,
        policy.maximum_attempts or None,
        policy.non_retryable_error_types,
    )


def _latest_attempt(info: Any) -> dict[str, Any]:
    return {
        "attempt": info.attempt,
        "worker": info.last_worker_identity or None,
        "heartbeat_details": values.peek(info.heartbeat_details),
        "last_error": failures.headline(info.last_failure) or None,
        "started_at": _moment(info.last_started_time),
        "heartbeat_at": _moment(info.last_heartbeat_time),
        "next_attempt_at": _moment(info.next_attempt_schedule_time),
    }


def _timeouts(source: Any) -> dict[str, Any]:
    names = ("schedule_to_start", "start_to_close", "schedule_to_close", "heartbeat")
    return {name: getattr(source, f"{name}_timeout").ToTimedelta() or None for name in names}


def _moment(time: Timestamp) -> datetime | None:
    return time.ToDatetime(UTC) if time.seconds else None
