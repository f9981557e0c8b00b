"""Signal, cancel, terminate, reset and delete a workflow, and steer its activities."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace
from temporalio.api.enums.v1 import ResetReapplyExcludeType, ResetReapplyType
from temporalio.api.workflowservice import v1 as api

from perdure.core import limits
from perdure.core.activity import controls
from perdure.core.activity.state import Activity, Reset
from perdure.core.errors import InvalidArgument, NotFound, Unimplemented
from perdure.core.time import read_span
from perdure.core.workflow import closing, deleting, events, outside, reset, starting, tasks
from perdure.core.workflow.run import Run
from perdure.engine import Batch, Operation, activities
from perdure.service.activity_controls import draw, options_rule
from perdure.service.activity_start import check_links
from perdure.service.lookup import RunAddress
from perdure.service.methods import serves


def signal_fields(request: Any, input_field: str) -> dict[str, Any]:
    limits.check_name("signal name", request.signal_name)
    limits.check_text("identity", request.identity)
    limits.check_text("request id", request.request_id)
    check_links(request.links)
    input = getattr(request, input_field) if request.HasField(input_field) else None
    limits.check_size("the signal's input", input.ByteSize() if input else 0)
    limits.check_size("the signal's header", request.header.ByteSize())
    return {"input": input, **events.pick(request, "signal_name", "identity", "header", "links")}


@serves(api.SignalWorkflowExecutionRequest)
def signal_workflow(request: api.SignalWorkflowExecutionRequest) -> Operation:
    fields = signal_fields(request, "input")
    return _change(
        request,
        RunAddress.of(request.namespace, request.workflow_execution),
        lambda run: outside.signal(run, request.request_id, **fields),
        api.SignalWorkflowExecutionResponse(),
    )


@serves(api.RequestCancelWorkflowExecutionRequest)
def cancel_workflow(request: api.RequestCancelWorkflowExecutionRequest) -> Operation:
    fields = {"cause": request.reason, "identity": request.identity, "links": request.links}
    return _change(
        request,
        _chain_address(request),
        lambda run: outside.request_cancel(run, **fields),
        api.RequestCancelWorkflowExecutionResponse(),
    )


@serves(api.TerminateWorkflowExecutionRequest)
def terminate_workflow(request: api.TerminateWorkflowExecutionRequest) -> Operation:
    def terminate(run: Run) -> None:
        outside.check_open(run.state)
        details = request.details if request.HasField("details") else None
        event = closing.terminate(run, request.reason, request.identity, details)
        event.links.extend(request.links)

    reply = api.TerminateWorkflowExecutionResponse()
    return _change(request, _chain_address(request), terminate, reply)


@serves(api.ResetStickyTaskQueueRequest)
def reset_sticky_queue(request: api.ResetStickyTaskQueueRequest) -> Operation:
    address = RunAddress.of(request.namespace, request.execution)
    return _change(request, address, tasks.leave_sticky_queue, api.ResetStickyTaskQueueResponse())


def _chain_address(request: Any) -> RunAddress:
    limits.check_text("identity", request.identity)
    limits.check_size("the request", request.ByteSize())
    check_links(request.links)
    execution = request.workflow_execution
    return RunAddress.of(request.namespace, execution, request.first_execution_run_id)


def _change(
    request: Any, address: RunAddress, rule: Callable[[Run], None], reply: Any
) -> Operation:
    def step(batch: Batch) -> Any:
        before = address.find(batch)
        rule(run := Run(batch, before))
        if run.state != before:
            outside.save(run)
        return reply

    return Operation(step, address.target, request.ByteSize())


@serves(api.ResetWorkflowExecutionRequest)
def reset_workflow(request: api.ResetWorkflowExecutionRequest) -> Operation:
    address = RunAddress.of(request.namespace, request.workflow_execution)
    request_id = limits.check_name("request id", request.request_id)
    limits.check_size("reason", len(request.reason.encode()))
    if request.post_reset_operations:
        raise Unimplemented("Perdure does not implement operations after a reset")
    excluded = {
        ResetReapplyExcludeType.Name(kind).rpartition("_")[2].lower()
        for kind in request.reset_reapply_exclude_types
        if kind in ResetReapplyExcludeType.values()
    }
    if request.reset_reapply_type == ResetReapplyType.RESET_REAPPLY_TYPE_NONE:
        excluded |= {"signal", "update"}
    elif request.reset_reapply_type == ResetReapplyType.RESET_REAPPLY_TYPE_SIGNAL:
        excluded.add("update")

    def step(batch: Batch) -> api.ResetWorkflowExecutionResponse:
        base = address.find(batch)
        run = starting.current(batch, base.namespace, base.id)
        if run is None or run.request_id != request_id:
            finish_id = request.workflow_task_finish_event_id
            run = reset.reset(batch, base, finish_id, request.reason, request_id, excluded)
        return api.ResetWorkflowExecutionResponse(run_id=run.run_id)

    return Operation(step, address.target)


@serves(api.DeleteWorkflowExecutionRequest)
def delete_workflow(request: api.DeleteWorkflowExecutionRequest) -> Operation:
    address = RunAddress.of(request.namespace, request.workflow_execution)

    def step(batch: Batch) -> api.DeleteWorkflowExecutionResponse:
        deleting.delete(batch, address.find(batch))
        return api.DeleteWorkflowExecutionResponse()

    return Operation(step, address.target)


@serves(api.PauseActivityRequest)
def pause_activities(request: api.PauseActivityRequest) -> Operation:
    return _steer(
        request,
        lambda activity, batch: controls.pause(activity, batch.now),
        lambda _: api.PauseActivityResponse(),
    )


@serves(api.UnpauseActivityRequest)
def unpause_activities(request: api.UnpauseActivityRequest) -> Operation:
    jitter = read_span(request.jitter, "jitter")

    def unpause(before: Activity, batch: Batch) -> Activity:
        after = controls.unpause(before, draw(batch, jitter), batch.now)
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
    return _steer(
        request,
        lambda activity, batch: controls.reset(activity, asked, draw(batch, jitter), batch.now),
        lambda _: api.ResetActivityResponse(),
    )


@serves(api.UpdateActivityOptionsRequest)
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
