"""A workflow worker's calls: poll for tasks, and complete or fail them."""

from collections.abc import Callable
from typing import Any

from temporalio.api.enums.v1 import TaskQueueKind
from temporalio.api.enums.v1 import WorkflowTaskFailedCause as Cause
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice import v1 as api

from perdure.core import failures, ids, limits
from perdure.core.activity import rows
from perdure.core.activity.state import Activity, AttemptOwner
from perdure.core.builds import registry
from perdure.core.builds.state import version_fields
from perdure.core.errors import InvalidArgument, NotFound, Refusal
from perdure.core.lease import Lease
from perdure.core.record import WORKFLOW_QUEUE, Record
from perdure.core.stream import rules as stream_rules
from perdure.core.workflow import (
    closing,
    completion,
    events,
    moves,
    outside,
    placement,
    system_attributes,
    tasks,
    updates,
    versioning,
)
from perdure.core.workflow.commands import BadCommand, forms
from perdure.core.workflow.commands.forms import Completion
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import MOST_FAILURES, MOST_MAPS, Query, Workflow
from perdure.engine import Batch, Operation, Poll, claims
from perdure.service.activities import views as activity_views
from perdure.service.callers import value_limit
from perdure.service.workers import queues, scaling, versions
from perdure.service.workflows import views

_MOST_EAGER_ACTIVITIES = 3
_MOST_FLAGS = 10_000
_STICKY = TaskQueueKind.TASK_QUEUE_KIND_STICKY


def poll_workflow_task(request: api.PollWorkflowTaskQueueRequest) -> Operation:
    def deliver(batch: Batch, started: list[Record]) -> api.PollWorkflowTaskQueueResponse:
        if not started:
            return api.PollWorkflowTaskQueueResponse()
        reply = _view(batch, started[0])
        scaling.advise(reply, reply.scheduled_time, batch.now)
        return reply

    return poll(request, request.task_queue.name, request.worker_instance_key, 1, deliver)


def poll(request: Any, name: str, instance: str, most: int, deliver: Any) -> Operation:
    queue = (request.namespace, limits.check_queue(name), WORKFLOW_QUEUE)
    worker = AttemptOwner(limits.check_text("identity", request.identity))
    limits.check_text("worker instance key", instance)

    key = getattr(request, "lease", 0)
    is_sticky = hasattr(request, "task_queue") and request.task_queue.kind == _STICKY
    version = versions.named_by(request) if hasattr(request, "task_queue") else ""

    def step(batch: Batch) -> Poll:
        lease = batch.get(Lease, key) if key else None
        if key and (lease is None or lease.namespace != request.namespace):
            raise NotFound("this worker's lease has lapsed; it must renew it before it polls")
        is_own = is_sticky or (lease is not None and name not in lease.workflows)
        queues.note_poller(batch, queue, worker.identity, instance, is_sticky=is_own)
        if version and not is_sticky:
            versions.note_poll(batch, queue, version)
        return Poll(queue, worker, instance, most, deliver, lease=key, version=version)

    return Operation(step, ends_work=True)


def _view(batch: Batch, record: Record) -> api.PollWorkflowTaskQueueResponse:
    if isinstance(record, Query):
        return views.query_task(batch, record)
    assert isinstance(record, Workflow) and record.task is not None
    return views.task(batch, record, is_cached=bool(record.task.sticky))


def respond_completed(request: api.RespondWorkflowTaskCompletedRequest) -> Operation:
    sticky, most_bytes = request.sticky_attributes, value_limit()
    given = Completion(
        request.identity,
        sticky.worker_task_queue.name,
        sticky.schedule_to_start_timeout.ToMicroseconds(),
        [forms.from_proto(command) for command in request.commands],
        takes_next=request.return_new_workflow_task,
        forces_next=request.force_create_new_workflow_task,
        messages=request.messages[:],
        query_results=dict(request.query_results),
        can_see_again=request.capabilities.discard_speculative_workflow_task_with_events,
        build=versions.named_by(request),
        is_pinned=request.versioning_behavior == versioning.PINNED,
    )
    if given.is_pinned and not given.build:
        raise InvalidArgument("a versioning behavior needs a worker that uses versioning")
    check(given)
    about_worker = _about_the_worker(request)

    def respond(batch: Batch, workflow: Workflow, pickup: int) -> Any:
        outcome = complete(batch, workflow, pickup, given, most_bytes, about_worker)
        if isinstance(outcome, Exception):
            return outcome
        (run, completed), reply = outcome, api.RespondWorkflowTaskCompletedResponse()
        system_attributes.note_build(run.state, _build_id(request))
        workflow = outside.save(run)
        if completed.is_discarded:
            reply.reset_history_event_id = workflow.previous_started_id
        if takes_next(batch, workflow, given):
            started, held = start_next(batch, workflow, given)
            reply.workflow_task.CopyFrom(views.task(batch, started, True, held))
        is_leaving = placement.is_leaving(placement.in_play(batch, workflow), workflow, batch.now)
        for key in () if is_leaving else completed.eager[:_MOST_EAGER_ACTIVITIES]:
            eager = claims.claim_eagerly(
                batch, batch.get(Activity, key), AttemptOwner(given.identity)
            )
            if isinstance(eager, Activity):
                reply.activity_tasks.append(activity_views.task(eager, rows.input_of(batch, eager)))
        return reply

    return _response(request, respond)


def _build_id(request: api.RespondWorkflowTaskCompletedRequest) -> str:
    stamp, options = request.worker_version_stamp, request.deployment_options
    return stamp.build_id or request.binary_checksum or options.build_id


