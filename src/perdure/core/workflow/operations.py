"""A workflow's Nexus operations, as its history tells of them."""

from typing import Any

from msgspec.structs import replace
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent

from perdure.core import ids, links
from perdure.core.activity.state import Owner
from perdure.core.nexus import endpoints
from perdure.core.nexus import operations as rules
from perdure.core.nexus.state import Cancellation, Endpoint, Operation, Status
from perdure.core.workflow.run import Run


def schedule(run: Run, event: HistoryEvent, has_started: bool = False) -> None:
    """After a reset, the operation is already there. `has_started` is what the history says."""
    records, state = run.records, run.state
    about, id = event.nexus_operation_scheduled_event_attributes, event.event_id
    owner, run_id = Owner(state.key, state.id, state.run_id, state.type), about.request_id
    old = records.get(Operation, ids.key_of(run_id))
    while old and old.replaced_by and (later := records.get(Operation, old.replaced_by)):
        old = later
    if old is not None and old.status in (Status.RUNNING, Status.COMPLETED):
        _take_over(run, replace(old, owner=owner, generation=id), has_started)
        return
    if old is not None:  # it has failed, and a new request id has its handler begin again
        run_id = ids.make_run_id(records.new_key(), run.now, records.chance)
        records.put(replace(old, replaced_by=ids.key_of(run_id)))
    gone = Endpoint(Endpoint.key_for("", about.endpoint), about.endpoint_id, b"", 0)
    endpoint = endpoints.named(records, about.endpoint) or gone
    caller = links.to_event(state, event.event_type, id)
    names = state.namespace, str(id), run_id, id
    new = rules.begin(records, endpoint, about, caller, *names, owner=owner)
    records.put(replace(new, is_start_recorded=has_started))


def _take_over(run: Run, operation: Operation, has_started: bool) -> None:
    """The work is not done twice, and the new run hears what the old one had heard."""
    asked = operation.cancellation and replace(operation.cancellation, event_id=0)
    operation = replace(operation, cancellation=asked, is_start_recorded=has_started)
    record(run, rules.take_up(run.records, operation))


def cancel(run: Run, event: HistoryEvent) -> None:
    id = event.nexus_operation_cancel_requested_event_attributes.scheduled_event_id
    for operation in run.records.open_operations(run.state.key, 1, id):
        asked = Cancellation(run.now, event_id=event.event_id)
        run.records.put(rules.cancel(run.records, operation, asked))


def record(run: Run, operation: Operation) -> None:
    """Store it, with the events that the history lacks."""
    shared = {"scheduled_event_id": operation.generation, "request_id": operation.request_id}
    linked = links.decode(operation.links)
    if operation.started_at and not operation.is_start_recorded:
        token = operation.token
        fields = {"operation_token": token, "operation_id": token, **shared}
        run.receive("nexus_operation_started", operation.started_at, linked, **fields)
        run.schedule_task()
        operation = replace(operation, is_start_recorded=True)
    if operation.closed_at:
        name = f"nexus_operation_{operation.status.name.lower()}"
        run.receive(
            name, 0, () if operation.started_at else linked, **_outcome(operation), **shared
        )
        run.state.operations -= 1
        run.schedule_task()
    run.records.put(operation)


def _outcome(operation: Operation) -> dict[str, Any]:
    if operation.status is Status.COMPLETED:
        return {"result": Payload.FromString(operation.outcome) if operation.outcome else None}
    failure = Failure(
        message="nexus operation completed unsuccessfully",
        cause=Failure.FromString(operation.outcome),
    )
    info = failure.nexus_operation_execution_failure_info
    info.scheduled_event_id, info.endpoint = operation.generation, operation.endpoint
    info.service, info.operation = operation.service, operation.type
    info.operation_token = info.operation_id = operation.token
    return {"failure": failure}


def record_cancel_request(run: Run, operation: Operation, failure: Failure | None) -> None:
    """The handler has taken the request to cancel, or refused it."""
    if operation.cancellation is not None and operation.cancellation.event_id:
        fields: dict[str, Any] = {"failure": failure} if failure else {}
        run.receive(
            f"nexus_operation_cancel_request_{'failed' if failure else 'completed'}",
            scheduled_event_id=operation.generation,
            requested_event_id=operation.cancellation.event_id,
            **fields,
        )
        run.schedule_task()


def abandon(run: Run, operations: list[Operation]) -> None:
    for operation in operations:
        run.records.put(rules.abandon(run.records, operation))
