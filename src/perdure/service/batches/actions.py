"""What each kind of batch operation does to one execution: the request that it stands for."""

import uuid
from typing import Any, NamedTuple

from temporalio.api.enums.v1 import BatchOperationType, ExecutionType, ResetType
from temporalio.api.workflowservice import v1 as api

from perdure.core import limits
from perdure.core.activity.state import Activity, Phase
from perdure.core.errors import InvalidArgument, Unimplemented
from perdure.core.workflow import events, reset_points, resume, starting
from perdure.engine import Batch
from perdure.protocol.resuming import ResumeActivity, ResumeWorkflow
from perdure.service import lookup
from perdure.service.executions import plan
from perdure.service.listing import ACTIVITIES, OPERATIONS, WORKFLOWS
from perdure.service.nested import perform

_MOST_LISTED = 10_000


class _Kind(NamedTuple):
    type: str  # the end of its BatchOperationType's name
    request: Any
    only_open: bool = True


_OF_WORKFLOWS = {
    "termination_operation": _Kind("TERMINATE_WORKFLOW", api.TerminateWorkflowExecutionRequest),
    "cancellation_operation": _Kind("CANCEL_WORKFLOW", api.RequestCancelWorkflowExecutionRequest),
    "signal_operation": _Kind("SIGNAL_WORKFLOW", api.SignalWorkflowExecutionRequest),
    "deletion_operation": _Kind("DELETE_WORKFLOW", api.DeleteWorkflowExecutionRequest, False),
    "reset_operation": _Kind("RESET_WORKFLOW", api.ResetWorkflowExecutionRequest, False),
    "update_workflow_options_operation": _Kind(
        "UPDATE_WORKFLOW_EXECUTION_OPTIONS", api.UpdateWorkflowExecutionOptionsRequest
    ),
    "unpause_activities_operation": _Kind("UNPAUSE_ACTIVITY", api.UnpauseActivityRequest),
    "reset_activities_operation": _Kind("RESET_ACTIVITY", api.ResetActivityRequest),
    "update_activity_options_operation": _Kind(
        "UPDATE_ACTIVITY_OPTIONS", api.UpdateActivityOptionsRequest
    ),
}
_OF_ACTIVITIES = {
    "terminate_activities_operation": _Kind(
        "TERMINATE_ACTIVITY", api.TerminateActivityExecutionRequest
    ),
    "cancel_activities_operation": _Kind(
        "CANCEL_ACTIVITY", api.RequestCancelActivityExecutionRequest
    ),
    "delete_activities_operation": _Kind(
        "DELETE_ACTIVITY", api.DeleteActivityExecutionRequest, False
    ),
}
_OF_OPERATIONS = {
    "terminate_nexus_operations_operation": _Kind(
        "TERMINATE_NEXUS_OPERATION", api.TerminateNexusOperationExecutionRequest
    ),
    "cancel_nexus_operations_operation": _Kind(
        "CANCEL_NEXUS_OPERATION", api.RequestCancelNexusOperationExecutionRequest
    ),
    "delete_nexus_operations_operation": _Kind(
        "DELETE_NEXUS_OPERATION", api.DeleteNexusOperationExecutionRequest, False
    ),
}
_LISTINGS = ((WORKFLOWS, _OF_WORKFLOWS), (ACTIVITIES, _OF_ACTIVITIES), (OPERATIONS, _OF_OPERATIONS))
_RENAMED = {"signal_name": "signal", "unpause_all": "match_all"}


