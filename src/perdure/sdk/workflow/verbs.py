"""What workflow code calls."""

import asyncio
import sys
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from random import Random
from typing import Any, NoReturn, ParamSpec, TypeVar
from uuid import UUID

from google.protobuf.timestamp_pb2 import Timestamp
from temporalio.api.command.v1 import Command
from temporalio.api.common.v1 import Header
from temporalio.api.enums.v1 import CommandType

from perdure.core import headers
from perdure.core.time import time_fields
from perdure.sdk.converter import values
from perdure.sdk.definitions import labels, options
from perdure.sdk.definitions.functions import Function, Operation, Workflow, check_function
from perdure.sdk.event_loop import loop
from perdure.sdk.event_loop.sites import Site
from perdure.sdk.workflow import markers, properties
from perdure.sdk.workflow.calls import ActivityCall, Call, ChildCall, OperationCall
from perdure.sdk.workflow.endings import ContinueAsNew
from perdure.sdk.workflow.handles import StepHandle
from perdure.sdk.workflow.run import Run, current_run

P = ParamSpec("P")
R = TypeVar("R")


# Coroutine[Any, Any, R] would make mypy lose the types of gather(run(...), run(...)).
def run(
    function: Function[P, R], /, *args: P.args, **kwargs: P.kwargs
) -> Coroutine[object, None, R]:
    """Run an activity or a child workflow, and give its result."""
    current = current_run("perdure.run()", "Elsewhere, write: await client.run(f, ...)")
    check_function(function, "run")
    site = _site() if current.is_replaying else None
    return run_step(current, function, args, kwargs, site, current.cancel_requested and in_cancel())


def start(
    function: Function[P, R], /, *args: P.args, **kwargs: P.kwargs
) -> Coroutine[object, None, StepHandle[R]]:
    """Start an activity or a child workflow, and give a handle to await later."""
    current = current_run("perdure.start()", "Elsewhere, write: await client.start(f, ...)")
    check_function(function, "start")
    return _start(current, function, args, kwargs, _site() if current.is_replaying else None)


def _site() -> Site:
    """Taken at the call, since under gather() the coroutine begins with no caller."""
    frame = sys._getframe(2)
    return frame.f_code.co_filename, frame.f_lineno


def in_cancel() -> bool:
    """Whether the caller is in the `except` or `finally` of a cancellation."""
    error = sys.exception()
    while error is not None and not isinstance(error, asyncio.CancelledError):
        error = error.__context__
    return error is not None


def _kind_of_call(function: Function[..., Any]) -> type[Call]:
    if function.kind == "workflow":
        return ChildCall
    if type(function) is Operation:
        return OperationCall
    return markers.LocalCall if function.given.get("local") else ActivityCall


async def run_step(
    run: Run,
    function: Function[..., R],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    site: Site,
    is_clean_up: bool,
) -> R:
    call = _kind_of_call(function)(run, function, args, kwargs, site)
    call.is_clean_up = is_clean_up
    result: R = await call.outcome()
    return result


async def _start(
    run: Run, function: Function[..., R], args: Sequence[Any], kwargs: Mapping[str, Any], site: Site
) -> StepHandle[R]:
    call = _kind_of_call(function)(run, function, args, kwargs, site)
    if isinstance(call, ChildCall):
        try:
            await call.start.ended()
        except asyncio.CancelledError:
            await call.give_up()
            raise
        if call.start.error is not None:
            raise call.start.error
    return StepHandle(call)


# Their coroutines carry these names into the message about a forgotten await.
run_step.__qualname__, _start.__qualname__ = "perdure.run", "perdure.start"


def now() -> datetime:
    """The time at which the workflow last woke, in UTC. It is the same on replay."""
    return Timestamp(**time_fields(current_run("perdure.now()").now())).ToDatetime(UTC)


def random() -> Random:
    """The run's own generator, which gives the same values on replay. It is not for secrets."""
    return current_run("perdure.random()").random()


