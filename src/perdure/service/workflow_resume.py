"""Resume a workflow from the step that failed."""

from perdure.core import limits
from perdure.core.workflow import resume, starting
from perdure.engine import Batch, Operation
from perdure.protocol.resuming import Resumed, ResumeWorkflow
from perdure.service.lookup import RunAddress
from perdure.service.methods import serves


@serves(ResumeWorkflow)
def resume_workflow(request: ResumeWorkflow) -> Operation:
    address = RunAddress(request.namespace, request.id, request.run_id)
    request_id = limits.check_text("request id", request.request_id)

    def step(batch: Batch) -> Resumed:
        base = address.find(batch)
        run = starting.current(batch, base.namespace, base.id)
        if run is None or not request_id or run.reset_request_id != request_id:
            run = resume.resume(batch, base, request_id or base.run_id, request.force)
        return Resumed(run.run_id)

    return Operation(step, address.target)
