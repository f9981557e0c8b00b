"""A workflow as Temporal's messages show it."""

from collections.abc import Collection
from typing import Any

from temporalio.api.common.v1 import Memo, SearchAttributes, WorkflowExecution, WorkflowType
from temporalio.api.enums.v1 import PendingWorkflowTaskState
from temporalio.api.workflow.v1 import WorkflowExecutionInfo
from temporalio.api.workflowservice import v1 as api

from perdure.core import ids
from perdure.core.builds.state import version_fields
from perdure.core.time import duration, timestamp
from perdure.core.workflow import events, history, placement, queries, slices, updates, versioning
from perdure.core.workflow.compact import NORMAL
from perdure.core.workflow.slices import Sliced
from perdure.core.workflow.state import Child, LinkedRequest, Query, Workflow
from perdure.engine import Batch
from perdure.service import lookup
from perdure.service.activities import views as activity_views
from perdure.service.nexus import views as nexus_views
from perdure.service.workflows.history_pages import Cursor


def task(
    batch: Batch, workflow: Workflow, is_cached: bool, held: Collection[str] = ()
) -> api.PollWorkflowTaskQueueResponse:
    """`is_cached`: the worker should have the run, and needs only the events that are new.

    `held` names the updates that it has already.
    """
    started = workflow.task
    assert started is not None
    reply = _envelope(workflow, ids.task_token(workflow.run_id, workflow.pickups, "w"))
    reply.started_event_id = started.started_id
    reply.attempt = workflow.task_attempt
    reply.scheduled_time.FromMicroseconds(started.scheduled_at)
    reply.started_time.FromMicroseconds(started.started_at)
    from_id = workflow.previous_started_id + 1 if is_cached else 1
    cursor = Cursor(workflow.run_id, from_id, started.started_id + 1)
    reply.next_page_token = cursor.fill(batch, workflow, reply.history, history.PAGE_EVENTS)
    for query in queries.sent(batch, workflow):
        reply.queries[str(query.key)].MergeFromString(query.query)
    if workflow.updates:
        messages = updates.messages(batch, workflow, started.started_id)
        reply.messages.extend(sent for sent in messages if sent.protocol_instance_id not in held)
    return reply


def query_task(batch: Batch, query: Query) -> api.PollWorkflowTaskQueueResponse:
    workflow = batch.get(Workflow, query.workflow)
    if workflow is None:
        return api.PollWorkflowTaskQueueResponse()
    reply = _envelope(workflow, query.token)
    reply.attempt = 1
    reply.query.MergeFromString(query.query)
    reply.history.SetInParent()
    if not query.sticky_until:
        cursor = Cursor(workflow.run_id, 1, workflow.next_event_id)
        reply.next_page_token = cursor.fill(batch, workflow, reply.history, history.PAGE_EVENTS)
    return reply


def _envelope(workflow: Workflow, token: bytes) -> api.PollWorkflowTaskQueueResponse:
    reply = api.PollWorkflowTaskQueueResponse(
        task_token=token, previous_started_event_id=workflow.previous_started_id
    )
    execution, queue = reply.workflow_execution, reply.workflow_execution_task_queue
    execution.workflow_id, execution.run_id = workflow.id, workflow.run_id
    queue.name, queue.kind = workflow.queue, NORMAL
    reply.workflow_type.name = workflow.type
    return reply


def info(workflow: Workflow) -> WorkflowExecutionInfo:
    parent, closed_at = workflow.parent, workflow.closed_at
    root_id, root_run_id = workflow.root or (workflow.id, workflow.run_id)
    return WorkflowExecutionInfo(
        execution=WorkflowExecution(workflow_id=workflow.id, run_id=workflow.run_id),
        type=WorkflowType(name=workflow.type),
        task_queue=workflow.queue,
        status=workflow.status.proto,
        start_time=timestamp(workflow.created_at),
        execution_time=timestamp(workflow.begins_at),
        close_time=timestamp(closed_at),
        execution_duration=duration(max(closed_at - workflow.begins_at, 0)) if closed_at else None,
        history_length=workflow.next_event_id - 1,
        history_size_bytes=workflow.history_bytes,
        state_transition_count=workflow.version,
        external_payload_count=workflow.external_payloads[0],
        external_payload_size_bytes=workflow.external_payloads[1],
        parent_execution=WorkflowExecution(workflow_id=parent.id, run_id=parent.run_id)
        if parent
        else None,
        root_execution=WorkflowExecution(workflow_id=root_id, run_id=root_run_id),
        first_run_id=workflow.first_run_id,
        memo=Memo.FromString(workflow.memo),
        search_attributes=SearchAttributes.FromString(workflow.all_attributes()),
        priority=workflow.priority.to_proto(),
        **versioning.describe(workflow),
    )


