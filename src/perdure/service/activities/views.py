"""An activity as Temporal's messages show it."""

from temporalio.api.activity.v1 import ActivityExecutionInfo, ActivityExecutionOutcome
from temporalio.api.common.v1 import ActivityType, Link, SearchAttributes
from temporalio.api.enums.v1 import PendingActivityState as RunState
from temporalio.api.enums.v1 import RetryState
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.api.workflowservice import v1 as api

from perdure.core import ids
from perdure.core.activity.state import RUNNING, SCHEDULED, STATUS, Activity, ActivityInput, Phase
from perdure.core.retry import RetryStop
from perdure.core.time import NEVER, Instant, duration, timestamp
from perdure.core.workflow import events

_RUN_STATES = {
    Phase.SCHEDULED: RunState.PENDING_ACTIVITY_STATE_SCHEDULED,
    Phase.PAUSED: RunState.PENDING_ACTIVITY_STATE_PAUSED,
    Phase.STARTED: RunState.PENDING_ACTIVITY_STATE_STARTED,
    Phase.RESET_REQUESTED: RunState.PENDING_ACTIVITY_STATE_STARTED,
    Phase.PAUSE_REQUESTED: RunState.PENDING_ACTIVITY_STATE_PAUSE_REQUESTED,
    Phase.CANCEL_REQUESTED: RunState.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED,
}


def run_state(activity: Activity) -> RunState.ValueType:
    if activity.phase is Phase.RESET_REQUESTED and activity.reset and activity.reset.keep_paused:
        return RunState.PENDING_ACTIVITY_STATE_PAUSE_REQUESTED
    return _RUN_STATES.get(activity.phase, RunState.PENDING_ACTIVITY_STATE_UNSPECIFIED)


def description(
    activity: Activity,
    input: ActivityInput,
    asked: api.DescribeActivityExecutionRequest,
    now: Instant,
) -> api.DescribeActivityExecutionResponse:
    reply = api.DescribeActivityExecutionResponse(run_id=activity.run_id, info=_info(activity, now))
    info = reply.info
    info.state_size_bytes = input.size() + len(activity.outcome) + len(activity.heartbeat_details)
    for is_wanted, field, encoded in (
        (True, info.header, input.header),
        (True, info.user_metadata, input.user_metadata),
        (asked.include_input, reply.input, input.payloads),
        (asked.include_heartbeat_details, info.heartbeat_details, activity.heartbeat_details),
        (asked.include_last_failure, info.last_failure, _last_failure(activity)),
    ):
        if is_wanted and encoded:
            field.MergeFromString(encoded)
    if asked.include_outcome and activity.closed_at:
        fill_outcome(reply.outcome, activity)
    return reply


def _last_failure(activity: Activity) -> bytes:
    """Whole if it closed the activity, and otherwise as it was cut for the retry."""
    is_attempts_timeout = (
        activity.phase is Phase.TIMED_OUT
        and activity.ended_at == activity.closed_at
        and activity.retry_stop is not RetryStop.DEADLINE
    )
    is_final = activity.phase is Phase.FAILED or is_attempts_timeout
    return activity.outcome if is_final else activity.last_failure


def _info(activity: Activity, now: Instant) -> ActivityExecutionInfo:
    options = activity.options
    is_held_back = activity.phase is SCHEDULED and activity.due_at > now
    backoff = activity.backoff if is_held_back else 0
    return ActivityExecutionInfo(
        activity_id=activity.id,
        run_id=activity.run_id,
        activity_type=ActivityType(name=activity.type),
        status=STATUS[activity.phase],
        run_state=run_state(activity),
        task_queue=options.queue,
        schedule_to_close_timeout=duration(options.schedule_to_close),
        schedule_to_start_timeout=duration(options.schedule_to_start),
        start_to_close_timeout=duration(options.start_to_close),
        heartbeat_timeout=duration(options.heartbeat),
        start_delay=duration(options.start_delay) if options.start_delay else None,
        retry_policy=options.retry.to_proto(),
        priority=options.priority.to_proto(),
        attempt=activity.attempt,
        schedule_time=timestamp(activity.created_at),
        execution_time=timestamp(activity.first_due_at()),
        expiration_time=timestamp(activity.deadline() % NEVER),
        last_started_time=timestamp(activity.started_at),
        last_heartbeat_time=timestamp(activity.heartbeat_at),
        last_attempt_complete_time=timestamp(activity.ended_at),
        next_attempt_schedule_time=timestamp(activity.due_at) if is_held_back else None,
        current_retry_interval=duration(backoff) if backoff else None,
        close_time=timestamp(activity.closed_at),
        execution_duration=(
            duration(activity.closed_at - activity.created_at) if activity.closed_at else None
        ),
        last_worker_identity=activity.worker.identity,
        sdk_name=activity.worker.sdk.partition("/")[0],
        sdk_version=activity.worker.sdk.partition("/")[2],
        total_heartbeat_count=activity.heartbeats,
        state_transition_count=activity.version,
        canceled_reason=activity.cancellation.reason if activity.cancellation else "",
        search_attributes=SearchAttributes.FromString(activity.search_attributes),
        links=[Link.FromString(link) for link in activity.links],
    )


