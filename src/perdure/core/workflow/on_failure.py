"""Starts an execution's failure handler, in the commit that closes it as failed or timed out.

A call names its handler in its header. One that was made by name, without the function's code, has
the handler that workers have declared. No handler is started twice in one line of failures.
"""

import hashlib
from typing import Any, ClassVar, NamedTuple

import msgspec
from google.protobuf.message import DecodeError
from temporalio.api.common.v1 import Header, Payload, Payloads
from temporalio.api.failure.v1 import Failure
from temporalio.api.workflowservice.v1 import (
    StartActivityExecutionRequest,
    StartWorkflowExecutionRequest,
)

from perdure.core import declaring, failures, headers, limits, payloads
from perdure.core.activity import rows
from perdure.core.activity import starting as activity_starting
from perdure.core.activity.state import Activity, ActivityInput, Phase
from perdure.core.errors import InvalidArgument
from perdure.core.options import read_options
from perdure.core.record import Document
from perdure.core.records import Records
from perdure.core.time import read_span
from perdure.core.workflow import history, starting
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Alert, Workflow


class DeclaredHandler(Document, frozen=True):
    """The latest worker to start decides."""

    LABEL: ClassVar = "failure handler"

    payload: bytes  # as in a call's header

    @staticmethod
    def name_for(kind: str, queue: str, function: str) -> str:
        """A digest, since a key has no room for two names of the greatest length."""
        return hashlib.sha256(msgspec.json.encode([kind, queue, function])).hexdigest()


def handler_id(run_id: str) -> str:
    return f"on-failure-{run_id}"


class _Failed(NamedTuple):
    run: Activity | Workflow
    kind: str
    queue: str
    header: Header
    input: bytes
    failure: Failure
    facts: dict[str, Any]
    handling: tuple[str, ...]


def of_activity(records: Records, activity: Activity) -> None:
    input, owner = rows.input_of(records, activity), activity.owner
    workflow = owner and records.get(Workflow, owner.key)
    facts = {"attempts": activity.attempt, "timed_out": activity.phase is Phase.TIMED_OUT}
    about = activity.options.queue, Header.FromString(input.header), input.payloads
    failure, handling = Failure.FromString(activity.outcome), (workflow or activity).handling
    more = facts | {"workflow_id": owner and owner.id}
    _handle(records, _Failed(activity, "activity", *about, failure, more, handling))


def of_workflow(run: Run, failure: Failure | None) -> None:
    """With no failure, it has timed out."""
    state, first = run.state, history.start_of(run.records, run.state)
    facts = {"attempts": first.attempt, "timed_out": failure is None}
    if failure is None:
        is_overall = 0 < state.execution_deadline <= run.now
        kind = failures.SCHEDULE_TO_CLOSE if is_overall else failures.START_TO_CLOSE
        failure = failures.timeout(kind, "workflow timeout")
    about = state.queue, first.header, first.input.SerializeToString(), failure
    more = facts | {"workflow_id": state.parent and state.parent.id}
    _handle(run.records, _Failed(state, "workflow", *about, more, state.handling))


def _handle(records: Records, failed: _Failed) -> None:
    run, named = failed.run, failed.header.fields.get(headers.ON_FAILURE)
    try:
        if named is None and not run.origin:
            name = DeclaredHandler.name_for(failed.kind, failed.queue, run.type)
            declared = records.get(DeclaredHandler, DeclaredHandler.key_for(run.namespace, name))
            named = Payload.FromString(declared.payload) if declared else None
        if named is not None and named.data:
            _start(records, failed, named)
    except (DecodeError, InvalidArgument) as error:  # the close must go ahead all the same
        text = f"the failure handler of {run.type} (id {run.id}) cannot start: {error}"
        records.put(Alert(Alert.key_for(0, handler_id(run.run_id)), records.now, True, text))


def _start(records: Records, failed: _Failed, named: Payload) -> None:
    is_workflow = named.metadata.get("messageType", b"").endswith(b"StartWorkflowExecutionRequest")
    kind = StartWorkflowExecutionRequest if is_workflow else StartActivityExecutionRequest
    request: Any = kind.FromString(named.data)
    name = (request.workflow_type if is_workflow else request.activity_type).name
    if limits.check_name("its name", name) in failed.handling:
        return
    for field, value in failed.header.fields.items():
        if field == headers.TRACE or field.startswith(headers.CARRIED):
            request.header.fields[field].CopyFrom(value)
    namespace, id, handling = (
        failed.run.namespace,
        handler_id(failed.run.run_id),
        (*failed.handling, name),
    )
    if is_workflow:
        first = starting.carried(request)
        starting.check_options(first)
        first.workflow_id = id
        first.input.ParseFromString(_input(failed))
        delay = read_span(request.workflow_start_delay, "start delay")
        run = starting.begin(records, namespace, first, delay=delay)
        run.state.handling = handling
        run.schedule_task()
        run.save()
    else:
        input = ActivityInput(_input(failed), request.header.SerializeToString())
        about = namespace, id, name, "", read_options(request, request.start_delay), input
        declared, latest = declaring.asked_in(input.header), records.latest(Activity, namespace, id)
        activity_starting.begin(records, *about, declared, latest, handling=handling)


def _input(failed: _Failed) -> bytes:
    """What happened, as JSON, and then the arguments of the call that failed."""
    run = failed.run
    facts = {"name": run.type, "id": run.id, "run_id": run.run_id, "kind": failed.kind}
    facts |= failed.facts | {"error": failures.headline(failed.failure)}
    metadata = {"encoding": b"json/plain", payloads.FAILURE: failed.failure.SerializeToString()}
    first = Payload(metadata=metadata, data=msgspec.json.encode(facts))
    return Payloads(payloads=[first]).SerializeToString() + failed.input


def declare(records: Records, namespace: str, served: set[str], handlers: dict[str, bytes]) -> None:
    """Both have names as `DeclaredHandler.name_for` gives them."""
    for old in records.all(DeclaredHandler, namespace):
        if old.key[2] in served and old.key[2] not in handlers:
            records.remove(old)
    for name, payload in handlers.items():
        records.put(DeclaredHandler(DeclaredHandler.key_for(namespace, name), payload))