def _about_the_worker(request: api.RespondWorkflowTaskCompletedRequest) -> bytes:
    fields = events.pick(request, "sdk_metadata", "metering_metadata", "binary_checksum")
    if request.HasField("worker_version_stamp"):
        fields["worker_version"] = request.worker_version_stamp
    elif build_id := _build_id(request):
        fields["worker_version"] = {"build_id": build_id}  # where SDKs look for it on replay
    if request.versioning_behavior and (name := versions.named_by(request)):
        version = version_fields(name)
        fields["versioning_behavior"] = request.versioning_behavior
        fields["deployment_version"] = version
        fields["worker_deployment_name"] = version["deployment_name"]
        fields["worker_deployment_version"] = ".".join(version.values())
    event = HistoryEvent(workflow_task_completed_event_attributes=fields)  # type: ignore[arg-type]
    return event.SerializeToString() if fields else b""


def check(given: Completion) -> int:
    """Gives about how many bytes it has."""
    limits.check_text("identity", given.identity)
    limits.check_text("sticky task queue", given.sticky)
    if len(given.build) > registry.NAME_BYTES * 2 + 1 or "\0" in given.build:
        raise InvalidArgument("this is not the name of a build")
    if len(given.flags) > _MOST_FLAGS or not all(0 <= flag < 2**32 for flag in given.flags):
        raise InvalidArgument(f"a task has at most {_MOST_FLAGS} flags, of 32 bits each")
    if len(given.maps) > MOST_MAPS or any(len(one.failures) > MOST_FAILURES for one in given.maps):
        raise InvalidArgument("this is more than a run tells of its maps")
    size = sum(map(stream_rules.check, given.writes))
    for one in given.commands:
        size += (one.input if isinstance(one, forms.ScheduleActivity) else one.command).ByteSize()
    return size


def complete(
    batch: Batch,
    workflow: Workflow,
    pickup: int,
    given: Completion,
    most_bytes: int,
    about_worker: bytes = b"",
) -> tuple[Run, completion.Completed] | Refusal:
    """The run is yet to be saved. With a refusal, the task has failed, and that is to be kept."""
    task, run, mark = tasks.started_task(workflow, pickup), Run(batch, workflow), batch.mark()
    is_native = most_bytes > limits.PAYLOAD_BYTES
    is_in_play = is_native and not task.sticky and placement.in_play(batch, workflow)
    if is_in_play and not moves.note_overflow(run, given.build) and given.build != workflow.build:
        moves.hand_back(run)
        outside.save(run)
        return NotFound("the workflow task is for another build")
    if completion.has_heartbeated_too_long(run, task, given):
        tasks.time_out(run)
        outside.save(run)
        return NotFound("workflow task heartbeat timeout")
    try:
        return run, completion.complete(run, task, given, most_bytes, about_worker)
    except BadCommand as bad:
        batch.undo_to(mark)
        completion.refuse(run := Run(batch, workflow), bad, given.identity, is_native)
        outside.save(run)
        return InvalidArgument(str(bad))


def takes_next(batch: Batch, workflow: Workflow, given: Completion) -> bool:
    """A worker that asks for more time keeps the run, even if another build should have it."""
    if workflow.task is None or not given.takes_next:
        return False
    rollout = None if given.forces_next else placement.in_play(batch, workflow)
    return not placement.is_leaving(rollout, workflow, batch.now)


def start_next(batch: Batch, workflow: Workflow, given: Completion) -> tuple[Workflow, set[str]]:
    """With the updates that the worker is still busy with, if it has only asked for more time."""
    held = {
        update.key[2]
        for update in updates.in_flight(batch, workflow)
        if given.forces_next and update.sent_in == workflow.pickups
    }
    return claims.start_workflow_task(batch, workflow, given.identity), held


def respond_failed(request: api.RespondWorkflowTaskFailedRequest) -> Operation:
    failure = request.failure if request.HasField("failure") else None
    if failure is not None and (
        failure.ByteSize() > limits.PAYLOAD_BYTES or failures.is_too_deep(failure)
    ):
        failure = failures.too_large("Failure", failure, retry=True)

    def respond(batch: Batch, workflow: Workflow, pickup: int) -> Any:
        tasks.started_task(workflow, pickup)
        run = Run(batch, workflow)
        if request.cause == Cause.WORKFLOW_TASK_FAILED_CAUSE_GRPC_MESSAGE_TOO_LARGE:
            fields = {"cause": request.cause, "failure": failure, "identity": request.identity}
            tasks.end(run, "workflow_task_failed", **fields)
            closing.terminate(run, "GrpcMessageTooLarge")
        else:
            tasks.fail(run, request.cause, failure, request.identity)
        outside.save(run)
        return api.RespondWorkflowTaskFailedResponse()

    return _response(request, respond)


def _response(request: Any, respond: Callable[[Batch, Workflow, int], Any]) -> Operation:
    run_id, pickup = ids.read_task_token(request.task_token, b"w")
    limits.check_text("identity", request.identity)
    key = ids.key_of(run_id)

    def step(batch: Batch) -> Any:
        workflow = batch.get(Workflow, key)
        if workflow is None or workflow.run_id != run_id:
            raise NotFound("Workflow task not found.")
        if request.namespace not in ("", workflow.namespace):
            raise InvalidArgument("this task token is from another namespace")
        return respond(batch, workflow, pickup)

    return Operation(step, (Workflow, key), request.ByteSize(), ends_work=True)
