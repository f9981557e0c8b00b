"""Cancel, terminate, delete, pause, unpause, reset, and edit options."""

from collections.abc import Callable
from typing import Any

from temporalio.api.workflowservice import v1 as api

from perdure.core import limits, rerun
from perdure.core.activity import controls, rows, step_controls
from perdure.core.activity.state import Activity, Cancellation, Pause, Reset
from perdure.core.errors import InvalidArgument
from perdure.core.options import Options, edit_options, read_mask
from perdure.core.time import Span, read_span
from perdure.engine import Batch, Operation, activities, retention
from perdure.protocol.resuming import ResumeActivity, Resumed
from perdure.service import lookup


def cancel_activity(request: api.RequestCancelActivityExecutionRequest) -> Operation:
    cancellation = Cancellation(request.identity, request.reason)
    return _control(
        request,
        "cancel",
        lambda activity, batch: controls.cancel(activity, cancellation, batch.now),
        lambda _: api.RequestCancelActivityExecutionResponse(),
    )


def terminate_activity(request: api.TerminateActivityExecutionRequest) -> Operation:
    reason, identity = request.reason, request.identity
    return _control(
        request,
        "terminate",
        lambda activity, batch: controls.terminate(activity, reason, identity, batch.now),
        lambda _: api.TerminateActivityExecutionResponse(),
    )


def pause_activity(request: api.PauseActivityExecutionRequest) -> Operation:
    def pause(activity: Activity, batch: Batch) -> Activity:
        if activity.owner is None:
            return controls.pause(activity, batch.now)
        asked = Pause(request.identity, request.reason, batch.now, request.request_id)
        return step_controls.pause(activity, asked)

    return _control(
        request,
        "pause",
        pause,
        lambda _: api.PauseActivityExecutionResponse(),
    )


def unpause_activity(request: api.UnpauseActivityExecutionRequest) -> Operation:
    jitter = read_span(request.jitter, "jitter")
    return _control(
        request,
        "unpause",
        lambda activity, batch: _rules(activity).unpause(activity, draw(batch, jitter), batch.now),
        lambda _: api.UnpauseActivityExecutionResponse(),
    )


def reset_activity(request: api.ResetActivityExecutionRequest) -> Operation:
    jitter = read_span(request.jitter, "jitter")
    asked = Reset(request.keep_paused, request.reset_heartbeat, request.restore_original_options)
    return _control(
        request,
        "reset",
        lambda activity, batch: _rules(activity).reset(
            activity, asked, draw(batch, jitter), batch.now
        ),
        lambda _: api.ResetActivityExecutionResponse(),
    )


def update_activity_options(request: api.UpdateActivityExecutionOptionsRequest) -> Operation:
    return _control(
        request,
        "update",
        options_rule(request),
        lambda activity: api.UpdateActivityExecutionOptionsResponse(
            activity_options=activity.options.to_proto()
        ),
    )


def options_rule(request: Any) -> Callable[[Activity, Batch], Activity]:
    paths = read_mask(request.update_mask.paths)
    if bool(paths) == request.restore_original or (
        request.activity_options.ByteSize() and not paths
    ):
        raise InvalidArgument("give either options and their mask, or restore_original")

    def edit(activity: Activity) -> Options:
        if request.restore_original:
            return controls.original_options(activity)
        return edit_options(activity.options, request.activity_options, paths)

    edits_delay = "start_delay" in paths
    return lambda activity, batch: controls.update_options(activity, edit, edits_delay, batch.now)


def delete_activity(request: api.DeleteActivityExecutionRequest) -> Operation:
    address = lookup.address(request)

    def step(batch: Batch) -> api.DeleteActivityExecutionResponse:
        activity = address.find(batch)
        if activity.callbacks and not activity.closed_at:  # or their callers would wait for ever
            ended = controls.terminate(activity, "Delete activity execution", "", batch.now)
            activities.save_and_tell(batch, activity, activity := ended)
        rows.delete(batch, activity)
        if activity.streams or activity.callbacks:
            batch.put(retention.remains_of(batch, [activity.key], batch.now))
        retention.shrink_soon(batch)
        return api.DeleteActivityExecutionResponse()

    return Operation(step, address.target)


def resume_activity(request: ResumeActivity) -> Operation:
    address = lookup.ById(request.namespace, request.id, request.run_id)
    request_id = limits.check_text("request id", request.request_id)

    def step(batch: Batch) -> Resumed:
        return Resumed(rerun.resume_activity(batch, address.find(batch), request_id).run_id)

    return Operation(step, address.target)


def _rules(activity: Activity) -> Any:
    return controls if activity.owner is None else step_controls


def _control(
    request: Any,
    action: str,
    rule: Callable[[Activity, Batch], Activity],
    reply: Callable[[Activity], Any],
) -> Operation:
    address = lookup.address(request)
    limits.check_text("identity", request.identity)
    request_id = limits.check_text("request id", request.request_id)
    limits.check_size("reason", len(getattr(request, "reason", "").encode()))

    def step(batch: Batch) -> Any:
        before = address.find(batch)
        after = controls.once(before, action, request_id, lambda activity: rule(activity, batch))
        activities.save_and_tell(batch, before, after)
        return reply(after)

    return Operation(step, address.target, request.ByteSize())


def draw(batch: Batch, jitter: Span) -> Span:
    return batch.chance.randrange(jitter) if jitter else 0
