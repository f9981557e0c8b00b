"""One execution in depth, and retrying an activity by hand."""

from collections import defaultdict

from temporalio.api.enums.v1 import EventType
from temporalio.api.failure.v1 import Failure
from temporalio.api.workflowservice import v1 as api

from perdure.core import failures, ids, limits, trouble
from perdure.core.activity import controls, rows
from perdure.core.activity.state import RUNNING, Activity, Phase
from perdure.core.errors import InvalidArgument, NotFound
from perdure.core.time import Instant
from perdure.core.workflow import capacity, events, history
from perdure.core.workflow.state import MOST_MAPS, Map, Workflow
from perdure.engine import Batch, Operation, Read, Reader, activities
from perdure.engine.surveys import Survey
from perdure.protocol import insight, messages
from perdure.service import diagnosis, lookup
from perdure.service.activities import views as activity_views

_MOST_ATTEMPTS = 10_000
_EVERYTHING = api.DescribeActivityExecutionRequest(
    include_input=True,
    include_outcome=True,
    include_heartbeat_details=True,
    include_last_failure=True,
)


def _address(
    request: insight.InspectActivity | insight.RetryActivity,
) -> lookup.ById | lookup.InWorkflow:
    if not request.workflow_id:
        return lookup.ById(request.namespace, request.id, request.run_id)
    workflow = lookup.RunAddress(request.namespace, request.workflow_id, request.run_id)
    return lookup.InWorkflow(workflow, request.id)


def retry_activity(request: insight.RetryActivity) -> Operation:
    address = _address(request)
    request_id = limits.check_text("request id", request.request_id)

    def step(batch: Batch) -> messages.Done:
        before = address.find(batch)
        after = controls.once(
            before, "retry", request_id, lambda x: controls.retry_now(x, batch.now)
        )
        activities.save(batch, before, after)
        return messages.Done()

    return Operation(step, address.target)


def inspect_activity(request: insight.InspectActivity) -> Operation:
    address = _address(request)

    def step(batch: Batch) -> insight.ActivityInspection:
        if isinstance(address, lookup.InWorkflow):
            activity = address.find(batch, only_open=False)
        else:
            activity = address.find(batch)
        input = rows.input_of(batch, activity)
        description = activity_views.description(activity, input, _EVERYTHING, batch.now)
        owner = activity.owner
        workflow = batch.get(Workflow, owner.key) if owner else None
        run = workflow or activity
        if workflow and activity.closed_at:
            _fill_from_history(description, batch, workflow, activity)
        wait = diagnosis.in_batch(batch).of(activity)
        log = rows.attempt_log(batch, activity)
        has_streams = bool(run.streams)
        return insight.ActivityInspection(
            description, log, owner, wait, activity.next_run_id, has_streams
        )

    return Operation(step, address.target)


def _fill_from_history(
    description: api.DescribeActivityExecutionResponse,
    batch: Batch,
    workflow: Workflow,
    activity: Activity,
) -> None:
    """Once a workflow's activity has closed, only the history has its input and its result."""
    scheduled = history.event(batch, workflow, activity.generation)
    description.input.CopyFrom(events.attributes_of(scheduled).input)
    if activity.phase is not Phase.COMPLETED:
        return
    for event in history.walk(batch, workflow, activity.generation):
        if event.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
            about = event.activity_task_completed_event_attributes
            if about.scheduled_event_id == activity.generation:
                description.outcome.result.CopyFrom(about.result)
                return


def inspect_workflow(request: insight.InspectWorkflow) -> Read:
    namespace = limits.check_name("namespace", request.namespace)
    if not (run_id := ids.check_run_id(request.run_id)):
        raise InvalidArgument("a run id is required")

    def run(reader: Reader, now: Instant) -> insight.WorkflowInspection:
        workflow = reader.load(Workflow, ids.key_of(run_id))
        if workflow is None or (workflow.namespace, workflow.run_id) != (namespace, run_id):
            raise NotFound(f"workflow not found for run ID: {run_id}")
        survey = Survey(reader, namespace)
        logs = defaultdict(list)
        for entry in sorted(survey.attempts_in(workflow.key, _MOST_ATTEMPTS), key=lambda e: e.key):
            logs[entry.key[0]].append((entry.attempt, entry.started_at, entry.ended_at))
        steps = [_step(step, logs[step.key]) for step in survey.eventful_steps(workflow.key)]
        wait = diagnosis.Diagnosis(reader, now).of_workflow(workflow)
        notes, is_at_limit = diagnosis.notes(workflow), bool(capacity.reached(workflow))
        maps = [one.progress for one in reader.parts(Map, workflow.key, "", MOST_MAPS)]
        about = steps, wait, workflow.task_failure, notes, is_at_limit
        return insight.WorkflowInspection(*about, tuple(maps), bool(workflow.streams))

    return Read(run)


def _step(activity: Activity, failed: list[tuple[int, Instant, Instant]]) -> insight.Step:
    return insight.Step(
        event_id=activity.generation,
        phase=activity.phase.name,
        attempt=activity.attempt,
        started_at=activity.started_at if activity.phase in RUNNING else 0,
        error=failures.headline(Failure.FromString(activity.last_failure))[:200],
        failed=failed,
        is_failing=trouble.failure_of(activity) is not None,
    )
