"""What workers and timers do to an activity."""

from msgspec.structs import replace
from temporalio.api.enums.v1 import TimeoutType
from temporalio.api.failure.v1 import Failure

from perdure.core import failures
from perdure.core.activity import controls
from perdure.core.activity.state import (
    COMPLETED,
    PAUSED,
    RUNNING,
    SCHEDULED,
    STARTED,
    Activity,
    AttemptOwner,
    Phase,
)
from perdure.core.errors import InvalidArgument, NotFound
from perdure.core.retry import RetryStop
from perdure.core.time import LONGEST_SPAN, NEVER, Instant, Span

# In place of a pickup number: whichever attempt is running.
BY_ID = 0
_OF_THE_WHOLE = (failures.SCHEDULE_TO_START, failures.SCHEDULE_TO_CLOSE)
PAUSED_FAILURE = "ActivityPause"  # as Temporal's SDKs name it


def is_current(activity: Activity, pickup: int) -> bool:
    return activity.phase in RUNNING and pickup in (activity.pickups, BY_ID)


def check_current(activity: Activity, pickup: int) -> None:
    if not is_current(activity, pickup):
        raise NotFound(
            f"activity task not found: that attempt of {activity.id!r} is not running; "
            f"the activity is {activity.phase.text}"
            + (f" on attempt {activity.attempt}" if activity.phase in RUNNING else "")
        )


def pick_up(activity: Activity, worker: AttemptOwner, now: Instant, timer: Instant = 0) -> Activity:
    """`timer` is one that its row has already. If that is early enough, it stays."""
    now = max(now, activity.updated_at)
    if silence := activity.options.heartbeat:
        timer = min(timer or NEVER, now + silence)
    return activity.next(
        now,
        phase=STARTED,
        pickups=activity.pickups + 1,
        started_at=now,
        worker=worker,
        unlogged=True,
        heartbeat_check_at=timer,
    )


def heartbeat(activity: Activity, pickup: int, details: bytes, now: Instant) -> Activity:
    check_current(activity, pickup)
    return activity.next(
        now,
        heartbeat_details=details,
        heartbeat_at=max(now, activity.updated_at),
        heartbeats=activity.heartbeats + 1,
    )


def complete(
    activity: Activity, pickup: int, result: bytes, identity: str, now: Instant
) -> Activity:
    now = max(now, activity.updated_at)
    if pickup == BY_ID and activity.phase in (SCHEDULED, PAUSED):
        activity = pick_up(activity, AttemptOwner(identity), now)
    check_current(activity, pickup)
    worker = activity.worker if identity == activity.worker.identity else _named(activity, identity)
    return activity.next(
        now, phase=COMPLETED, outcome=result, worker=worker, ended_at=now, closed_at=now
    )


def _named(activity: Activity, identity: str) -> AttemptOwner:
    return AttemptOwner(identity, sdk=activity.worker.sdk)


