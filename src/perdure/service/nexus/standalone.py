"""Operations that a client starts, with no workflow."""

import uuid
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace
from temporalio.api.common.v1 import Link, Payload
from temporalio.api.enums.v1 import NexusOperationIdConflictPolicy as Conflict
from temporalio.api.enums.v1 import NexusOperationIdReusePolicy as Reuse
from temporalio.api.enums.v1 import NexusOperationWaitStage as WaitStage
from temporalio.api.errordetails.v1 import NexusOperationExecutionAlreadyStartedFailure
from temporalio.api.failure.v1 import Failure
from temporalio.api.nexus import v1 as nexus
from temporalio.api.workflowservice import v1 as api

from perdure.core import failures, id_policies, ids, limits, search_attributes
from perdure.core.errors import AlreadyExists, InvalidArgument, NotFound, WrongState
from perdure.core.nexus import addresses, callbacks, endpoints, operations
from perdure.core.nexus.state import STATUS_NAMES, Cancellation, Status
from perdure.core.nexus.state import Operation as Stored
from perdure.core.workflow.starting import PREDEFINED_ATTRIBUTES, new_run_id
from perdure.engine import Batch, Operation, Watch, retention
from perdure.engine import nexus as saving
from perdure.service import envelopes, long_polls, lookup
from perdure.service.nexus import views

_STARTED = WaitStage.NEXUS_OPERATION_WAIT_STAGE_STARTED
_CLOSED = WaitStage.NEXUS_OPERATION_WAIT_STAGE_CLOSED


def start_operation(request: api.StartNexusOperationExecutionRequest) -> Operation:
    name, id = request.namespace, limits.check_name("operation id", request.operation_id)
    request_id = limits.check_text("request id", request.request_id) or str(uuid.uuid4())
    operations.read_call(request)
    addresses.checked_headers(request.nexus_header)
    envelope = envelopes.read(request)
    reuse, conflict = request.id_reuse_policy, request.id_conflict_policy
    if reuse not in Reuse.values() or conflict not in Conflict.values():
        raise InvalidArgument("unknown id reuse or conflict policy")

    def step(batch: Batch) -> api.StartNexusOperationExecutionResponse:
        known = PREDEFINED_ATTRIBUTES | lookup.open_namespace(batch, name).search_attributes
        attributes = search_attributes.checked(request.search_attributes, known)
        envelope.check_allowed(batch)
        latest = batch.latest(Stored, name, id)
        if latest and not latest.superseded and _serves_start(latest, request, request_id):
            envelope.attach_on_conflict(batch, latest, request_id)
            return api.StartNexusOperationExecutionResponse(run_id=latest.run_id)
        if (endpoint := endpoints.named(batch, request.endpoint)) is None:
            raise NotFound(endpoints.missing(request.endpoint))
        run_id = new_run_id(batch)
        caller = Link(nexus_operation={"namespace": name, "operation_id": id, "run_id": run_id})  # type: ignore[arg-type]
        operation = operations.begin(
            batch,
            endpoint,
            request,
            caller,
            *(name, id, run_id, latest.generation + 1 if latest else 1, request_id),
            search_attributes=attributes,
            user_metadata=request.user_metadata.SerializeToString(),
            identity=request.identity,
            links=envelope.links,
            callbacks=callbacks.attach(
                batch, name, ids.key_of(run_id), 0, envelope.callbacks, request_id
            ),
        )
        batch.put_latest(operation)
        return api.StartNexusOperationExecutionResponse(run_id=run_id, started=True)

    return Operation(step, (Stored, limits.check_name("namespace", name), id), request.ByteSize())


def _serves_start(latest: Stored, request: Any, request_id: str) -> bool:
    decision = id_policies.decide(
        request.id_reuse_policy,
        request.id_conflict_policy,
        is_repeat=latest.request_id == request_id,
        is_open=not latest.closed_at,
        has_completed=latest.status is Status.COMPLETED,
    )
    if decision != "refuse":
        return decision == "join"
    raise AlreadyExists(
        f"operation execution already started: {latest.id!r} is {STATUS_NAMES[latest.status]}",
        NexusOperationExecutionAlreadyStartedFailure(
            start_request_id=latest.request_id, run_id=latest.run_id
        ),
    )


def _on(request: Any, action: Callable[[Batch, Stored], Any]) -> Operation:
    name = limits.check_name("namespace", request.namespace)
    id = limits.check_name("operation id", request.operation_id)
    run_id = ids.check_run_id(request.run_id)
    for field in ("identity", "request_id", "reason"):
        limits.check_text(field, getattr(request, field, ""))

    def step(batch: Batch) -> Any:
        found = batch.get(Stored, ids.key_of(run_id)) if run_id else batch.latest(Stored, name, id)
        is_named = found and (found.namespace, found.id, found.owner) == (name, id, None)
        if found and is_named and (found.run_id == run_id or not (run_id or found.superseded)):
            return action(batch, found)
        lookup.namespace(batch, name)
        raise NotFound(f"operation not found for ID: {id}")

    return Operation(step)


