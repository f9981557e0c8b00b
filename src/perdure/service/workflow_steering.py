"""Pause, unpause, reset and edit the activities of a workflow."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace
from temporalio.api.workflowservice import v1 as api

from perdure.core import limits
from perdure.core.activity import controls
from perdure.core.activity.state import Activity, Pause, Phase, Reset
from perdure.core.errors import InvalidArgument, NotFound
from perdure.core.time import read_span
from perdure.core.workflow import outside
from perdure.engine import Batch, Operation, activities
from perdure.service.activity_controls import draw, options_rule
from perdure.service.lookup import RunAddress
from perdure.service.methods import serves

# A standalone activity refuses further controls in these phases, but a workflow's takes them.
_STOPPING = (Phase.RESET_REQUESTED, Phase.CANCEL_REQUESTED)


@serves(api.PauseActivityRequest)
def pause_activities(request: api.PauseActivityRequest) -> Operation:
    identity = limits.check_text("identity", request.identity)
    reason = limits.check_text("reason", request.reason)

    def pause(before: Activity, batch: Batch) -> Activity:
        if before.phase in _STOPPING:
            after = _paused_after_reset(before, True, batch)
        else:
            after = controls.pause(before, batch.now)
        return (
            after if after is before else replace(after, pause=Pause(identity, reason, batch.now))
        )

    return _steer(request, pause, lambda _: api.PauseActivityResponse())


@serves(api.UnpauseActivityRequest)
def unpause_activities(request: api.UnpauseActivityRequest) -> Operation:
    jitter = read_span(request.jitter, "jitter")

    def unpause(before: Activity, batch: Batch) -> Activity:
        if before.phase in _STOPPING:
            return _paused_after_reset(before, False, batch)
        after = controls.unpause(before, draw(batch, jitter), batch.now)
        if after is not before and after.phase is Phase.SCHEDULED:
            after = replace(after, last_failure=b"")
        if after is not before and request.reset_attempts:
            after = replace(after, attempt=1)
        if after is not before and request.reset_heartbeat:
            after = replace(after, heartbeat_details=b"", heartbeat_at=0)
        return after

    return _steer(request, unpause, lambda _: api.UnpauseActivityResponse())


@serves(api.ResetActivityRequest)
def reset_activities(request: api.ResetActivityRequest) -> Operation:
    jitter = read_span(request.jitter, "jitter")
    asked = Reset(request.keep_paused, request.reset_heartbeat, request.restore_original_options)

    def reset(before: Activity, batch: Batch) -> Activity:
        if before.phase in _STOPPING:
            return before.next(batch.now, attempt=1)
        after = controls.reset(before, asked, draw(batch, jitter), batch.now)
        # Unlike a standalone activity's, the attempt is rewound while it still runs.
        return replace(
            after,
            attempt=1,
            last_failure=b"" if after.phase is Phase.SCHEDULED else after.last_failure,
        )

    return _steer(request, reset, lambda _: api.ResetActivityResponse())


@serves(api.UpdateActivityOptionsRequest)
def update_activities(request: api.UpdateActivityOptionsRequest) -> Operation:
    return _steer(
        request,
        options_rule(request),
        lambda last: api.UpdateActivityOptionsResponse(activity_options=last.options.to_proto()),
    )


def _paused_after_reset(activity: Activity, is_paused: bool, batch: Batch) -> Activity:
    if activity.reset is None or activity.reset.keep_paused == is_paused:
        return activity
    return activity.next(batch.now, reset=replace(activity.reset, keep_paused=is_paused))


def _steer(
    request: Any, rule: Callable[[Activity, Batch], Activity], reply: Callable[[Activity], Any]
) -> Operation:
    """Apply the rule to the pending activities that have an id or a type, or to all."""
    address = RunAddress.of(request.namespace, request.execution)
    by = request.WhichOneof("activity")
    if by is None or not getattr(request, by):
        raise InvalidArgument("name an activity by its id or its type")
    id = limits.check_text("activity id", request.id)

    def step(batch: Batch) -> Any:
        workflow = address.find(batch)
        outside.check_open(workflow)
        pending = batch.activities_of(workflow.key, only_open=True, id=id)
        chosen = [activity for activity in pending if by != "type" or activity.type == request.type]
        if not chosen:
            raise NotFound("no pending activity of this workflow matches")
        for before in chosen:
            activities.save_and_tell(batch, before, after := rule(before, batch))
        return reply(after)

    return Operation(step, address.target)
