"""Signal, cancel, terminate, reset and delete a workflow."""

from collections.abc import Callable
from typing import Any

from temporalio.api.enums.v1 import ResetReapplyExcludeType, ResetReapplyType
from temporalio.api.workflowservice import v1 as api

from perdure.core import limits
from perdure.core.errors import Unimplemented
from perdure.core.workflow import closing, deleting, events, outside, reset, starting, tasks
from perdure.core.workflow.run import Run
from perdure.engine import Batch, Operation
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
        reason = request.reason or "terminated by user via frontend"
        event = closing.terminate(run, reason, request.identity or "frontend-service", details)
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
        if run is None or run.reset_request_id != request_id:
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