def _once(request: Any, reply: Callable[[Batch, Stored], Any], empty: Any) -> Operation:
    """A long poll, until there is a reply."""

    def wait(batch: Batch, first: Stored) -> Any:
        def check(batch: Batch) -> Any:
            if (operation := batch.get(Stored, first.key)) is None:
                raise NotFound(f"operation not found for ID: {first.id}; it was deleted")
            return reply(batch, operation)

        return check(batch) or Watch(Stored, first.key, check, lambda _: empty)

    return _on(request, wait)


def _outcome(operation: Stored) -> dict[str, Any]:
    if operation.status is Status.COMPLETED:
        return {"result": Payload.FromString(operation.outcome)}
    return {"failure": Failure.FromString(operation.outcome)} if operation.closed_at else {}


def describe_operation(request: api.DescribeNexusOperationExecutionRequest) -> Operation:
    seen = long_polls.version_seen(request)

    def reply(
        batch: Batch, operation: Stored
    ) -> api.DescribeNexusOperationExecutionResponse | None:
        if operation.version == seen and not operation.closed_at:
            return None
        sent = nexus.Request.FromString(operations.start_of(batch, operation).request)
        fields = _outcome(operation) if request.include_outcome else {}
        if request.include_input and sent.start_operation.HasField("payload"):
            fields["input"] = sent.start_operation.payload
        fields["info"] = views.info(batch, operation) | {"nexus_header": dict(sent.header)}
        fields["completion_callbacks"] = [
            {"trigger": {"operation_completed": {}}, "info": info}
            for _, info in views.callbacks(batch, operation.key, operation)
        ]
        return api.DescribeNexusOperationExecutionResponse(
            run_id=operation.run_id, long_poll_token=long_polls.token(operation), **fields
        )

    return _once(request, reply, api.DescribeNexusOperationExecutionResponse())


def poll_operation(request: api.PollNexusOperationExecutionRequest) -> Operation:
    if request.wait_stage not in WaitStage.values():
        raise InvalidArgument(f"unknown wait stage {request.wait_stage}")

    def reply(_: Batch, operation: Stored) -> api.PollNexusOperationExecutionResponse | None:
        if not (operation.closed_at or (operation.started_at and request.wait_stage == _STARTED)):
            return None
        return api.PollNexusOperationExecutionResponse(
            run_id=operation.run_id,
            operation_token=operation.token,
            wait_stage=_CLOSED if operation.closed_at else _STARTED,
            **_outcome(operation),
        )

    return _once(request, reply, api.PollNexusOperationExecutionResponse())


def cancel_operation(request: api.RequestCancelNexusOperationExecutionRequest) -> Operation:
    def cancel(batch: Batch, operation: Stored) -> Any:
        earlier = operation.cancellation
        if not (earlier and request.request_id and earlier.request_id == request.request_id):
            operations.check_open(operation, "cancel")
            if earlier is not None:
                raise WrongState(f"cancellation of {operation.id!r} has already been requested")
            asked = Cancellation(batch.now, request.request_id, request.reason)
            saving.save(batch, operations.cancel(batch, operation, asked))
        return api.RequestCancelNexusOperationExecutionResponse()

    return _on(request, cancel)


def terminate_operation(request: api.TerminateNexusOperationExecutionRequest) -> Operation:
    def terminate(batch: Batch, operation: Stored) -> Any:
        if not (request.request_id and operation.terminated_by == request.request_id):
            operations.check_open(operation, "terminate")
            operation = replace(operation, terminated_by=request.request_id)
            _terminate(batch, operation, request.reason, request.identity)
        return api.TerminateNexusOperationExecutionResponse()

    return _on(request, terminate)


def _terminate(batch: Batch, operation: Stored, reason: str, identity: str) -> Stored:
    failure = failures.terminated(reason, identity)
    saving.save(batch, closed := operations.close(batch, operation, Status.TERMINATED, failure))
    return closed


def delete_operation(request: api.DeleteNexusOperationExecutionRequest) -> Operation:
    def delete(batch: Batch, operation: Stored) -> Any:
        if not operation.closed_at:  # so that its callbacks are told
            operation = _terminate(batch, operation, "Delete operation execution", "")
        operations.delete(batch, operation)
        if operation.callbacks:
            batch.put(retention.remains_of(batch, [operation.key], batch.now))
        return api.DeleteNexusOperationExecutionResponse()

    return _on(request, delete)
