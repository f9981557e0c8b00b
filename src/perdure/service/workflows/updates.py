"""Sending a workflow an update, alone or with its start, and waiting for the outcome."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from temporalio.api.common.v1 import Link
from temporalio.api.enums.v1 import UpdateWorkflowExecutionLifecycleStage as WaitStage
from temporalio.api.errordetails.v1 import MultiOperationExecutionFailure
from temporalio.api.failure.v1 import MultiOperationExecutionAborted
from temporalio.api.update import v1 as update_api
from temporalio.api.workflowservice import v1 as api

from perdure.core import limits, links
from perdure.core.errors import DATABASE_TROUBLE, InvalidArgument, NotFound, Refusal
from perdure.core.nexus import callbacks
from perdure.core.time import SECOND
from perdure.core.workflow import notifying, outside, queries, starting, updates
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Stage, Update, Workflow
from perdure.engine import Batch, Operation, Step, Watch
from perdure.service.lookup import RunAddress
from perdure.service.workflows.start import Start

_LONGEST_WAIT = 20 * SECOND
_COMPLETED = WaitStage.UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_COMPLETED
_ADMITTED = WaitStage.UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_ADMITTED
_ABORTED_CODE = 10

Reply = Callable[[dict[str, Any]], Any]


class _Sending:
    """A checked request to update a workflow."""

    def __init__(self, request: api.UpdateWorkflowExecutionRequest) -> None:
        execution = request.workflow_execution
        self.address = RunAddress.of(request.namespace, execution)
        self._first_run_id = request.first_execution_run_id
        self._request = update_api.Request()
        self._request.CopyFrom(request.request)
        meta = self._request.meta
        self.id = meta.update_id = limits.check_text("update id", meta.update_id) or str(
            uuid.uuid4()
        )
        limits.check_name("update name", self._request.input.name)
        limits.check_size("the update's input", self._request.ByteSize())
        links.check(self._request.links)
        if given := callbacks.checked(self._request.completion_callbacks):
            limits.check_name("with callbacks, a request id", self._request.request_id)
            del self._request.completion_callbacks[:]
            self._request.completion_callbacks.extend(given)
        limits.check_text("request id", self._request.request_id)
        self._stage = request.wait_policy.lifecycle_stage or _COMPLETED
        if self._stage == _ADMITTED:
            raise InvalidArgument("an update's caller must wait until it is accepted or completed")

    def send(
        self, batch: Batch, workflow: Workflow, reply: Reply, on_end: Step | None = None
    ) -> Any:
        """`on_end` stands in for the refusal, should the workflow end without seeing it."""
        if self._first_run_id not in ("", workflow.first_run_id):
            raise NotFound(f"workflow execution not found: {workflow.id} now names another chain")
        callbacks.check_allowed(self._request.completion_callbacks, batch.settings.outbound_hosts)
        updates.admit(run := Run(batch, workflow), self._request)
        if run.state != workflow:
            outside.save(run)

        def on_drop(batch: Batch) -> Any:
            """The run closed before it saw the update, which may go to the run that follows."""
            latest = self.address.find(batch)
            if latest.key == workflow.key and not latest.closed_at:
                raise queries.not_ready("the update was dropped, since its workflow task failed")
            if latest.key != workflow.key and latest.first_run_id == workflow.first_run_id:
                return self.send(batch, latest, reply, on_end)
            return (on_end or _aborted)(batch)

        def linked(fields: dict[str, Any]) -> Any:
            return reply(fields | {"link": self._link(workflow, fields)})

        return _wait(batch, workflow, self.id, self._stage, linked, on_drop)

    def _link(self, workflow: Workflow, told: dict[str, Any]) -> Link | None:
        if told["outcome"] is not None and told["outcome"].HasField("failure"):
            names = {"namespace": workflow.namespace, "workflow_id": workflow.id}
            fields: Any = names | {"run_id": workflow.run_id, "reason": "Update rejected"}
            return Link(workflow=fields)
        if told["stage"] == _ADMITTED:
            return None
        return links.to_request(workflow, notifying.UPDATE_ACCEPTED, self._request.request_id)


def _aborted(_: Batch) -> Any:
    raise NotFound("workflow update was aborted by closing workflow")


def _wait(
    batch: Batch, workflow: Workflow, id: str, wanted: int, reply: Reply, on_drop: Any
) -> Any:
    key = Update.key_for(workflow.key, id)
    execution = {"workflow_id": workflow.id, "run_id": workflow.run_id}

    def report(batch: Batch, at_least: int = 0) -> Any:
        update = batch.get(Update, key)
        if update is None:
            return on_drop(batch)
        stage = min(update.stage, Stage.COMPLETED)
        if stage < at_least:
            return None
        outcome = (
            update_api.Outcome.FromString(update.outcome) if stage is Stage.COMPLETED else None
        )
        reference = {"workflow_execution": execution, "update_id": id}
        return reply({"update_ref": reference, "stage": int(stage), "outcome": outcome})

    return report(batch, wanted) or Watch(
        Update, key, lambda batch: report(batch, wanted), report, _LONGEST_WAIT
    )


def update_workflow(request: api.UpdateWorkflowExecutionRequest) -> Operation:
    update = _Sending(request)

    def step(batch: Batch) -> Any:
        workflow = update.address.find(batch)
        return update.send(batch, workflow, lambda f: api.UpdateWorkflowExecutionResponse(**f))

    return Operation(step, update.address.target, request.ByteSize())


def poll_update(request: api.PollWorkflowExecutionUpdateRequest) -> Operation:
    address = RunAddress.of(request.namespace, request.update_ref.workflow_execution)
    id = limits.check_name("update id", request.update_ref.update_id)

    def missing(_: Batch) -> Any:
        raise NotFound(f"update {id!r} not found")

    def step(batch: Batch) -> Any:
        workflow = address.find(batch)
        known = updates.find(batch, workflow.key, id)
        if known is not None and known.stage is Stage.REJECTED:
            missing(batch)
        wanted = request.wait_policy.lifecycle_stage
        return _wait(
            batch,
            workflow,
            id,
            wanted,
            lambda f: api.PollWorkflowExecutionUpdateResponse(**f),
            missing,
        )

    return Operation(step, address.target)


def update_with_start(request: api.ExecuteMultiOperationRequest) -> Operation:
    kinds = [operation.WhichOneof("operation") for operation in request.operations]
    if kinds != ["start_workflow", "update_workflow"]:
        raise InvalidArgument("Operations have to be exactly [Start, Update].")
    asked = api.ExecuteMultiOperationRequest()
    asked.CopyFrom(request)
    starts, sends = asked.operations[0].start_workflow, asked.operations[1].update_workflow
    parts: list[Any] = [starts, sends]
    for index, part in enumerate(parts):
        with _blaming(index):
            if part.namespace not in ("", request.namespace):
                raise InvalidArgument("an operation's namespace must be the request's")
            part.namespace = request.namespace
    with _blaming(0):
        if starts.cron_schedule or starts.request_eager_execution:
            raise InvalidArgument("update-with-start takes no cron schedule or eager start")
        if starts.workflow_start_delay.ToNanoseconds():
            raise InvalidArgument("update-with-start takes no start delay")
        start = Start(starts)
    with _blaming(1):
        if sends.workflow_execution.workflow_id != start.id:
            raise InvalidArgument("WorkflowId is not consistent with previous operation(s).")
        if sends.workflow_execution.run_id or sends.first_execution_run_id:
            raise InvalidArgument("update-with-start takes no run id")
        update = _Sending(sends)

    def step(batch: Batch) -> Any:
        workflow = starting.current(batch, start.namespace, start.id)
        known = workflow and updates.find(batch, workflow.key, update.id)
        if workflow is None or not known or known.stage is Stage.REJECTED or known.aborted:
            with _blaming(0):
                workflow = start.run(batch)
        started = start.reply(workflow)

        def reply(fields: dict[str, Any]) -> api.ExecuteMultiOperationResponse:
            both = api.ExecuteMultiOperationResponse()
            both.responses.add(start_workflow=started)
            both.responses.add(update_workflow=api.UpdateWorkflowExecutionResponse(**fields))
            return both

        def on_end(batch: Batch) -> Any:
            if not started.started:  # the run that it found has ended, so now it can start one
                return step(batch)
            with _blaming(1):
                return _aborted(batch)

        with _blaming(1):
            return update.send(batch, workflow, reply, on_end)

    return start.operation(step)


@contextmanager
def _blaming(index: int) -> Iterator[None]:
    """Turn a refusal into one with a status for each of the two operations."""
    try:
        yield
    except DATABASE_TROUBLE:
        raise
    except Refusal as refusal:
        detail = MultiOperationExecutionFailure()
        for position in range(2):
            if position == index:
                status = detail.statuses.add(code=refusal.code, message=str(refusal)[:1000])
                inner = refusal.detail
            else:
                status = detail.statuses.add(code=_ABORTED_CODE, message="Operation was aborted.")
                inner = MultiOperationExecutionAborted()
            if inner is not None:
                status.details.add().Pack(inner)
        message = f"Update-with-Start could not be executed: {refusal}"
        raise type(refusal)(message, detail) from None