def fail(
    activity: Activity, pickup: int, failure: Failure, identity: str, now: Instant
) -> Activity:
    check_current(activity, pickup)
    info = failure.application_failure_info
    asked = info.next_retry_delay.ToNanoseconds()
    delay = min(-(-asked // 1000), LONGEST_SPAN) if asked > 0 else None
    if activity.owner and info.HasField("next_retry_delay") and not asked:
        delay = NEVER  # in a workflow, Temporal takes an explicit zero for "no retry"
    if info.type == PAUSED_FAILURE and activity.paused_pickup == activity.pickups:
        activity = replace(activity, unspent=activity.unspent + 1)
    ended = _end_attempt(activity, failure, delay, Phase.FAILED, now)
    return replace(ended, worker=_named(activity, identity)) if ended.closed_at else ended


def confirm_cancel(
    activity: Activity, pickup: int, details: bytes, identity: str, now: Instant
) -> Activity:
    check_current(activity, pickup)
    if activity.phase is not Phase.CANCEL_REQUESTED:
        raise InvalidArgument("unable to mark activity as canceled: no cancellation was requested")
    if activity.owner:  # the history names the worker that confirmed
        activity = replace(activity, worker=AttemptOwner(identity))
    return controls.close_canceled(activity, details, now)


def leave_lease(activity: Activity, pickup: int, now: Instant) -> Activity:
    """The attempt goes on outside the worker, so the worker's death no longer ends it."""
    check_current(activity, pickup)
    return activity.next(now, worker=AttemptOwner(activity.worker.identity))


def hand_back(activity: Activity, now: Instant) -> Activity:
    """Undo the pickup of a task that never began, without spending an attempt."""
    activity = replace(activity, unlogged=False)
    match activity.phase:
        case Phase.CANCEL_REQUESTED:
            return controls.close_canceled(activity, None, now)
        case Phase.RESET_REQUESTED:
            return controls.finish_reset(activity, now)
        case Phase.PAUSE_REQUESTED:
            return activity.next(now, phase=PAUSED)
    return activity.next(now, phase=SCHEDULED)


def lose_worker(activity: Activity, now: Instant) -> Activity:
    # The lease's period was the wait, so no backoff comes on top.
    message = f"{failures.WORKER_LOST}: {activity.worker.identity} stopped renewing its lease"
    failure = _timeout(activity, failures.HEARTBEAT, message)
    return _end_attempt(activity, failure, 0, Phase.TIMED_OUT, now)


def extend(activity: Activity, attempt: Instant, heartbeat: Instant) -> Activity:
    """Put the running attempt's deadlines off to these times. Zero leaves one as it is."""
    return replace(
        activity,
        attempt_extended_to=attempt or activity.attempt_extended_to,
        heartbeat_extended_to=heartbeat or activity.heartbeat_extended_to,
    )


def wake(activity: Activity, now: Instant) -> Activity:
    """Apply the earliest deadline that has passed. An early call changes only the timer."""
    deadlines = [(activity.deadline(), failures.SCHEDULE_TO_CLOSE)]
    if activity.phase is SCHEDULED:
        # A tie is schedule-to-start, which says more: no worker came.
        deadlines.insert(0, (activity.pickup_deadline(), failures.SCHEDULE_TO_START))
    elif activity.phase in RUNNING:
        deadlines.append((activity.attempt_deadline(), failures.START_TO_CLOSE))
        deadlines.append((activity.heartbeat_deadline(), failures.HEARTBEAT))
    due, kind = min(deadlines, key=lambda deadline: deadline[0])
    if due > now:
        return controls.rearm(replace(activity, updated_at=max(now, activity.updated_at)))
    if kind in (failures.START_TO_CLOSE, failures.HEARTBEAT):
        return _end_attempt(activity, _timeout(activity, kind), None, Phase.TIMED_OUT, now)
    canceling = activity.phase is Phase.CANCEL_REQUESTED
    is_workflows_deadline = activity.owner and kind == failures.SCHEDULE_TO_CLOSE and not canceling
    message = failures.NO_TIME_TO_RETRY if is_workflows_deadline else ""
    return controls.close(
        activity,
        Phase.TIMED_OUT,
        _final_timeout(activity, _timeout(activity, kind, message)),
        now,
        RetryStop.CANCEL_REQUESTED if canceling else RetryStop.DEADLINE,
    )


def _end_attempt(
    activity: Activity, failure: Failure, asked_delay: Span | None, final: Phase, now: Instant
) -> Activity:
    now = max(now, activity.updated_at)
    ended = replace(
        activity,
        ended_at=now,
        unlogged=False,
        failures=activity.failures + 1,
        last_failure=failures.shortened(failure).SerializeToString(),
    )
    policy = activity.options.retry
    # In a workflow, the attempt that was reset counts as the first, and the policy judges it.
    if activity.phase is Phase.RESET_REQUESTED and not (
        activity.owner and policy.refuses(failure, 1)
    ):
        fresh = controls.finish_reset(ended, now)
        return replace(fresh, attempt=2, unspent=1) if activity.owner else fresh
    delay = policy.delay_after(activity.attempt) if asked_delay is None else asked_delay
    stop = _why_not_retry(activity, failure, now + delay)
    if not stop:
        return ended.next(
            now,
            phase=PAUSED if activity.phase is Phase.PAUSE_REQUESTED else SCHEDULED,
            attempt=activity.attempt + 1,
            due_at=now + delay,
            backoff=delay,
            backoff_is_workers=asked_delay is not None,
        )
    if activity.owner and failure.timeout_failure_info.timeout_type in _OF_THE_WHOLE:
        stop = RetryStop.DEADLINE
    if final is Phase.TIMED_OUT:
        if stop is RetryStop.DEADLINE:
            failure = _timeout(activity, failures.SCHEDULE_TO_CLOSE, failures.NO_TIME_TO_RETRY)
        failure = _final_timeout(activity, failure)
    return controls.close(ended, final, failure, now, stop)


def _why_not_retry(activity: Activity, failure: Failure, due_at: Instant) -> RetryStop:
    if activity.phase is Phase.CANCEL_REQUESTED:
        return RetryStop.CANCEL_REQUESTED
    stop = activity.options.retry.refuses(failure, activity.attempt - activity.unspent)
    is_paused_step = activity.owner and activity.phase is Phase.PAUSE_REQUESTED
    if is_paused_step and stop is not RetryStop.NON_RETRYABLE and due_at < NEVER:
        return RetryStop.NONE  # a pause does not end a workflow's activity
    if stop:
        return stop
    # A retry due at or past the deadline could never run, so report the failure now.
    return RetryStop.DEADLINE if due_at >= activity.deadline() else RetryStop.NONE


def _timeout(activity: Activity, kind: TimeoutType.ValueType, message: str = "") -> Failure:
    failure = failures.timeout(kind, message)
    failure.source = "Server" if activity.owner else ""
    return failure


def _final_timeout(activity: Activity, failure: Failure) -> Failure:
    if activity.heartbeat_details:
        info = failure.timeout_failure_info
        info.last_heartbeat_details.MergeFromString(activity.heartbeat_details)
    if activity.last_failure:
        failure.cause.MergeFromString(activity.last_failure)
    return failure
