"""Deleting a namespace. It takes no call from then on, and its contents go a few at a time."""

from contextlib import suppress
from typing import Any, ClassVar

from msgspec.structs import replace
from temporalio.api.operatorservice import v1 as operator
from temporalio.api.workflowservice import v1 as api

from perdure.core.activity.state import Activity
from perdure.core.errors import InvalidArgument, NotFound, WrongState
from perdure.core.lease import Lease
from perdure.core.namespace import DEFAULT_NAMESPACE, Namespace
from perdure.core.nexus import state as nexus
from perdure.core.queue import Queue
from perdure.core.record import Document
from perdure.core.retention import Sweep
from perdure.core.time import MILLISECOND, Instant, read_span
from perdure.core.workflow.state import Workflow
from perdure.engine import Batch, Operation, leases
from perdure.engine.timers import MOST_CHANGES, wakes
from perdure.service.namespaces import keys, registry
from perdure.service.nested import perform

_BREATH = 10 * MILLISECOND
_PAGE = 100


class Purge(Document, frozen=True):
    """It is named after the namespace, and kept outside it."""

    LABEL: ClassVar = "purge"

    due_at: Instant
    forget_at: Instant  # until then the emptied namespace can still be described

    def wake_at(self) -> Instant:
        return self.due_at


def delete_namespace(request: operator.DeleteNamespaceRequest) -> Operation:
    if bool(request.namespace) == bool(request.namespace_id):
        raise InvalidArgument("give either a namespace's name or its id")
    delay = read_span(request.namespace_delete_delay, "the delay")

    def step(batch: Batch) -> operator.DeleteNamespaceResponse:
        found = registry.find(batch, request.namespace, request.namespace_id)
        name = found.key
        if name == DEFAULT_NAMESPACE:
            raise WrongState(f"the namespace {name} cannot be deleted")
        for endpoint in batch.all(nexus.Endpoint):
            if endpoint.namespace == name:
                raise WrongState(f"the endpoint {endpoint.key[2]} leads to {name}; delete it first")
        if not found.is_deleted:
            batch.put(found := replace(found, is_deleted=True))
            batch.put(Purge(Purge.key_for("", name), batch.now, batch.now + delay))
            keys.revoke_all_for(batch, name)  # or they would open a later namespace of this name
        return operator.DeleteNamespaceResponse(deleted_namespace=registry.shown_name(found))

    return Operation(step)


@wakes(Purge)
def _purge(batch: Batch, purge: Purge) -> None:
    name, mark = purge.key[2], batch.mark()
    for lease in batch.all(Lease):
        if lease.namespace == name:
            leases.end(batch, lease)
    # Schedules are among these, and must start nothing more.
    for kind, key in batch.read().documents_of(name, _PAGE):
        if (record := batch.get(kind, key)) and not (type(record) is Sweep and record.remains):
            batch.remove(record)
    _delete_some_runs(batch, name)
    if batch.mark() == mark:
        for queue in batch.all(Queue, name)[:MOST_CHANGES]:
            batch.remove(queue)
    if batch.mark() > mark or purge.forget_at > batch.now:
        due_at = batch.now + _BREATH if batch.mark() > mark else purge.forget_at
        batch.put(replace(purge, due_at=due_at))
        return
    batch.remove(purge)
    if namespace := batch.get(Namespace, name):
        batch.remove(namespace)


def _delete_some_runs(batch: Batch, namespace: str) -> None:
    enough = batch.mark() + MOST_CHANGES
    for kind in (Workflow, Activity, nexus.Operation):
        for row in batch.read().page(kind, namespace, None, None, _PAGE):
            if batch.mark() >= enough:
                return
            names: Any = {"namespace": namespace, "run_id": row.run_id}
            request: Any
            if kind is Workflow:
                request = api.DeleteWorkflowExecutionRequest(namespace=namespace)
                request.workflow_execution.workflow_id = row.id
                request.workflow_execution.run_id = row.run_id
            elif kind is Activity:
                request = api.DeleteActivityExecutionRequest(activity_id=row.id, **names)
            else:
                request = api.DeleteNexusOperationExecutionRequest(operation_id=row.id, **names)
            with suppress(NotFound):
                perform(batch, request)
