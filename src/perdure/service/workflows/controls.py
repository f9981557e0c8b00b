"""Signal, cancel, terminate, reset and delete a workflow."""

from collections.abc import Callable
from typing import Any, cast

from temporalio.api.common.v1 import Link
from temporalio.api.enums.v1 import EventType, ResetReapplyExcludeType, ResetReapplyType
from temporalio.api.workflow.v1 import PostResetOperation
from temporalio.api.workflowservice import v1 as api

from perdure.core import limits, links
from perdure.core.errors import InvalidArgument
from perdure.core.records import Records
from perdure.core.workflow import (
    cleanup,
    closing,
    events,
    options,
    outside,
    pausing,
    reset,
    starting,
    tasks,
)
from perdure.core.workflow.run import Run
from perdure.core.workflow.slices import EFFORT_OF_A_SLICE, Sliced, Staging
from perdure.core.workflow.state import Workflow
from perdure.engine import Batch, Operation, Step, retention
from perdure.service.lookup import RunAddress
from perdure.service.workflows.slicing import InSlices


def signal_fields(request: Any, input_field: str) -> dict[str, Any]:
    limits.check_name("signal name", request.signal_name)
    limits.check_text("identity", request.identity)
    limits.check_text("request id", request.request_id)
    links.check(request.links)
    input = getattr(request, input_field) if request.HasField(input_field) else None
    limits.check_size("the signal's input", input.ByteSize() if input else 0)
    limits.check_size("the signal's header", request.header.ByteSize())
    return {
        "input": input,
        **events.pick(request, "signal_name", "identity", "header", "links", "request_id"),
    }


def signal_workflow(request: api.SignalWorkflowExecutionRequest) -> Operation:
    fields = signal_fields(request, "input")
    address = RunAddress.of(request.namespace, request.workflow_execution)

    def step(batch: Batch) -> api.SignalWorkflowExecutionResponse:
        workflow = _apply(
            batch, address, lambda run: outside.signal(run, request.request_id, **fields)
        )
        return api.SignalWorkflowExecutionResponse(link=signal_link(workflow, request.request_id))

    return Operation(step, address.target, request.ByteSize())


def signal_link(workflow: Workflow, request_id: str) -> Link:
    return links.to_request(workflow, EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED, request_id)


def cancel_workflow(request: api.RequestCancelWorkflowExecutionRequest) -> Operation:
    fields = {"cause": request.reason, "identity": request.identity, "links": request.links}
    request_id = limits.check_text("request id", request.request_id)
    return _change(
        request,
        _chain_address(request),
        lambda run: outside.request_cancel(run, request_id, **fields),
        api.RequestCancelWorkflowExecutionResponse(),
    )


def terminate_workflow(request: api.TerminateWorkflowExecutionRequest) -> Operation:
    def terminate(run: Run) -> None:
        outside.check_open(run.state)
        details = request.details if request.HasField("details") else None
        reason = request.reason or "terminated by user via frontend"
        event = closing.terminate(run, reason, request.identity or "frontend-service", details)
        event.links.extend(request.links)

    reply = api.TerminateWorkflowExecutionResponse()
    return _change(request, _chain_address(request), terminate, reply)


def reset_sticky_queue(request: api.ResetStickyTaskQueueRequest) -> Operation:
    address = RunAddress.of(request.namespace, request.execution)
    return _change(request, address, tasks.leave_sticky_queue, api.ResetStickyTaskQueueResponse())


def pause_workflow(request: api.PauseWorkflowExecutionRequest) -> Operation:
    return _pausing(request, pausing.pause, api.PauseWorkflowExecutionResponse())


def unpause_workflow(request: api.UnpauseWorkflowExecutionRequest) -> Operation:
    return _pausing(request, pausing.unpause, api.UnpauseWorkflowExecutionResponse())


def _pausing(request: Any, rule: Callable[[Run, str, str, str], None], reply: Any) -> Operation:
    texts = [
        limits.check_text(n, getattr(request, n)) for n in ("identity", "reason", "request_id")
    ]
    address = RunAddress(request.namespace, request.workflow_id, request.run_id)
    return _change(request, address, lambda run: rule(run, *texts), reply)


def update_options(request: api.UpdateWorkflowExecutionOptionsRequest) -> Operation:
    change = options.Change(request, limits.check_text("identity", request.identity))
    address = RunAddress.of(request.namespace, request.workflow_execution)

    def step(batch: Batch) -> api.UpdateWorkflowExecutionOptionsResponse:
        now = options.of(_apply(batch, address, change.apply))
        return api.UpdateWorkflowExecutionOptionsResponse(workflow_execution_options=now)

    return Operation(step, address.target)