class Action:
    def __init__(self, order: api.StartBatchOperationRequest) -> None:
        name = order.WhichOneof("operation")
        if name is None:
            raise InvalidArgument("a batch needs an operation")
        kind = (_OF_WORKFLOWS | _OF_ACTIVITIES | _OF_OPERATIONS).get(name)
        if kind is None:
            raise Unimplemented(f"Perdure does not implement a batch's {name}")
        self.order, self._operation, self._request = order, getattr(order, name), kind.request
        self.type = BatchOperationType.Value(f"BATCH_OPERATION_TYPE_{kind.type}")
        self.only_open = kind.only_open
        self.listing = next(listing for listing, kinds in _LISTINGS if name in kinds)
        of_type = "NEXUS_OPERATION" if self.listing is OPERATIONS else self.listing.kind.upper()
        self.execution_type = ExecutionType.Value(f"EXECUTION_TYPE_{of_type}")
        self.identity: str = getattr(self._operation, "identity", "")
        self._resets = name == "reset_operation"

    def listed(self) -> list[tuple[str, str]]:
        """The ids and run ids that the order names, each once."""
        named = [(run.workflow_id, run.run_id) for run in self.order.executions]
        named += [(run.business_id, run.run_id) for run in self.order.target_executions]
        return list(dict.fromkeys(named))

    def check(self) -> None:
        order, listed = self.order, self.listed()
        if bool(order.visibility_query.strip()) == bool(listed):
            raise InvalidArgument("a batch takes either a query or a list of executions")
        if len(listed) > _MOST_LISTED:
            raise InvalidArgument(f"a batch can list {_MOST_LISTED:,} executions; use a query")
        if any(run.type not in (0, self.execution_type) for run in order.target_executions):
            raise InvalidArgument(f"this operation applies only to a {self.listing.kind}")
        address = lookup.RunAddress if self.listing is WORKFLOWS else lookup.ById
        for id, run_id in listed:
            address(order.namespace, id, run_id)
        limits.check_text("identity", self.identity)
        plan(self._request_for("any", ""))
        if self._resets:
            self._reset_target()

    def apply(self, batch: Batch, id: str, run_id: str) -> None:
        request = self._request_for(id, run_id)
        if self._resets:
            # A filter can match several runs of an id, and those that the reset itself ends.
            current = starting.current(batch, self.order.namespace, id)
            if current is not None and current.reset_request_id == request.request_id:
                return
            run = lookup.RunAddress(self.order.namespace, id, run_id).find(batch)
            run, point = reset_points.find(
                batch, run, self._reset_target(), self._operation.options
            )
            request.workflow_execution.run_id = run.run_id
            request.workflow_task_finish_event_id = point
        perform(batch, request)

    def _request_for(self, id: str, run_id: str) -> Any:
        order, operation = self.order, self._operation
        execution = {"workflow_id": id, "run_id": run_id}
        fields: dict[str, Any] = {
            "namespace": order.namespace,
            "reason": order.reason,
            "request_id": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{order.job_id}\0{id}")),
            "workflow_execution": execution,
            "execution": execution,
            "activity_id": id,
            "operation_id": id,
            "run_id": run_id,
        }
        for source in (operation, operation.options) if self._resets else (operation,):
            fields |= events.pick(source, *(field.name for field, _ in source.ListFields()))
        fields |= {new: fields[old] for new, old in _RENAMED.items() if old in fields}
        wanted = self._request.DESCRIPTOR.fields_by_name
        return self._request(**{name: value for name, value in fields.items() if name in wanted})

    def _reset_target(self) -> str:
        operation = self._operation
        target: str | None = operation.options.WhichOneof("target")
        if target is None and operation.reset_type in ResetType.values()[1:]:
            target = ResetType.Name(operation.reset_type).removeprefix("RESET_TYPE_").lower()
        if target is None:
            raise InvalidArgument("a reset needs the workflow task to go back to")
        return target


class Resuming(Action):
    """Temporal's batches have no such operation, so the order has only a filter."""

    def __init__(self, order: api.StartBatchOperationRequest, kind: str, force: bool) -> None:
        self._force = force
        self.order, self.only_open, self.identity = order, False, ""
        self.type = BatchOperationType.BATCH_OPERATION_TYPE_UNSPECIFIED
        self.listing = WORKFLOWS if kind == "workflow" else ACTIVITIES

    def check(self) -> None:
        pass

    def apply(self, batch: Batch, id: str, run_id: str) -> None:
        """It passes over a run that has completed, or that another has followed."""
        namespace = self.order.namespace
        latest: Any = batch.latest(self.listing.record, namespace, id)
        if latest.run_id != run_id or latest.superseded or not latest.closed_at:
            return
        if isinstance(latest, Activity):
            if latest.phase is not Phase.COMPLETED:
                perform(batch, ResumeActivity(namespace, id, run_id))
        elif latest.status in resume.RESUMABLE:
            perform(batch, ResumeWorkflow(namespace, id, run_id, self._force))
