"""Starting a workflow, alone or with a signal."""

import uuid
from typing import Any, NamedTuple

from temporalio.api.enums.v1 import WorkerVersioningMode
from temporalio.api.enums.v1 import WorkflowIdConflictPolicy as Conflict
from temporalio.api.enums.v1 import WorkflowIdReusePolicy as Reuse
from temporalio.api.workflowservice import v1 as api

from perdure.core import limits, links
from perdure.core.builds import registry
from perdure.core.errors import InvalidArgument, Unimplemented
from perdure.core.record import WORKFLOW_QUEUE
from perdure.core.routes import Hold
from perdure.core.time import Span, read_span
from perdure.core.workflow import (
    closing,
    events,
    history,
    notifying,
    outside,
    signals,
    starting,
    versioning,
)
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Workflow
from perdure.engine import Batch, Operation, Step, claims
from perdure.protocol import messages
from perdure.service import envelopes, lookup, repeated
from perdure.service.callers import value_limit
from perdure.service.workflows import controls, reads, views

_VERSIONED = WorkerVersioningMode.WORKER_VERSIONING_MODE_VERSIONED


class _Shape(NamedTuple):
    """The checked parts of a start that many calls have in common."""

    namespace: str
    first: bytes  # the first event's attributes
    envelope: envelopes.Envelope
    of_the_event: dict[str, Any]
    delay: Span
    reuse: int
    conflict: int


@repeated.cached("workflow_id", "request_id", "input", "header")
def _shape_of(request: Any) -> _Shape:
    namespace, first = limits.check_name("namespace", request.namespace), starting.carried(request)
    starting.check_options(first)
    envelope = envelopes.read(request)
    first.completion_callbacks.extend(envelope.callbacks)
    delay = read_span(request.workflow_start_delay, "start delay")
    if delay and request.cron_schedule:
        raise InvalidArgument("a workflow cannot have both a cron schedule and a start delay")
    if request.HasField("time_skipping_config"):
        raise Unimplemented("Perdure does not implement time skipping")
    if override := versioning.override_of(versioning.read_override(request.versioning_override)):
        first.versioning_override.CopyFrom(override)
    reuse, conflict = request.workflow_id_reuse_policy, request.workflow_id_conflict_policy
    starting.check_policies(reuse, conflict)
    has_signal = isinstance(request, api.SignalWithStartWorkflowExecutionRequest)
    if has_signal and reuse != Reuse.WORKFLOW_ID_REUSE_POLICY_TERMINATE_IF_RUNNING:
        conflict = conflict or Conflict.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING
    of_the_event = events.pick(request, "user_metadata")
    if envelope.links:
        of_the_event["links"] = links.decode(envelope.links)
    return _Shape(
        namespace, first.SerializeToString(), envelope, of_the_event, delay, reuse, conflict
    )


