"""Resume a workflow: from the step that failed, or past a limit that holds it."""

from typing import Any

from perdure.core import limits
from perdure.core.workflow import capacity, outside, resume
from perdure.core.workflow.run import Run
from perdure.engine import Batch, Operation
from perdure.protocol.resuming import Resumed, ResumeWorkflow
from perdure.service.lookup import RunAddress
from perdure.service.workflows import controls


def resume_workflow(request: ResumeWorkflow) -> Operation:
    address = RunAddress(request.namespace, request.id, request.run_id)
    request_id = limits.check_text("request id", request.request_id)
    as_new_run = controls.replacing(
        address,
        request_id,
        lambda staging, base: resume.resume(
            staging, base, request_id or base.run_id, request.force
        ),
        Resumed,
    )

    def step(batch: Batch) -> Any:
        workflow = address.find(batch)
        if request_id and workflow.extended_by == request_id:
            return Resumed(workflow.run_id)
        if not capacity.reached(workflow):
            return as_new_run.step(batch)
        capacity.extend(run := Run(batch, workflow))
        run.state.extended_by = request_id
        return Resumed(outside.save(run).run_id)

    return Operation(step, address.target)
