"""Pause, unpause, reset and edit the activities of a workflow."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace
from temporalio.api.workflowservice import v1 as api

from perdure.core import limits
from perdure.core.activity import step_controls
from perdure.core.activity.state import Activity, Pause, Reset
from perdure.core.errors import InvalidArgument, NotFound
from perdure.core.time import read_span
from perdure.core.workflow import outside
from perdure.engine import Batch, Operation, activities
from perdure.service.activities.controls import draw, options_rule
from perdure.service.lookup import RunAddress


def pause_activities(request: api.PauseActivityRequest) -> Operation:
    identity = limits.check_text("identity", request.identity)
    reason = limits.check_text("reason", request.reason)
    # Of several, some may be paused already, which is no reason to leave the others running.
    request_id = limits.check_text("request id", request.request_id) if request.id else ""

    def pause(before: Activity, batch: Batch) -> Activity:
        return step_controls.pause(before, Pause(identity, reason, batch.now, request_id))

    return _steer(request, pause, lambda _: api.PauseActivityResponse())


def unpause_activities(request: api.UnpauseActivityRequest) -> Operation:
    jitter = read_span(request.jitter, "jitter")

    def unpause(before: Activity, batch: Batch) -> Activity:
        after = step_controls.unpause(before, draw(batch, jitter), batch.now)
        if after is before or after.reset is not None:
            return after
        if request.reset_attempts:
            after = replace(after, attempt=1, unspent=0)
        if request.reset_heartbeat:
            after = replace(after, heartbeat_details=b"", heartbeat_at=0)
        return after

    return _steer(request, unpause, lambda _: api.UnpauseActivityResponse())


def reset_activities(request: api.ResetActivityRequest) -> Operation:
    jitter = read_span(request.jitter, "jitter")
    asked = Reset(request.keep_paused, request.reset_heartbeat, request.restore_original_options)

    def reset(before: Activity, batch: Batch) -> Activity:
        return step_controls.reset(before, asked, draw(batch, jitter), batch.now)

    return _steer(request, reset, lambda _: api.ResetActivityResponse())


def update_activities(request: api.UpdateActivityOptionsRequest) -> Operation:
    return _steer(
        request,
        options_rule(request),
        lambda last: api.UpdateActivityOptionsResponse(activity_options=last.options.to_proto()),
    )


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
