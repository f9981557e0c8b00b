"""The workflows and activities that a schedule starts: starting, observing and stopping them."""

from contextlib import suppress
from typing import Any

import msgspec
from google.protobuf import json_format
from temporalio.api.common.v1 import Payloads
from temporalio.api.enums.v1 import ActivityIdReusePolicy, WorkflowIdReusePolicy
from temporalio.api.failure.v1 import Failure
from temporalio.api.workflow.v1 import NewWorkflowExecutionInfo
from temporalio.api.workflowservice import v1 as api

from perdure.core import ids, retention
from perdure.core.activity.state import Activity
from perdure.core.errors import InvalidArgument, NotFound, WrongState
from perdure.core.schedule.state import (
    ACTIVITY_MEMO,
    Due,
    LastOutcome,
    Overlap,
    Schedule,
    Started,
)
from perdure.core.time import SECOND, timestamp
from perdure.core.workflow import events, starting
from perdure.core.workflow.state import Status, Workflow
from perdure.engine import Batch
from perdure.protocol import messages
from perdure.service.executions import plan
from perdure.service.nested import perform
from perdure.service.workflows import reads as workflow_reads

_IDENTITY = "scheduler"
_SHARED = ("task_queue", "input", "retry_policy", "search_attributes", "header", "user_metadata")


def is_activity(action: NewWorkflowExecutionInfo) -> bool:
    return ACTIVITY_MEMO in action.memo.fields


def check(namespace: str, action: NewWorkflowExecutionInfo) -> None:
    """Refuse now what every start would be refused for."""
    if not action.workflow_id:
        raise InvalidArgument("a schedule needs an action, with an id for what it starts")
    if action.cron_schedule:
        raise InvalidArgument("a scheduled workflow cannot have a cron schedule of its own")
    if action.workflow_id_reuse_policy > 1:
        raise InvalidArgument("a scheduled workflow cannot have an id reuse policy")
    plan(_request(namespace, action, f"{action.workflow_id}-2000-01-01T00:00:00Z", False))


def start(batch: Batch, schedule: Schedule, action: NewWorkflowExecutionInfo, due: Due) -> Started:
    _, namespace, name = schedule.key
    moment = timestamp(due.nominal // SECOND * SECOND)
    assert moment is not None
    id = action.workflow_id + ("" if schedule.keeps_id else f"-{moment.ToJsonString()}")
    # A time that has been backfilled or triggered ahead does not run again when it comes.
    request = _request(namespace, action, id, only_once=not (due.manual or schedule.keeps_id))
    unique = f"{batch.chance.getrandbits(128):032x}"
    request.request_id = retention.scheduled_request_id(unique, name)
    exclusive = (due.overlap or schedule.overlap) is not Overlap.ALLOW_ALL
    for key, text in (("ById", name), ("StartTime", moment.ToJsonString())):
        payload = request.search_attributes.indexed_fields[f"TemporalScheduled{key}"]
        payload.metadata["encoding"], payload.data = b"json/plain", msgspec.json.encode(text)
    if exclusive and not is_activity(action):
        last = batch.get(LastOutcome, LastOutcome.key_for(namespace, name))
        if last is not None and last.result:
            request.last_completion_result.CopyFrom(Payloads.FromString(last.result))
        if last is not None and last.failure:
            request.continued_failure.CopyFrom(Failure.FromString(last.failure))
    run_id = perform(batch, request).run_id
    return Started(is_activity(action), id, run_id, due.at, batch.now, exclusive)


def _request(namespace: str, action: NewWorkflowExecutionInfo, id: str, only_once: bool) -> Any:
    fields: dict[str, Any] = {"namespace": namespace, "identity": _IDENTITY}
    if not is_activity(action):
        fields |= events.pick(action, *api.StartWorkflowExecutionRequest.DESCRIPTOR.fields_by_name)
        reject = WorkflowIdReusePolicy.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE
        fields |= {"workflow_id": id, "workflow_id_reuse_policy": reject if only_once else 0}
        return api.StartWorkflowExecutionRequest(**fields)
    further = api.StartActivityExecutionRequest()
    try:
        json_format.Parse(action.memo.fields[ACTIVITY_MEMO].data, further)
    except (json_format.ParseError, ValueError) as error:
        raise InvalidArgument(f"invalid memo {ACTIVITY_MEMO}: {str(error)[:300]}") from None
    timeouts = (field.name for field, _ in further.ListFields() if field.name.endswith("_timeout"))
    fields |= events.pick(further, *timeouts) | events.pick(action, *_SHARED, "priority")
    if only_once:
        fields["id_reuse_policy"] = ActivityIdReusePolicy.ACTIVITY_ID_REUSE_POLICY_REJECT_DUPLICATE
    fields["activity_type"] = {"name": action.workflow_type.name}
    return api.StartActivityExecutionRequest(activity_id=id, **fields)


def outcome(batch: Batch, namespace: str, run: Started) -> tuple[Status, bytes]:
    """With the result or the failure, once it has closed. A deleted run counts as terminated."""
    if run.is_activity:
        activity = batch.get(Activity, ids.key_of(run.run_id))
        if activity is None:
            return Status.TERMINATED, b""
        status = Status[activity.phase.name] if activity.closed_at else Status.RUNNING
        return status, activity.outcome
    workflow = starting.current(batch, namespace, run.id)
    if workflow is None or workflow.first_run_id != run.run_id:
        workflow = batch.get(Workflow, ids.key_of(run.run_id))
    if workflow is None:
        return Status.TERMINATED, b""
    if not workflow.closed_at or workflow.next_run_id or workflow.reset_run_id:
        # Only an id's current run can be open, so a chain that it is not part of has ended.
        return (Status.TERMINATED if workflow.closed_at else Status.RUNNING), b""
    closed = workflow_reads.outcome(batch, workflow)
    assert isinstance(closed, messages.Outcome)
    return workflow.status, closed.value or b""


def stop(batch: Batch, namespace: str, run: Started, how: Overlap) -> None:
    verb = "Terminate" if how is Overlap.TERMINATE_OTHER else "RequestCancel"
    fields: dict[str, Any] = {"namespace": namespace, "identity": _IDENTITY}
    fields["reason"] = "the schedule's next time has come"
    if run.is_activity:
        kind = getattr(api, f"{verb}ActivityExecutionRequest")
        fields |= {"activity_id": run.id, "run_id": run.run_id, "request_id": run.run_id}
    else:
        kind = getattr(api, f"{verb}WorkflowExecutionRequest")
        fields["workflow_execution"] = {"workflow_id": run.id}
        fields["first_execution_run_id"] = run.run_id
    with suppress(NotFound, WrongState):  # it is already on its way out
        perform(batch, kind(**fields))