def description(batch: Batch, workflow: Workflow) -> Sliced[api.DescribeWorkflowExecutionResponse]:
    first = history.event(batch, workflow, 1, whole=False)
    start = first.workflow_execution_started_event_attributes
    request_id = workflow.run_id if start.continued_execution_run_id else workflow.request_id
    reply = api.DescribeWorkflowExecutionResponse(
        workflow_execution_info=info(workflow),
        execution_config={  # type: ignore[arg-type]
            "task_queue": {"name": workflow.queue, "kind": NORMAL},
            "default_workflow_task_timeout": start.workflow_task_timeout,
            **events.pick(start, "workflow_execution_timeout", "workflow_run_timeout"),
            **events.pick(first, "user_metadata"),
        },
        workflow_extended_info={  # type: ignore[arg-type]
            "execution_expiration_time": timestamp(workflow.execution_deadline),
            "run_expiration_time": timestamp(workflow.run_deadline),
            "cancel_requested": workflow.cancel_requested,
            "original_start_time": first.event_time,
            "reset_run_id": workflow.reset_run_id,
            "last_reset_time": timestamp(workflow.created_at if workflow.reset_request_id else 0),
            "request_id_infos": {request_id: events.pick(first, "event_id", "event_type")},
        },
    )
    if (pause := workflow.pause) is not None:
        about_pause = reply.workflow_extended_info.pause_info
        about_pause.identity, about_pause.reason = pause.identity, pause.reason
        about_pause.paused_time.FromMicroseconds(pause.at)
    if moving_to := placement.version_in_trial(batch, workflow):
        transition = reply.workflow_execution_info.versioning_info.version_transition
        fields: Any = version_fields(moving_to)
        transition.version = ".".join(fields.values())
        transition.deployment_version.CopyFrom(type(transition.deployment_version)(**fields))
    if workflow.parent is not None:
        namespace = lookup.namespace(batch, workflow.namespace)
        reply.workflow_execution_info.parent_namespace_id = namespace.id
    activities = batch.activities_of(workflow.key, only_open=True) if workflow.activities else []
    children = batch.all(Child, workflow.key) if workflow.children else []
    yield len(activities) + len(children)
    for activity in activities:
        reply.pending_activities.append(activity_views.pending(activity, batch.now))
        yield slices.EFFORT_OF_A_ROW
    for child in children:
        yield 1
        reply.pending_children.add(
            workflow_id=child.id,
            run_id=child.first_run_id,
            workflow_type_name=child.type,
            initiated_id=int(child.key[2]),
            parent_close_policy=child.close_policy,
        )
    for operation in (
        batch.open_operations(workflow.key, workflow.operations) if workflow.operations else ()
    ):
        reply.pending_nexus_operations.add(**nexus_views.pending(batch, operation))
        yield slices.EFFORT_OF_A_ROW
    for one, fields in nexus_views.callbacks(batch, ids.key_of(workflow.first_run_id), workflow):
        trigger: Any = {"workflow_closed": {}}
        if one.update_id:
            trigger = {"update_workflow_execution_completed": {"update_id": one.update_id}}
        reply.callbacks.add(trigger=trigger, **fields)
    for linked in batch.all(LinkedRequest, workflow.key) if workflow.linked_requests else ():
        about_request = reply.workflow_extended_info.request_id_infos[linked.key[2]]
        about_request.event_type, about_request.event_id = linked.event_type, linked.event_id  # type: ignore[assignment]
        about_request.buffered = not linked.event_id
    reply.pending_children.sort(key=lambda child: child.initiated_id)
    if (waiting := workflow.task) is not None:
        about = reply.pending_workflow_task
        about.attempt = workflow.task_attempt
        about.state = PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED
        about.scheduled_time.FromMicroseconds(waiting.scheduled_at)
        since = waiting.heartbeating_since or waiting.scheduled_at
        about.original_scheduled_time.FromMicroseconds(since)
        if waiting.started_at:
            about.state = PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_STARTED
            about.started_time.FromMicroseconds(waiting.started_at)
    return reply
