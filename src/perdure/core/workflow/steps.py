"""A workflow's activities, as its history tells of them."""

import functools
import heapq
from typing import Any, NamedTuple

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import DecodeError
from msgspec.structs import replace
from temporalio.api.command.v1 import ScheduleActivityTaskCommandAttributes
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import ActivityTaskScheduledEventAttributes

from perdure.core import declaring, failures, headers, ids, limits, routes
from perdure.core.activity import controls, rows, stragglers
from perdure.core.activity.state import (
    COMPLETED,
    Activity,
    ActivityInput,
    Cancellation,
    Owner,
    Phase,
)
from perdure.core.errors import InvalidArgument
from perdure.core.options import Options, Priority, read_options
from perdure.core.time import Span
from perdure.core.workflow import events, placement
from perdure.core.workflow.compact import NORMAL, ActivityCompleted, ActivityStarted
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Workflow

_OF_THE_EVENT = {routes.HEADER, headers.MAP_ITEM}  # the activity has no use for these
_NO_INPUT = ActivityInput()
_EVENTS = {
    Phase.FAILED: "activity_task_failed",
    Phase.TIMED_OUT: "activity_task_timed_out",
    Phase.CANCELED: "activity_task_canceled",
}


class Shape(NamedTuple):
    """What the calls of one activity, with one set of options, have in common."""

    type: str
    origin: str
    options: Options
    attributes: bytes  # of its event
    header: bytes  # unless the activity has no use for it


@functools.lru_cache(maxsize=1024)
def shape(command: bytes, run_timeout: Span, inherited: Priority) -> Shape:
    limits.check_size("the activity's options", len(command), 128 * 1024)
    try:
        asked = ScheduleActivityTaskCommandAttributes.FromString(command)
    except DecodeError:
        raise InvalidArgument("the activity's options are malformed") from None
    type = limits.check_name("activity type", asked.activity_type.name)
    options = read_options(asked, Duration())
    if run_timeout:
        options = replace(
            options,
            schedule_to_close=min(options.schedule_to_close or run_timeout, run_timeout),
            schedule_to_start=min(options.schedule_to_start or run_timeout, run_timeout),
            start_to_close=min(options.start_to_close, run_timeout),
            heartbeat=min(options.heartbeat, run_timeout),
        )
    scheduled = ActivityTaskScheduledEventAttributes(
        **{field.name: value for field, value in options.to_proto().ListFields()},
        **events.pick(asked, "activity_type", "header", "use_workflow_build_id"),
    )
    scheduled.task_queue.kind = NORMAL
    options = replace(options, priority=options.priority.over(inherited))
    header = asked.header.SerializeToString() if set(asked.header.fields) - _OF_THE_EVENT else b""
    return Shape(
        type, routes.origin_in(asked.header), options, scheduled.SerializeToString(), header
    )


def note_id(state: Workflow, id: str) -> None:
    state.highest_activity_id = max(state.highest_activity_id, number_of(id))


def number_of(id: str) -> int:
    return int(id) if id.isdecimal() and len(id) < 18 else 0


def schedule(run: Run, event_id: int, id: str, shape: Shape, input: ActivityInput) -> int:
    state, records = run.state, run.records
    # With the key of one that has just gone, the store updates a row and moves no lease or timer.
    key = heapq.heappop(run.spare_keys) if run.spare_keys else records.new_key()
    run_id = ids.make_run_id(key, records.now, records.chance)
    owner = Owner(state.key, state.id, state.run_id, state.type)
    kept = rows.keep_input(records, key, input)
    now = run.now
    declared = declaring.asked_in(input.header) if input.header else None
    origin = (declared and declared.origin) or shape.origin
    records.put(
        Activity(
            key,
            state.namespace,
            id,
            run_id,
            event_id,
            shape.type,
            "",
            shape.options,
            kept,
            now,
            now,
            now,
            owner,
            counters=declaring.declare(records, state.namespace, declared) if declared else (),
            origin=origin,
            costs=declared.costs if declared else (),
            hold=placement.hold_of_step(records, state, shape.type, origin, shape.options.queue),
            waits_for_run=state.pause is not None,
        )
    )
    return key


