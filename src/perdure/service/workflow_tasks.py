"""A workflow worker's calls: poll for tasks, and complete or fail them."""

from collections.abc import Callable
from typing import Any

from temporalio.api.enums.v1 import TaskQueueKind
from temporalio.api.enums.v1 import WorkflowTaskFailedCause as Cause
from temporalio.api.workflowservice import v1 as api

from perdure.core import failures, ids, limits
from perdure.core.activity import rows
from perdure.core.activity.state import Activity, Claimant
from perdure.core.errors import InvalidArgument, NotFound
from perdure.core.lease import Lease
from perdure.core.record import Record
from perdure.core.workflow import closing, completion, outside, tasks, updates
from perdure.core.workflow.commands import BadCommand
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import WORKFLOW_QUEUE, Query, Task, Workflow
from perdure.engine import Batch, Operation, Poll, claims
from perdure.protocol import messages
from perdure.service import activity_views, queues, workflow_views
from perdure.service.methods import is_native, serves, value_limit

_MOST_EAGER_ACTIVITIES = 3
_STICKY = TaskQueueKind.TASK_QUEUE_KIND_STICKY


@serves(api.PollWorkflowTaskQueueRequest)
def poll_workflow_task(request: api.PollWorkflowTaskQueueRequest) -> Operation:
    def deliver(batch: Batch, started: list[Record]) -> api.PollWorkflowTaskQueueResponse:
        return _view(batch, started[0]) if started else api.PollWorkflowTaskQueueResponse()

    return _poll(request, request.task_queue.name, request.worker_instance_key, 1, deliver)


@serves(messages.PollWorkflowTasks)
def poll_workflow_tasks(request: messages.PollWorkflowTasks) -> Operation:
    def deliver(batch: Batch, started: list[Record]) -> messages.WorkflowTasks:
        views = (_view(batch, record) for record in started)
        return messages.WorkflowTasks([view for view in views if view.task_token])

    if request.most < 1:
        raise InvalidArgument("a poll must ask for at least one task")
    return _poll(request, request.queue, request.instance, request.most, deliver)


def _poll(request: Any, name: str, instance: str, most: int, deliver: Any) -> Operation:
    queue = (request.namespace, limits.check_queue(name), WORKFLOW_QUEUE)
    worker = Claimant(limits.check_text("identity", request.identity))
    limits.check_text("worker instance key", instance)

    key = getattr(request, "lease", 0)
    is_sticky = hasattr(request, "task_queue") and request.task_queue.kind == _STICKY

    def step(batch: Batch) -> Poll:
        lease = batch.get(Lease, key) if key else None
        if key and (lease is None or lease.namespace != request.namespace):
            raise NotFound("this worker's lease has lapsed; it must renew it before it polls")
        is_own = is_sticky or (lease is not None and name not in lease.workflows)
        queues.note_poller(batch, queue, worker.identity, None, is_own)
        return Poll(queue, worker, instance, most, deliver, lease=key)

    return Operation(step, ends_work=True)


def _view(batch: Batch, record: Record) -> api.PollWorkflowTaskQueueResponse:
    if isinstance(record, Query):
        return workflow_views.query_task(batch, record)
    assert isinstance(record, Workflow) and record.task is not None
    return workflow_views.task(batch, record, is_cached=bool(record.task.sticky))


@serves(api.RespondWorkflowTaskCompletedRequest)
def respond_completed(request: api.RespondWorkflowTaskCompletedRequest) -> Operation:
    most_bytes, native = value_limit(), is_native.get()

    def respond(batch: Batch, workflow: Workflow, task: Task) -> Any:
        run, mark = Run(batch, workflow), batch.mark()
        if completion.has_heartbeated_too_long(run, task, request):
            tasks.time_out(run)
            outside.save(run)
            return NotFound("workflow task heartbeat timeout")
        try:
            completed = completion.complete(run, task, request, most_bytes)
        except BadCommand as bad:
            batch.undo_to(mark)
            completion.refuse(run := Run(batch, workflow), bad, request.identity, native)
            outside.save(run)
            return InvalidArgument(str(bad))
        return saved(batch, run, request, completed)

    return _response(request, respond)


def saved(
    batch: Batch,
    run: Run,
    request: api.RespondWorkflowTaskCompletedRequest,
    completed: completion.Completed,
) -> api.RespondWorkflowTaskCompletedResponse:
    """Save a run whose task has completed, and reply with the tasks that its worker asked for."""
    reply = api.RespondWorkflowTaskCompletedResponse()
    if completed.rewind_to:
        reply.reset_history_event_id = completed.rewind_to
    workflow = outside.save(run)
    if workflow.task is not None and request.return_new_workflow_task:
        reply.workflow_task.CopyFrom(_next_task(batch, workflow, request))
    for key in completed.eager[:_MOST_EAGER_ACTIVITIES]:
        eager = claims.claim_eagerly(batch, batch.get(Activity, key), Claimant(request.identity))
        if isinstance(eager, Activity):
            reply.activity_tasks.append(activity_views.task(eager, rows.brief_of(batch, eager)))
    return reply


def _next_task(
    batch: Batch, workflow: Workflow, request: api.RespondWorkflowTaskCompletedRequest
) -> api.PollWorkflowTaskQueueResponse:
    # A worker that only asks for more time is still busy with the updates that it was sent.
    held = {
        update.key[2]
        for update in updates.in_flight(batch, workflow)
        if request.force_create_new_workflow_task and update.sent_in == workflow.pickups
    }
    started = claims.start_workflow_task(batch, workflow, request.identity)
    return workflow_views.task(batch, started, is_cached=True, held=held)


@serves(api.RespondWorkflowTaskFailedRequest)
def respond_failed(request: api.RespondWorkflowTaskFailedRequest) -> Operation:
    failure = request.failure if request.HasField("failure") else None
    if failure is not None and (
        failure.ByteSize() > limits.PAYLOAD_BYTES or failures.is_too_deep(failure)
    ):
        failure = failures.too_large("Failure", failure, retry=True)

    def respond(batch: Batch, workflow: Workflow, _: Task) -> Any:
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


def _response(request: Any, respond: Callable[[Batch, Workflow, Task], Any]) -> Operation:
    run_id, pickup = ids.read_task_token(request.task_token, b"w")
    limits.check_text("identity", request.identity)
    key = ids.key_of(run_id)

    def step(batch: Batch) -> Any:
        workflow = batch.get(Workflow, key)
        if workflow is None or workflow.run_id != run_id:
            raise NotFound("Workflow task not found.")
        if request.namespace not in ("", workflow.namespace):
            raise InvalidArgument("this task token is from another namespace")
        return respond(batch, workflow, tasks.started_task(workflow, pickup))

    return Operation(step, (Workflow, key), request.ByteSize(), ends_work=True)