def _chain_address(request: Any) -> RunAddress:
    limits.check_text("identity", request.identity)
    limits.check_size("the request", request.ByteSize())
    links.check(request.links)
    execution = request.workflow_execution
    return RunAddress.of(request.namespace, execution, request.first_execution_run_id)


def _change(
    request: Any, address: RunAddress, rule: Callable[[Run], None], reply: Any
) -> Operation:
    def step(batch: Batch) -> Any:
        _apply(batch, address, rule)
        return reply

    return Operation(step, address.target, request.ByteSize())


def _apply(batch: Batch, address: RunAddress, rule: Callable[[Run], None]) -> Workflow:
    before = address.find(batch)
    rule(run := Run(batch, before))
    return before if run.state == before else outside.save(run)


def reset_workflow(request: api.ResetWorkflowExecutionRequest) -> Operation:
    address = RunAddress.of(request.namespace, request.workflow_execution)
    request_id = limits.check_name("request id", request.request_id)
    limits.check_size("reason", len(request.reason.encode()))
    afterwards = [_after_reset(one, request.identity) for one in request.post_reset_operations]
    limits.check_size("the request", request.ByteSize())
    excluded = {
        ResetReapplyExcludeType.Name(kind).rpartition("_")[2].lower()
        for kind in request.reset_reapply_exclude_types
        if kind in ResetReapplyExcludeType.values()
    }
    if request.reset_reapply_type == ResetReapplyType.RESET_REAPPLY_TYPE_NONE:
        excluded |= {"signal", "update"}
    elif request.reset_reapply_type == ResetReapplyType.RESET_REAPPLY_TYPE_SIGNAL:
        excluded.add("update")

    finish_id = request.workflow_task_finish_event_id
    return replacing(
        address,
        request_id,
        lambda staging, base: reset.reset(
            staging, base, finish_id, request.reason, request_id, excluded, afterwards
        ),
        lambda run_id: api.ResetWorkflowExecutionResponse(run_id=run_id),
    )


def _after_reset(operation: PostResetOperation, identity: str) -> Callable[[Run], None]:
    limits.check_text("identity", identity)
    if operation.HasField("update_workflow_options"):
        return options.Change(operation.update_workflow_options, identity).apply
    if not operation.HasField("signal_workflow"):
        raise InvalidArgument("an operation after a reset is a signal or a change of options")
    signal = api.SignalWorkflowExecutionRequest(
        identity=identity,
        **events.pick(operation.signal_workflow, "signal_name", "input", "header", "links"),
    )
    fields = signal_fields(signal, "input")
    return lambda run: outside.signal(run, "", **fields)


def replacing(
    address: RunAddress,
    request_id: str,
    prepare: Callable[[Staging, Workflow], Sliced[reset.Launch]],
    reply: Callable[[str], Any],
) -> Operation:
    """A call that builds a new run from an old one, once for each request id."""

    def made(records: Records) -> Workflow | None:
        run = starting.current(records, address.namespace, address.id)
        return run if run and request_id and run.reset_request_id == request_id else None

    def work(staging: Staging) -> Sliced[Step]:
        base = address.find(cast(Batch, staging))
        if run := made(staging):
            return lambda _: reply(run.run_id)
        launch = yield from prepare(staging, base)

        def end(batch: Batch) -> Any:
            if run := made(batch):  # the same call was sent twice, and the other has finished
                batch.put(retention.remains_of(batch, staging.drafts, batch.now))
            return reply((run or launch(batch)).run_id)

        return end

    return Operation(InSlices(work), address.target)


def delete_workflow(request: api.DeleteWorkflowExecutionRequest) -> Operation:
    address = RunAddress.of(request.namespace, request.workflow_execution)

    def work(staging: Staging) -> Sliced[Step]:
        key = address.find(cast(Batch, staging)).key

        def close(records: Records) -> None:
            if (workflow := records.get(Workflow, key)) and not workflow.closed_at:
                closing.terminate(run := Run(records, workflow), "Delete workflow execution")
                run.save()

        def remove(records: Records) -> None:
            if workflow := records.get(Workflow, key):
                records.remove_run(workflow)

        staging.do(close)
        yield from cleanup.finish(staging, key)
        staging.do(remove)
        staging.drafts.add(key)
        while staging.do(lambda batch: retention.remove_some_rows(cast(Batch, batch), key)):
            yield EFFORT_OF_A_SLICE
        staging.do(lambda batch: retention.shrink_soon(cast(Batch, batch)))
        return lambda _: api.DeleteWorkflowExecutionResponse()

    return Operation(InSlices(work), address.target)