def uuid() -> UUID:
    return UUID(int=current_run("perdure.uuid()").random().getrandbits(128), version=4)


def in_workflow() -> bool:
    """For code that runs both inside workflows and outside."""
    return loop.running() is not None


def fail_on(*kinds: type[Exception]) -> None:
    """From now on these fail the run, as those in its `fails_on` do. It is meant for libraries."""
    options.check({"fails_on": kinds}, ["fails_on"])
    run = current_run("perdure.fail_on()")
    run.fails_on = tuple(dict.fromkeys(run.fails_on + kinds))


def continue_as_new(workflow: Workflow[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> NoReturn:
    """End this run, and begin one with the same id, an empty history and the unread signals."""
    run = current_run("perdure.continue_as_new()")
    if not isinstance(workflow, Workflow):
        name = run.workflow.name
        raise TypeError(f"continue_as_new() takes a workflow first: continue_as_new({name}, ...)")
    started = run.first_event.workflow_execution_started_event_attributes
    fields = options.workflow_fields(workflow.given) | {"header": _next_header(run, workflow)}
    fields.pop("workflow_execution_timeout", None)
    fields.pop("priority", None)
    if not fields["header"].fields:
        del fields["header"]
    if "queue" not in workflow.given:
        del fields["task_queue"]
    if started.HasField("retry_policy"):
        fields.setdefault("retry_policy", started.retry_policy)
    for name in labels.OPTIONS:
        if (now := properties.of(run, name)).ByteSize():
            fields[name] = labels.merged(now, fields.get(name))
    command = Command(
        command_type=CommandType.COMMAND_TYPE_CONTINUE_AS_NEW_WORKFLOW_EXECUTION,
        continue_as_new_workflow_execution_command_attributes=fields,  # type: ignore[arg-type]
    )
    input = command.continue_as_new_workflow_execution_command_attributes.input
    workflow.signature.encode(input, args, kwargs)
    raise ContinueAsNew(command)


def _next_header(run: Run, workflow: Workflow[..., Any]) -> Header:
    """A handler that the first run's caller chose stays, unless these options choose anew."""
    header = Header.FromString(workflow.shared_header())
    header.fields.pop(headers.DEBOUNCE, None)
    own = run.first_event.workflow_execution_started_event_attributes.header.fields
    is_as_declared = workflow.given.get("on_failure") is run.workflow.given.get("on_failure")
    if headers.ON_FAILURE in own and (is_as_declared or "on_failure" not in workflow.given):
        header.fields[headers.ON_FAILURE].CopyFrom(own[headers.ON_FAILURE])
    run.add_carried(header)
    return header


@dataclass(frozen=True)
class WorkflowInfo:
    id: str
    run_id: str
    type: str
    queue: str
    namespace: str
    attempt: int  # from 1
    started_at: datetime
    parent_id: str | None
    last_result: Any  # of the latest cron run that succeeded
    history_length: int
    should_continue_as_new: bool  # the history is getting long
    cancel_requested: bool
    running_updates: int
    is_replaying: bool  # for logs and metrics; the workflow's course must not depend on it


def workflow_info() -> WorkflowInfo:
    run = current_run("perdure.workflow_info()")
    started = run.first_event.workflow_execution_started_event_attributes
    last = started.last_completion_result
    return WorkflowInfo(
        id=run.id,
        run_id=run.run_id,
        type=run.workflow.name,
        queue=started.task_queue.name,
        namespace=run.namespace,
        attempt=started.attempt,
        started_at=run.first_event.event_time.ToDatetime(UTC),
        parent_id=started.parent_workflow_execution.workflow_id or None,
        last_result=run.workflow.signature.result(values.first(last)) if last.payloads else None,
        history_length=run.task_id,
        should_continue_as_new=run.should_continue_as_new(),
        cancel_requested=run.cancel_requested,
        running_updates=run.inbox.running_updates,
        is_replaying=run.is_replaying,
    )
