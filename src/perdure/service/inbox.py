"""Starts that applications make within their own transactions."""

from typing import Any

from google.protobuf.message import DecodeError
from temporalio.api.enums.v1 import ActivityIdConflictPolicy, WorkflowIdConflictPolicy
from temporalio.api.workflowservice import v1 as api

from perdure.core import limits
from perdure.core.errors import AlreadyExists, InvalidArgument, NotFound, WrongState
from perdure.engine import Batch, Operation, inbox
from perdure.protocol import inbox as messages
from perdure.protocol.messages import Done
from perdure.service import lookup
from perdure.service.callers import is_native
from perdure.service.executions import plan

_METHODS = ("StartActivityExecution", "StartWorkflowExecution", "SignalWithStartWorkflowExecution")


def _plan_start(letter: inbox.Letter) -> Operation:
    try:
        request = getattr(api, f"{letter.method}Request").FromString(letter.request)
    except DecodeError:
        raise InvalidArgument(f"its request is not an encoded {letter.method}Request") from None
    request.namespace, request.request_id = letter.namespace, letter.request_id
    if isinstance(request, api.StartWorkflowExecutionRequest):
        request.request_eager_execution = False
    token = is_native.set(True)
    try:
        start = plan(request)
    finally:
        is_native.reset(token)
    assert isinstance(start, Operation)

    def step(batch: Batch) -> None:
        try:
            start.step(batch)
        except AlreadyExists:
            if not _makes_do_with_existing(request):
                raise

    return Operation(step, start.target)


inbox.PLANNERS.update(dict.fromkeys(_METHODS, _plan_start))


def _makes_do_with_existing(request: Any) -> bool:
    """A start with a signal never does, since the signal would be lost."""
    if isinstance(request, api.StartActivityExecutionRequest):
        attach = ActivityIdConflictPolicy.ACTIVITY_ID_CONFLICT_POLICY_USE_EXISTING
        return request.id_conflict_policy == attach
    return (
        isinstance(request, api.StartWorkflowExecutionRequest)
        and request.workflow_id_conflict_policy
        == WorkflowIdConflictPolicy.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING
    )


def find_inbox(request: messages.FindInbox) -> Operation:
    def step(batch: Batch) -> messages.InboxAddress:
        database = batch.store.database
        lookup.namespace(batch, request.namespace)
        if database.schema is None:
            raise WrongState(
                "Perdure's database is a SQLite file, which no application's transaction can "
                "include. Run Perdure in the application's PostgreSQL database, or call start() "
                "after the commit."
            )
        [(whereabouts,)] = database.query(f"SELECT {messages.WHEREABOUTS}")
        return messages.InboxAddress(database.schema, whereabouts)

    return Operation(step)


def list_inbox(request: messages.ListInbox) -> Operation:
    name = limits.check_name("namespace", request.namespace)
    request_id = limits.check_text("request id", request.request_id)

    def step(batch: Batch) -> messages.InboxEntries:
        database = batch.store.database
        rows = inbox.entries(database, name, request_id, limits.PAGE_SIZE)
        found = [messages.InboxEntry(*row) for row in rows]
        database.has_mail |= any(entry.reason is None for entry in found)
        return messages.InboxEntries(found)

    return Operation(step)


def resolve_inbox(request: messages.ResolveInbox) -> Operation:
    name = limits.check_name("namespace", request.namespace)
    request_id = limits.check_name("request id", request.request_id)

    def step(batch: Batch) -> Done:
        if not inbox.resolve(batch.store.database, name, request_id, request.retry):
            raise NotFound(f"the inbox has no refused start with the request id {request_id!r}")
        return Done()

    return Operation(step)
