"""The three lengths of time in a trace, and when an activity's next short timer is due."""

from datetime import timedelta

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp
from temporalio.api.activity.v1 import ActivityExecutionInfo
from temporalio.api.enums.v1 import PendingActivityState

INSTANT = timedelta(milliseconds=1)
# A play that was too slow is repeated with the next of these.
SHORT = [timedelta(seconds=seconds) for seconds in (1.5, 3, 6, 12, 24)]
LONG = timedelta(hours=1)


class TooSlow(Exception):
    """The machine's speed may have decided what happened, so the play proves nothing."""


def seconds(value: Timestamp | Duration) -> float:
    return value.ToNanoseconds() / 1e9


def is_scheduled(info: ActivityExecutionInfo) -> bool:
    return info.run_state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED


def is_open(info: ActivityExecutionInfo) -> bool:
    return info.run_state != PendingActivityState.PENDING_ACTIVITY_STATE_UNSPECIFIED


def is_ready(info: ActivityExecutionInfo, now: float) -> bool:
    """Whether a worker that polls should get the activity."""
    return is_scheduled(info) and seconds(info.next_attempt_schedule_time) <= now


def next_short_timer(info: ActivityExecutionInfo, now: float) -> float | None:
    """When the next timeout or the end of a backoff is due, unless that is a long way off."""
    if not is_open(info):
        return None
    timeouts = [(info.schedule_to_close_timeout, [info.schedule_time])]
    if is_scheduled(info):
        due = [info.schedule_time, info.last_attempt_complete_time, info.next_attempt_schedule_time]
        timeouts.append((info.schedule_to_start_timeout, due))
    else:
        timeouts.append((info.start_to_close_timeout, [info.last_started_time]))
        timeouts.append(
            (info.heartbeat_timeout, [info.last_started_time, info.last_heartbeat_time])
        )
    times = [max(map(seconds, since)) + seconds(span) for span, since in timeouts if seconds(span)]
    if is_scheduled(info) and not is_ready(info, now):
        times.append(seconds(info.next_attempt_schedule_time))
    return min((time for time in times if time < now + LONG.total_seconds() / 2), default=None)