def fill_outcome(outcome: ActivityExecutionOutcome, activity: Activity) -> None:
    value = outcome.result if activity.phase is Phase.COMPLETED else outcome.failure
    value.SetInParent()  # even when empty, or SDKs poll for ever
    value.MergeFromString(activity.outcome)
    outcome.retry_state = RetryState.ValueType(activity.retry_stop)


def task(activity: Activity, input: ActivityInput) -> api.PollActivityTaskQueueResponse:
    options = activity.options
    reply = api.PollActivityTaskQueueResponse(
        task_token=ids.in_temporals_form(activity.token(), activity.pickups),
        workflow_namespace=activity.namespace,
        activity_type=ActivityType(name=activity.type),
        activity_id=activity.id,
        attempt=activity.attempt,
        scheduled_time=timestamp(activity.created_at),
        current_attempt_scheduled_time=timestamp(activity.due_at),
        started_time=timestamp(activity.started_at),
        schedule_to_close_timeout=duration(options.schedule_to_close),
        start_to_close_timeout=duration(options.start_to_close),
        heartbeat_timeout=duration(options.heartbeat),
        retry_policy=options.retry.to_proto(),
        priority=options.priority.to_proto(),
    )
    execution = reply.workflow_execution
    if (owner := activity.owner) is not None:
        execution.workflow_id, execution.run_id = owner.id, owner.run_id
        reply.workflow_type.name = owner.type
    else:
        execution.SetInParent()
        reply.activity_run_id = activity.run_id
    for field, encoded in (
        (reply.input, input.payloads),
        (reply.header, input.header),
        (reply.heartbeat_details, activity.heartbeat_details),
    ):
        if encoded:
            field.MergeFromString(encoded)
    return reply


def pending(activity: Activity, now: Instant) -> PendingActivityInfo:
    info = _info(activity, now)
    is_paused = info.run_state in (
        RunState.PENDING_ACTIVITY_STATE_PAUSED,
        RunState.PENDING_ACTIVITY_STATE_PAUSE_REQUESTED,
    )
    reply = PendingActivityInfo(
        state=info.run_state,
        paused=is_paused,
        maximum_attempts=activity.options.retry.max_attempts,
        scheduled_time=timestamp(activity.due_at),
        last_started_time=timestamp(activity.started_at) if activity.phase in RUNNING else None,
        activity_options=activity.options.to_proto(),
        **events.pick(info, *_PENDING_FIELDS),
    )
    reply.activity_options.task_queue.normal_name = activity.options.queue
    if is_paused and (pause := activity.pause):
        reply.pause_info.pause_time.FromMicroseconds(pause.at)
        reply.pause_info.manual.identity = pause.identity
        reply.pause_info.manual.reason = pause.reason
    if activity.heartbeat_details:
        reply.heartbeat_details.MergeFromString(activity.heartbeat_details)
    if activity.last_failure:
        reply.last_failure.MergeFromString(activity.last_failure)
    return reply


_PENDING_FIELDS = (
    "activity_id",
    "activity_type",
    "attempt",
    "last_heartbeat_time",
    "expiration_time",
    "last_worker_identity",
    "current_retry_interval",
    "last_attempt_complete_time",
    "next_attempt_schedule_time",
    "priority",
)
