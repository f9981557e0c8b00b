"""What callers do to an activity: start, cancel, terminate, pause, unpause, reset and edit it."""

from collections.abc import Callable

from msgspec.structs import replace
from temporalio.api.errordetails.v1 import ActivityExecutionAlreadyStartedFailure
from temporalio.api.failure.v1 import Failure

from perdure.core import failures, id_policies
from perdure.core.activity.state import (
    PAUSED,
    RUNNING,
    SCHEDULED,
    STARTED,
    Activity,
    Cancellation,
    Phase,
    Reset,
)
from perdure.core.errors import AlreadyExists, WrongState
from perdure.core.options import Options
from perdure.core.records import Records
from perdure.core.retry import RetryStop
from perdure.core.time import Instant, Span

_OPEN = RUNNING | {SCHEDULED, PAUSED}
_PAUSED = frozenset({PAUSED, Phase.PAUSE_REQUESTED})
_UNDECIDED = frozenset({SCHEDULED, PAUSED, STARTED, Phase.PAUSE_REQUESTED})


def serves_start(latest: Activity, request_id: str, reuse: int, conflict: int) -> bool:
    """Whether the latest run of an id answers a start. False means that a new run may begin."""
    decision = id_policies.decide(
        reuse,
        conflict,
        is_repeat=latest.request_id == request_id,
        is_open=not latest.closed_at,
        has_completed=latest.phase is Phase.COMPLETED,
    )
    if decision != "refuse":
        return decision == "join"
    raise AlreadyExists(
        f"activity execution already started: {latest.id!r} is {latest.phase.text}",
        ActivityExecutionAlreadyStartedFailure(
            start_request_id=latest.request_id, run_id=latest.run_id
        ),
    )


def note_next_run(records: Records, earlier: Activity, later: Activity) -> None:
    """So that a failure which has been dealt with leaves its error group."""
    if earlier.has_given_up():
        records.put(replace(earlier, next_run_id=later.run_id))


def once(
    activity: Activity, action: str, request_id: str, rule: Callable[[Activity], Activity]
) -> Activity:
    """Apply the rule, unless this request is a repeat of the action's latest success."""
    if not request_id:
        return rule(activity)
    if (action, request_id) in activity.last_requests:
        return activity
    others = (entry for entry in activity.last_requests if entry[0] != action)
    return replace(rule(activity), last_requests=(*others, (action, request_id)))


def cancel(activity: Activity, cancellation: Cancellation, now: Instant) -> Activity:
    _require(activity, "cancel", _OPEN - {Phase.CANCEL_REQUESTED})
    asked = replace(activity, cancellation=cancellation, reset=None)
    if activity.phase in RUNNING:
        return asked.next(now, phase=Phase.CANCEL_REQUESTED)
    return close_canceled(asked, None, now)


def terminate(activity: Activity, reason: str, identity: str, now: Instant) -> Activity:
    _require(activity, "terminate", _OPEN)
    return close(activity, Phase.TERMINATED, failures.terminated(reason, identity), now)


def pause(activity: Activity, now: Instant) -> Activity:
    if activity.owner and activity.phase in _PAUSED:
        return activity
    _require(activity, "pause", frozenset({SCHEDULED, STARTED}))
    if activity.phase is STARTED:
        return activity.next(now, phase=Phase.PAUSE_REQUESTED, paused_pickup=activity.pickups)
    return activity.next(now, phase=PAUSED)


def unpause(activity: Activity, jitter: Span, now: Instant) -> Activity:
    if activity.owner and not activity.closed_at:
        # A workflow's activity is more lenient, and drops its backoff.
        if activity.phase not in _PAUSED:
            return activity
        activity = replace(activity, backoff=0)
    _require(activity, "unpause", _PAUSED)
    activity = replace(activity, failures_at_unpause=activity.failures)
    if activity.phase is Phase.PAUSE_REQUESTED:
        return activity.next(now, phase=STARTED)
    due_at = max(now + jitter, _earliest_start(activity))
    return activity.next(now, phase=SCHEDULED, due_at=due_at)


