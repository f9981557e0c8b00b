"""One commit for an activity's completion and the workflow task that follows it."""

from typing import Any

from msgspec import Struct

from perdure.core import limits
from perdure.core.activity import attempts
from perdure.core.activity.state import Activity
from perdure.core.errors import WrongState
from perdure.core.time import SECOND
from perdure.core.workflow import completion, steps, tasks
from perdure.core.workflow.commands import BadCommand
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Workflow
from perdure.engine import Batch, Operation
from perdure.protocol import messages
from perdure.service import lookup, workflow_tasks
from perdure.service.methods import serves, value_limit

_MOST_DRIFT = SECOND  # between the time that the workflow was told and the engine's


@serves(messages.CompleteStep)
def complete_step(request: messages.CompleteStep) -> Operation:
    address, most_bytes = lookup.ByToken(request.namespace, request.token), value_limit()
    identity = limits.check_text("identity", request.answer.identity)
    result = request.result.SerializeToString()
    limits.check_size("the activity's result", len(result), most_bytes)
    step = _Step(request, address, identity, result, most_bytes)
    return Operation(step, address.target, len(result) + request.answer.ByteSize(), ends_work=True)


class _Step(Struct, gc=False):
    request: messages.CompleteStep
    address: lookup.ByToken
    identity: str
    result: bytes
    most_bytes: int

    def __call__(self, batch: Batch) -> Any:
        request, activity = self.request, self.address.find(batch)
        run = Run(batch, _as_foreseen(batch, activity, request))
        now, run.now = run.now, request.told_time or run.now
        after = attempts.complete(
            activity, self.address.pickup, self.result, self.identity, run.now
        )
        steps.record_close(run, activity, after)
        should_continue = tasks.start(run, self.identity, batch.settings.suggest_continue_at)
        if request.told_time and should_continue != request.told_to_continue:
            raise WrongState("the workflow should now continue as new")
        run.now, task = max(now, run.now), run.state.task
        assert task is not None
        try:
            completed = completion.complete(run, task, request.answer, self.most_bytes)
        except BadCommand as bad:
            raise WrongState(str(bad)) from None
        return workflow_tasks.saved(batch, run, request.answer, completed)


def _as_foreseen(batch: Batch, activity: Activity, request: messages.CompleteStep) -> Workflow:
    workflow = activity.owner and batch.get(Workflow, activity.owner.key)
    seen, told = request.seen, request.told_time
    if (
        not workflow
        or workflow.task is not None
        or workflow.previous_started_id != seen
        or (activity.generation, workflow.next_event_id) != (seen + 2, seen + 3)
        or 0 < workflow.run_deadline <= batch.now
    ):
        raise WrongState("the workflow has had other events")
    if told and (told < workflow.updated_at or abs(told - batch.now) > _MOST_DRIFT):
        raise WrongState("the workflow was told another time than the engine's")
    return workflow