def follow_run(run: Run) -> None:
    """The run's build has changed, or it has been paused or unpaused."""
    state, records = run.state, run.records
    for step in records.activities_of(state.key, only_open=True) if state.activities else ():
        hold = placement.hold_of_step(records, state, step.type, step.origin, step.options.queue)
        changes: dict[str, Any] = {"hold": hold, "waits_for_run": state.pause is not None}
        if step.waits_for_run and state.pause is None and step.phase is Phase.SCHEDULED:
            changes["due_at"] = max(step.due_at, run.now)  # its wait for a worker begins anew
        if (step.hold, step.waits_for_run) != (hold, state.pause is not None):
            records.put(replace(step, updated_at=max(run.now, step.updated_at), **changes))


def cancel(run: Run, activity: Activity, event_id: int, identity: str) -> None:
    asked = Cancellation(identity, "ACTIVITY_ID_NOT_STARTED", event_id)
    after = controls.cancel(activity, asked, run.now)
    rows.tell_worker(run.records, activity)
    if after.closed_at:
        record_close(run, activity, after)
    else:
        rows.store(run.records, activity, after)


def record_close(run: Run, before: Activity, after: Activity) -> None:
    """The last attempt's start is written only now, so that retries cost no events."""
    if run.state.closed_at:  # its cleanup has not come this far
        _retire(run, before, after)
        return
    scheduled_id, started_id = after.generation, 0
    if after.unlogged or after.failures > before.failures:
        identity = (before if before.unlogged else after).worker.identity
        about = scheduled_id, identity, after.run_id, after.attempt, before.last_failure
        started_id = run.receive_compact(ActivityStarted(0, after.started_at or run.now, *about))
    if after.phase is COMPLETED:
        identity = after.worker.identity
        run.receive_compact(
            ActivityCompleted(0, run.now, scheduled_id, started_id, identity, after.outcome)
        )
    else:
        run.receive(
            _EVENTS[after.phase],
            scheduled_event_id=scheduled_id,
            started_event_id=started_id,
            **_outcome_fields(after, bool(started_id)),
        )
    run.state.activities -= 1
    run.schedule_task()
    _retire(run, before, after)


def _outcome_fields(activity: Activity, has_started: bool) -> dict[str, Any]:
    identity = activity.worker.identity
    failure = Failure.FromString(activity.outcome)
    if activity.phase is Phase.CANCELED:
        info, asked = failure.canceled_failure_info, activity.cancellation
        return {
            "details": info.details if info.HasField("details") else None,
            "latest_cancel_requested_event_id": asked.event_id if asked else 0,
            "identity": identity if has_started else info.identity,
        }
    fields = {"failure": failure, "retry_state": activity.retry_stop.value}
    return fields if activity.phase is Phase.TIMED_OUT else {**fields, "identity": identity}


def abandon(run: Run, activities: list[Activity]) -> None:
    """The run has closed, so nothing waits for them."""
    for activity in activities:
        stragglers.leave(run.records, activity)
        _retire(run, activity, controls.terminate(activity, "its workflow closed", "", run.now))


def _retire(run: Run, before: Activity, after: Activity) -> None:
    """The history has the payloads. The row stays only if it has more to tell, as of attempts."""
    if after.input is None:
        rows.drop_input(run.records, after)
    is_steered = after.original_options or after.pause or after.last_requests
    if after.phase is COMPLETED and not (after.failures or is_steered or run.state.closed_at):
        run.records.remove(before)
        heapq.heappush(run.spare_keys, before.key)
        return
    outcome = b""
    if after.phase is not Phase.COMPLETED:
        outcome = failures.shortened(Failure.FromString(after.outcome)).SerializeToString()
    slim = replace(after, input=_NO_INPUT, outcome=outcome, heartbeat_details=b"")
    rows.store(run.records, before, slim)
