"""How a workflow function's return or exception ends its run, or blocks it."""

import asyncio
import logging
from typing import Any

from temporalio.api.command.v1 import Command
from temporalio.api.common.v1 import Payloads
from temporalio.api.enums.v1 import CommandType, EventType
from temporalio.api.failure.v1 import Failure

from perdure.sdk.converter import failures
from perdure.sdk.errors import Cancelled, ExecutionError, Fail
from perdure.sdk.workflow.state import RunState
from perdure.sdk.workflow.steps import Step

log = logging.getLogger("perdure.workflow")


class ContinueAsNew(BaseException):
    def __init__(self, command: Command) -> None:
        self.command = command


async def end_by(run: RunState, error: BaseException) -> None:
    """The workflow's function has raised this."""
    if run.cancel_requested and _all(error, (asyncio.CancelledError, Cancelled)):
        await _cancel(run)
    elif is_outcome(run, error):
        fail(run, error)
    else:
        raised(run, error)


def is_outcome(run: RunState, error: BaseException) -> bool:
    """An outcome fails the run. Anything else may be a bug, which a redeploy can mend."""
    chosen = run.workflow.given.get("fails_on", ())
    kinds = (Fail, ExecutionError, TimeoutError, *chosen, *run.fails_on)
    return run.loop.bug is None and _all(error, kinds)


def raised(run: RunState, error: BaseException) -> None:
    """For what is not an outcome."""
    if isinstance(error, KeyboardInterrupt):
        raise error
    if _all(error, (ContinueAsNew,)):
        command: Command = _first(error).command
        _close(run, command, EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW, "continues")
    elif run.loop.bug is None:
        if not isinstance(error, Exception):
            cause, error = error, RuntimeError(f"the workflow raised {error!r} of its own accord")
            error.__cause__ = cause
        run.loop.bug = error


def task_failed(run: RunState, task: "asyncio.Task[Any]") -> None:
    """Nothing may ever await it, and then the workflow would wait in silence."""
    if not task._log_traceback or run.closing is not None or run.loop.bug is not None:
        return
    error = task._exception
    assert error is not None
    if _all(error, (ContinueAsNew,)):
        task.exception()
        raised(run, error)
    elif not is_outcome(run, error):
        task.exception()
        log.error("a task of %s raised, and nothing awaits it yet", run.id, exc_info=error)


def to_failure(run: RunState, error: BaseException) -> Failure:
    retry = run.workflow.given.get("retry")
    return failures.to_failure(_first(error), retry.policy().non_retryable if retry else ())


def _all(error: BaseException, kinds: tuple[type[BaseException], ...]) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(_all(inner, kinds) for inner in error.exceptions)
    return isinstance(error, kinds)


def _first(error: BaseException) -> Any:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def complete(run: RunState, result: Payloads) -> None:
    command = Command(command_type=CommandType.COMMAND_TYPE_COMPLETE_WORKFLOW_EXECUTION)
    command.complete_workflow_execution_command_attributes.result.CopyFrom(result)
    _close(run, command, EventType.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED, "returns")


def fail(run: RunState, error: BaseException) -> None:
    failure = to_failure(run, error)
    command = Command(command_type=CommandType.COMMAND_TYPE_FAIL_WORKFLOW_EXECUTION)
    command.fail_workflow_execution_command_attributes.failure.CopyFrom(failure)
    label = f"fails ({failure.message:.200})"
    _close(run, command, EventType.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED, label)


async def _cancel(run: RunState) -> None:
    """The cancellation also reaches what was started and is not being awaited."""
    open_calls = [c for c in run.calls if c.function.given.get("on_parent_close") != "abandon"]
    await asyncio.gather(*(call.give_up() for call in open_calls))
    command = Command(command_type=CommandType.COMMAND_TYPE_CANCEL_WORKFLOW_EXECUTION)
    command.cancel_workflow_execution_command_attributes.SetInParent()
    _close(run, command, EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED, "ends as cancelled")


def _close(run: RunState, command: Command, event_type: int, label: str) -> None:
    if run.closing is None:
        run.closing = Step(run, command, event_type, label)
        run.closing.size = command.ByteSize()