class Start:
    """A checked request to start a workflow."""

    def __init__(self, request: Any) -> None:
        self._shape, self._request = _shape_of(request), request
        self.namespace, self.id = self._shape.namespace, request.workflow_id
        self.request_id = limits.check_text("request id", request.request_id) or str(uuid.uuid4())
        self._size = len(self._shape.first) + starting.check_own(request, value_limit())

    def operation(self, step: Step) -> Operation:
        return Operation(step, (Workflow, self.namespace, self.id), self._size)

    def apply(self, batch: Batch, eager: bool = False, run_id: str = "") -> Run:
        """The run that answers. A new one is unsaved, at version 0, and has no task yet."""
        lookup.open_namespace(batch, self.namespace)
        shape, request = self._shape, self._request
        shape.envelope.check_allowed(batch)
        first = starting.Start.FromString(shape.first)
        first.workflow_id = self.id
        for name in filter(request.HasField, ("input", "header")):
            getattr(first, name).CopyFrom(getattr(request, name))
        starting.label_attributes(batch, self.namespace, first.search_attributes)
        if not first.search_attributes.indexed_fields:
            first.ClearField("search_attributes")
        latest = starting.current(batch, self.namespace, self.id)
        if latest is not None:
            run = Run(batch, latest)
            if self.made(latest) or notifying.has_request(run, self.request_id):
                return run
            if starting.serves_start(latest, shape.reuse, shape.conflict):
                return self._attach(run)
        queue = (self.namespace, first.task_queue.name, WORKFLOW_QUEUE)
        if has_override := first.HasField("versioning_override"):
            override = versioning.read_override(first.versioning_override)
            versioning.check_override(batch, self.namespace, override, queue[1])
        run_id = run_id or starting.new_run_id(batch)
        if latest is not None and not latest.closed_at:
            closing.make_way(batch, latest, run_id)
        first.eager_execution_accepted = (
            eager
            and not shape.delay
            and not first.cron_schedule
            and not has_override
            and request.eager_worker_deployment_options.worker_versioning_mode != _VERSIONED
            and not registry.rollout_of(batch, self.namespace).version_for(queue, Hold(share=0))
            and claims.is_clear(batch, queue)
        )
        run = starting.begin(
            batch,
            self.namespace,
            first,
            run_id=run_id,
            request_id=self.request_id,
            delay=shape.delay,
            **shape.of_the_event,
        )
        if shape.envelope.callbacks:
            notifying.attach(run, shape.envelope.callbacks, self.request_id)
        return run

    def _attach(self, run: Run) -> Run:
        envelope = self._shape.envelope
        if (options := envelope.on_conflict) is None:
            return run
        notifying.attach_on_conflict(
            run,
            self.request_id if options.attach_request_id else "",
            envelope.callbacks if options.attach_completion_callbacks else (),
            links.decode(envelope.links) if options.attach_links else (),
        )
        return Run(run.records, outside.save(run))

    def run(self, batch: Batch, eager: bool = False, run_id: str = "") -> Workflow:
        run = self.apply(batch, eager, run_id)
        if run.state.version:
            return run.state
        run.schedule_task()
        return run.save()

    def made(self, workflow: Workflow) -> bool:
        return workflow.request_id == self.request_id

    def reply(self, workflow: Workflow) -> api.StartWorkflowExecutionResponse:
        options, link = self._shape.envelope.on_conflict, links.to_start(workflow)
        if options and options.attach_request_id and not self.made(workflow):
            link = links.to_request(workflow, notifying.OPTIONS_UPDATED, self.request_id)
        return api.StartWorkflowExecutionResponse(
            run_id=workflow.run_id,
            first_execution_run_id=workflow.first_run_id,
            started=self.made(workflow),
            status=workflow.status.proto,
            link=link,
        )


def start_workflow(request: api.StartWorkflowExecutionRequest) -> Operation:
    start = Start(request)

    def step(batch: Batch) -> api.StartWorkflowExecutionResponse:
        workflow = start.run(batch, request.request_eager_execution)
        reply = start.reply(workflow)
        if request.request_eager_execution and start.made(workflow) and _is_eager(batch, workflow):
            if not workflow.pickups:  # otherwise the caller missed the reply, and asks again
                workflow = claims.start_workflow_task(batch, workflow, request.identity)
            reply.eager_workflow_task.CopyFrom(views.task(batch, workflow, False))
        return reply

    return start.operation(step)


def _is_eager(batch: Batch, workflow: Workflow) -> bool:
    """Whether the run's first task is pending, and is for the caller who started it."""
    is_first = workflow.task is not None and workflow.task.scheduled_id == 2
    return is_first and history.start_of(batch, workflow).eager_execution_accepted


def run_workflow(request: messages.RunWorkflow) -> Operation:
    start = Start(request.start)
    return start.operation(lambda batch: reads.outcome(batch, start.run(batch)))


def signal_with_start(request: api.SignalWithStartWorkflowExecutionRequest) -> Operation:
    if request.workflow_id_conflict_policy == Conflict.WORKFLOW_ID_CONFLICT_POLICY_FAIL:
        raise InvalidArgument("signal-with-start cannot have the conflict policy FAIL")
    start = Start(request)
    signal = controls.signal_fields(request, "signal_input")

    def step(batch: Batch) -> api.SignalWithStartWorkflowExecutionResponse:
        latest = starting.current(batch, start.namespace, start.id)
        if latest is not None and signals.is_repeat(Run(batch, latest), start.request_id):
            workflow = latest
        else:
            run = start.apply(batch)
            if run.state.version:
                run.state.backing_off = False  # it ends the wait of a run that it finds
            outside.signal(run, start.request_id, **signal)
            workflow = outside.save(run)
        return api.SignalWithStartWorkflowExecutionResponse(
            run_id=workflow.run_id,
            first_execution_run_id=workflow.first_run_id,
            started=start.made(workflow),
            signal_link=controls.signal_link(workflow, start.request_id),
        )

    return start.operation(step)
