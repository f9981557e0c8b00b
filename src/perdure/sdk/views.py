"""What `describe`, `attempts` and `list` give."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.failure.v1 import Failure
from temporalio.api.workflowservice.v1 import DescribeActivityExecutionResponse

from perdure.core import failures
from perdure.core.activity import state
from perdure.protocol import messages
from perdure.sdk import values
from perdure.sdk.durations import optional_datetime, to_datetime
from perdure.sdk.failures import format_traceback
from perdure.sdk.options import Retry


class Status(StrEnum):
    """The values are those that filters use."""

    RUNNING = "Running"
    PAUSED = "Paused"
    COMPLETED = "Completed"
    FAILED = "Failed"
    CANCELED = "Canceled"
    TERMINATED = "Terminated"
    TIMED_OUT = "TimedOut"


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

    @classmethod
    def of(cls, reply: DescribeActivityExecutionResponse) -> "Description":
        info, policy = reply.info, reply.info.retry_policy
        run_state = PendingActivityState.Name(info.run_state)
        initial = policy.initial_interval.ToTimedelta()
        return cls(
            id=info.activity_id,
            run_id=info.run_id,
            type=info.activity_type.name,
            queue=info.task_queue,
            status=Status(state.STATUS_NAMES[info.status]),
            state=run_state.partition("_STATE_")[2].lower() if info.run_state else None,
            attempt=info.attempt,
            worker=info.last_worker_identity or None,
            heartbeat_details=values.peek(info.heartbeat_details),
            last_error=failures.headline(info.last_failure) or None,
            scheduled_at=info.schedule_time.ToDatetime(UTC),
            started_at=_moment(info.last_started_time),
            heartbeat_at=_moment(info.last_heartbeat_time),
            next_attempt_at=_moment(info.next_attempt_schedule_time),
            closed_at=_moment(info.close_time),
            priority=info.priority.priority_key or None,
            # With one attempt, Temporal's protocol lets the other fields be anything.
            retry=Retry(
                initial,
                max(policy.backoff_coefficient, 1),
                max(policy.maximum_interval.ToTimedelta(), initial),
                policy.maximum_attempts or None,
                policy.non_retryable_error_types,
            ),
            schedule_to_start=info.schedule_to_start_timeout.ToTimedelta() or None,
            start_to_close=info.start_to_close_timeout.ToTimedelta() or None,
            schedule_to_close=info.schedule_to_close_timeout.ToTimedelta() or None,
            heartbeat=info.heartbeat_timeout.ToTimedelta() or None,
        )


def _moment(time: Timestamp) -> datetime | None:
    return time.ToDatetime(UTC) if time.seconds else None