def retry_now(activity: Activity, now: Instant) -> Activity:
    _require(activity, "retry", frozenset({SCHEDULED, PAUSED}))
    if activity.place() is not None:
        return activity  # it is in its queue already, and keeps its place
    ready = replace(activity, backoff=0, backoff_is_workers=False, straggles=False)
    return ready.next(now, phase=SCHEDULED, due_at=max(now, _earliest_start(ready)))


def reset(activity: Activity, asked: Reset, jitter: Span, now: Instant) -> Activity:
    _require(activity, "reset", _UNDECIDED)
    is_paused = activity.phase in _PAUSED
    asked = replace(asked, keep_paused=asked.keep_paused and is_paused)
    if activity.phase in RUNNING:
        attempt = 1 if activity.owner else activity.attempt  # a workflow's is rewound at once
        return activity.next(now, phase=Phase.RESET_REQUESTED, reset=asked, attempt=attempt)
    return finish_reset(replace(activity, reset=asked), now, jitter)


def finish_reset(activity: Activity, now: Instant, jitter: Span = 0) -> Activity:
    asked = activity.reset or Reset()
    fresh = replace(activity, reset=None, attempt=1, unspent=0, backoff=0, backoff_is_workers=False)
    if asked.restore_options:
        fresh = replace(fresh, options=original_options(activity))
    if asked.clear_heartbeat:
        fresh = replace(fresh, heartbeat_details=b"", heartbeat_at=0)
    due_at = max(now + jitter, _earliest_start(fresh))
    return fresh.next(now, phase=PAUSED if asked.keep_paused else SCHEDULED, due_at=due_at)


def original_options(activity: Activity) -> Options:
    original = activity.original_options or activity.options
    if activity.pickups:
        # The delay is spent, and the deadline counts from its end.
        return replace(original, start_delay=activity.options.start_delay)
    return original


def update_options(
    activity: Activity, edit: Callable[[Activity], Options], edits_delay: bool, now: Instant
) -> Activity:
    _require(activity, "update the options of", _UNDECIDED)
    paused_unstarted = activity.phase is PAUSED and not activity.pickups
    if edits_delay and activity.first_due_at() <= now and not paused_unstarted:
        raise WrongState(f"cannot update the start delay of {activity.id!r}: the delay is over")
    options = edit(activity)
    edited = activity.next(
        now, options=options, original_options=activity.original_options or activity.options
    )
    if activity.phase in RUNNING:
        return rearm(edited)
    if activity.backoff and not activity.backoff_is_workers:
        edited = replace(edited, backoff=options.retry.delay_after(activity.attempt - 1))
    earliest = _earliest_start(edited)
    if earliest == _earliest_start(activity):
        return edited  # keeps its place in the queue
    return replace(edited, due_at=max(earliest, now))


def rearm(activity: Activity) -> Activity:
    watched = activity.phase in RUNNING and activity.options.heartbeat
    return replace(activity, heartbeat_check_at=activity.heartbeat_deadline() if watched else 0)


def close_canceled(activity: Activity, details: bytes | None, now: Instant) -> Activity:
    """Without a worker's details, the canceller's reason stands in."""
    cancellation = activity.cancellation or Cancellation("", "")
    if details is None:
        details = failures.text_details(cancellation.reason)
    return close(activity, Phase.CANCELED, failures.canceled(details, cancellation.identity), now)


def close(
    activity: Activity,
    phase: Phase,
    failure: Failure,
    now: Instant,
    stop: RetryStop = RetryStop.NONE,
) -> Activity:
    now = max(now, activity.updated_at)
    return activity.next(
        now, phase=phase, outcome=failure.SerializeToString(), retry_stop=stop, closed_at=now
    )


def _earliest_start(activity: Activity) -> Instant:
    if activity.backoff:
        return activity.ended_at + activity.backoff
    return 0 if activity.pickups else activity.first_due_at()


def _require(activity: Activity, action: str, phases: frozenset[Phase]) -> None:
    if activity.phase not in phases:
        raise WrongState(f"cannot {action} activity {activity.id!r}: it is {activity.phase.text}")
