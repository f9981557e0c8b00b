"""Pause, unpause and reset for a workflow's activity, which Temporal treats more leniently."""

from msgspec.structs import replace

from perdure.core.activity import controls
from perdure.core.activity.state import SCHEDULED, Activity, Pause, Phase, Reset
from perdure.core.errors import WrongState
from perdure.core.time import Instant, Span

# A standalone activity refuses further controls in these phases.
_STOPPING = (Phase.RESET_REQUESTED, Phase.CANCEL_REQUESTED)


def pause(before: Activity, asked: Pause) -> Activity:
    if (
        before.is_paused()
        and before.pause
        and asked.request_id not in ("", before.pause.request_id)
    ):
        raise WrongState(f"activity {before.id!r} is already paused")
    if before.phase in _STOPPING:
        after = _paused_after_reset(before, True, asked.at)
    else:
        after = controls.pause(before, asked.at)
    return after if after is before else replace(after, pause=asked)


def unpause(before: Activity, jitter: Span, now: Instant) -> Activity:
    if before.phase in _STOPPING:
        return _paused_after_reset(before, False, now)
    after = controls.unpause(before, jitter, now)
    is_waiting_again = after is not before and after.phase is SCHEDULED
    return replace(after, last_failure=b"") if is_waiting_again else after


def reset(before: Activity, asked: Reset, jitter: Span, now: Instant) -> Activity:
    """Unlike a standalone activity's, the attempt is rewound while it still runs."""
    if before.phase in _STOPPING:
        return before.next(now, attempt=1, unspent=0)
    after = controls.reset(before, asked, jitter, now)
    failure = b"" if after.phase is SCHEDULED else after.last_failure
    return replace(after, attempt=1, unspent=0, last_failure=failure)


def _paused_after_reset(activity: Activity, is_paused: bool, now: Instant) -> Activity:
    if activity.reset is None or activity.reset.keep_paused == is_paused:
        return activity
    return activity.next(now, reset=replace(activity.reset, keep_paused=is_paused))
