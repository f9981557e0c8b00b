"""One commit for an activity's completion and the workflow task that follows it."""

from typing import Any, TypeAlias

from google.protobuf.message import DecodeError
from msgspec import Struct
from temporalio.api.enums.v1 import CommandType
from temporalio.api.workflowservice.v1 import RespondWorkflowTaskCompletedRequest as Answer

from perdure.core import limits
from perdure.core.activity import attempts
from perdure.core.activity.state import Activity, Claimant
from perdure.core.errors import InvalidArgument, WrongState
from perdure.core.time import SECOND, duration
from perdure.core.workflow import completion, outside, steps, strides, tasks
from perdure.core.workflow.commands import BadCommand
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Workflow
from perdure.engine import Batch, Operation, claims
from perdure.protocol import messages
from perdure.service import leases, lookup, workflow_tasks
from perdure.service.methods import serves, value_limit

Request: TypeAlias = messages.CompleteStep | messages.TakeStride

_MOST_DRIFT = SECOND  # between the time that the workflow was told and the engine's


@serves(messages.CompleteStep)
def complete_step(request: messages.CompleteStep) -> Operation:
    address, most_bytes = lookup.ByToken(request.namespace, request.token), value_limit()
    limits.check_text("identity", request.answer.identity)
    result = request.result.SerializeToString()
    limits.check_size("the activity's result", len(result), most_bytes)
    step = _Step(request, address, result, request.answer, most_bytes)
    return Operation(step, address.target, len(result) + request.answer.ByteSize(), ends_work=True)


class _Step(Struct, gc=False):
    request: Request
    address: lookup.ByToken
    result: bytes
    answer: Answer
    most_bytes: int

    def __call__(self, batch: Batch) -> Any:
        request, activity, identity = self.request, self.address.find(batch), self.answer.identity
        run = Run(batch, _as_foreseen(batch, activity, request))
        now, run.now = run.now, request.told_time or run.now
        after = attempts.complete(activity, self.address.pickup, self.result, identity, run.now)
        steps.record_close(run, activity, after)
        _check_advice(request, tasks.start(run, identity, batch.settings.suggest_continue_at))
        run.now, task = max(now, run.now), run.state.task
        assert task is not None
        try:
            completed = completion.complete(run, task, self.answer, self.most_bytes)
        except BadCommand as bad:
            raise WrongState(str(bad)) from None
        return workflow_tasks.saved(batch, run, self.answer, completed)


@serves(messages.TakeStride)
def take_stride(request: messages.TakeStride) -> Operation:
    address = lookup.ByToken(request.namespace, request.token)
    result, input = request.result.SerializeToString(), request.input.SerializeToString()
    limits.check_size("the activity's result", len(result), most_bytes := value_limit())
    if not 0 <= (request.poll or 0) < 2**63:
        raise InvalidArgument("a poll's number must be from 0 up, in 63 bits")
    asked = strides.Next(request.command, limits.check_name("activity id", request.id), input)
    size = len(result) + len(input) + len(request.command)
    step = _Stride(request, address, result, asked, most_bytes)
    return Operation(step, address.target, size, ends_work=True)


class _Stride(Struct, gc=False):
    request: messages.TakeStride
    address: lookup.ByToken
    result: bytes
    asked: strides.Next
    most_bytes: int

    def __call__(self, batch: Batch) -> messages.Tasks:
        request, done = self.request, self.address.find(batch)
        attempts.check_current(done, self.address.pickup)
        workflow = _as_foreseen(batch, done, request)
        try:
            if not strides.can_take(workflow, done, len(self.result) + len(self.asked.input)):
                answer = _spelled_out(request, workflow, done.worker.identity)
                _Step(request, self.address, self.result, answer, self.most_bytes)(batch)
                return messages.Tasks([])
            run, suggested_events = Run(batch, workflow), batch.settings.suggest_continue_at
            stride, activity = strides.take(
                run, done, self.result, request.told_time or run.now, self.asked, suggested_events
            )
        except DecodeError:
            raise InvalidArgument("the stride's command is malformed") from None
        _check_advice(request, bool(stride.reasons_to_continue))
        outside.save(run)
        if request.poll is None or not claims.is_unhindered(batch, activity):
            batch.put(activity)
            return messages.Tasks([])
        # The row stays on its lease, so a batch that ends the lease meanwhile is a conflict.
        worker = Claimant(stride.worker, done.worker.lease, request.poll)
        batch.put(activity := attempts.pick_up(activity, worker, batch.now, done.wake_at()))
        return messages.Tasks([leases.task(batch, activity)])


def _spelled_out(request: messages.TakeStride, workflow: Workflow, identity: str) -> Answer:
    answer = Answer(identity=identity)
    answer.sticky_attributes.worker_task_queue.name = workflow.sticky
    answer.sticky_attributes.schedule_to_start_timeout.CopyFrom(duration(workflow.sticky_timeout))
    command = answer.commands.add(command_type=CommandType.COMMAND_TYPE_SCHEDULE_ACTIVITY_TASK)
    asked = command.schedule_activity_task_command_attributes
    asked.MergeFromString(request.command)
    asked.activity_id = request.id
    asked.input.CopyFrom(request.input)
    return answer


def _as_foreseen(batch: Batch, activity: Activity, request: Request) -> Workflow:
    workflow = activity.owner and batch.get(Workflow, activity.owner.key)
    seen, told = request.seen, request.told_time
    if (
        not workflow
        or workflow.task is not None
        or workflow.is_held
        or workflow.previous_started_id != seen
        or activity.generation != seen + 2
        or workflow.next_event_id != seen + 3
        or 0 < workflow.run_deadline <= batch.now
    ):
        raise WrongState("the workflow has had other events")
    if told and (told < workflow.updated_at or abs(told - batch.now) > _MOST_DRIFT):
        raise WrongState("the workflow was told another time than the engine's")
    return workflow


def _check_advice(request: Request, should_continue: bool) -> None:
    if request.told_time and should_continue != request.told_to_continue:
        raise WrongState("the workflow should now continue as new")
