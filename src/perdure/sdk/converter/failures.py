"""Exceptions as Temporal's failures, and back."""

import itertools
import traceback
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from temporalio.api.common.v1 import Payloads
from temporalio.api.failure.v1 import Failure

from perdure.core import failures
from perdure.core.retry import RetryStop
from perdure.core.time import duration
from perdure.sdk.converter import values
from perdure.sdk.durations import to_span
from perdure.sdk.errors import (
    BadValue,
    Cancelled,
    ExecutionError,
    Fail,
    Failed,
    Terminated,
    TimedOut,
    Unreadable,
)
from perdure.sdk.event_loop import sites

_SOURCE = "PerdureSDK"
_MOST_CAUSES = 8
_MOST_CHARACTERS = 20_000
_TIMEOUTS = {
    failures.START_TO_CLOSE: ("start_to_close", "an attempt ran for longer than"),
    failures.HEARTBEAT: ("heartbeat", "an attempt was silent for longer than"),
    failures.SCHEDULE_TO_START: ("schedule_to_start", "no worker took it within"),
    failures.SCHEDULE_TO_CLOSE: ("schedule_to_close", "it could not finish within"),
}
_KINDS = {
    "activity_failure_info": "activity",
    "nexus_operation_execution_failure_info": "operation",
}
_WHY_NO_RETRY = {
    RetryStop.NON_RETRYABLE: "this error is not retried",
    RetryStop.MAX_ATTEMPTS: "Retry(max_attempts=...) allows no more",
    RetryStop.DEADLINE: "schedule_to_close leaves no time for another",
    RetryStop.CANCEL_REQUESTED: "it was being cancelled",
}


def to_failure(
    error: BaseException, non_retryable: Collection[str] = (), depth: int = 0
) -> Failure:
    """It never raises. An exception can run any code when it is read, so what fails is left out."""
    failure = Failure(source=_SOURCE, message="(its __str__ raised)")
    with suppress(BaseException):
        failure.message = _text(str(error))
    with suppress(BaseException):
        failure.stack_trace = _text(_stack(error))
    kinds = type(error).__mro__
    if ExecutionError in kinds and (passed_on := vars(error).get("_failure")) is not None:
        failure.MergeFrom(passed_on)
        return failure
    info = failure.application_failure_info
    info.type = _text(kinds[0].__name__)
    is_hopeless = BadValue in kinds and Unreadable not in kinds
    info.non_retryable = is_hopeless or any(kind.__name__ in non_retryable for kind in kinds)
    with suppress(BaseException):
        if isinstance(error, Fail):
            _fill_from_fail(failure, error)
    with suppress(BaseException):
        cause = error.__cause__
        if cause is None and not error.__suppress_context__:
            cause = error.__context__
        if cause is not None and depth < _MOST_CAUSES:
            failure.cause.CopyFrom(to_failure(cause, depth=depth + 1))
    return failure


def _stack(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = traceback.format_list([f for f in frames if not f.filename.startswith(sites.SDK)])
    if isinstance(error, BaseExceptionGroup):
        lines += [line for inner in error.exceptions for line in traceback.format_exception(inner)]
    return "".join(lines)


def _fill_from_fail(failure: Failure, error: Fail) -> None:
    info = failure.application_failure_info
    info.non_retryable |= not error.retry
    info.type = _text(str(error.type or info.type))
    try:
        if error.retry_after is not None:
            delay = to_span(error.retry_after, "retry_after", zero_ok=True)
            info.next_retry_delay.CopyFrom(duration(delay or 1))
        if error.details is not None:
            info.details.CopyFrom(values.encode(error.details, "the failure's details"))
    except Exception as problem:
        failure.message += _text(f" ({problem})")


def _text(text: str) -> str:
    if len(text) > _MOST_CHARACTERS:
        half = _MOST_CHARACTERS // 2
        text = f"{text[:half]}\n[{len(text) - 2 * half:,} characters cut]\n{text[-half:]}"
    return text.encode(errors="backslashreplace").decode()


def of_step(
    failure: Failure, kind: str, name: str, id: str, attempts: int, stop: Any
) -> ExecutionError:
    """What a workflow gets. If it lets the error go, its own failure wraps the step's."""
    error = to_error(failure, name, id, attempts, stop, kind)
    wrapper = error._failure = Failure(message=error._account, cause=failure)
    if kind == "workflow":
        child = wrapper.child_workflow_execution_failure_info
        child.workflow_type.name, child.workflow_execution.workflow_id = name, id
        child.retry_state = stop
    else:
        activity = wrapper.activity_failure_info
        activity.activity_type.name, activity.activity_id = name, id
        activity.retry_state = stop
    return error


def of_operation(failure: Failure, name: str, id: str) -> ExecutionError:
    """A workflow's history has the handler's failure inside one that names the operation."""
    is_wrapped = failure.HasField("nexus_operation_execution_failure_info")
    cause = failure.cause if is_wrapped else failure
    error = to_error(cause, name, id, 0, 0, "operation")  # the caller is not told the attempts
    error.type = error.type or cause.nexus_handler_failure_info.type
    error._failure = failure
    return error


def _step_name(failure: Failure) -> str:
    if operation := failure.nexus_operation_execution_failure_info.operation:
        return operation
    child = failure.child_workflow_execution_failure_info
    return failure.activity_failure_info.activity_type.name or child.workflow_type.name


def _of_failed_step(
    failure: Failure, name: str, id: str, attempts: int, stop: int
) -> ExecutionError:
    """The root cause, then an account of each step that it passed through."""
    wrappers = list(itertools.takewhile(_step_name, _chain(failure)))
    kind = _KINDS.get(wrappers[-1].WhichOneof("failure_info") or "", "workflow")
    root = to_error(wrappers[-1].cause, name, id, attempts, stop, kind)
    error = Failed()
    vars(error).update(
        vars(root), step=_step_name(wrappers[-1]), traceback=format_traceback(failure)
    )
    error._account = _account(name, id, "failed", attempts, stop)
    accounts = [
        link.message if link.source == _SOURCE else f"{_step_name(link)} failed."
        for link in reversed(wrappers)
    ]
    lines = [root._headline, *accounts, error._account, error.traceback]
    error.args = ("\n".join(filter(None, lines)),)
    return error


def _account(name: str, id: str, ending: str, attempts: int, stop: int) -> str:
    why = f"; {_WHY_NO_RETRY[RetryStop(stop)]}" if stop in _WHY_NO_RETRY else ""
    return f"{name} (id {id}) {ending}{f' on attempt {attempts}' * bool(attempts)}{why}."


def to_error(
    failure: Failure, name: str, id: str, attempts: int, stop: int, kind: str = "activity"
) -> ExecutionError:
    failure = failures.unwrapped(failure)
    if _step_name(failure):
        return _of_failed_step(failure, name, id, attempts, stop)
    headline, ending = failures.headline(failure), "failed"
    error: ExecutionError
    details: Payloads | None = None
    match failure.WhichOneof("failure_info"):
        case "timeout_failure_info":
            error, ending = TimedOut(), "timed out"
            info = failure.timeout_failure_info
            error.timeout, explanation = _TIMEOUTS.get(info.timeout_type, ("", "it passed"))
            details = info.last_heartbeat_details
            if not failure.message.startswith(failures.WORKER_LOST):
                headline = f"{explanation} its {error.timeout} timeout"
            if kind == "operation":
                headline = f"the operation passed its {error.timeout} timeout"
            elif kind == "workflow":
                headline = f"the workflow ran for longer than its {error.timeout} timeout"
            elif info.timeout_type == failures.SCHEDULE_TO_START:
                headline += " (schedule_to_close, if that is not set)"
            if failure.HasField("cause"):
                headline += f"; before that: {failures.headline(failure.cause)}"
            stop = 0 if stop == RetryStop.DEADLINE else stop
        case "canceled_failure_info":
            error, ending = Cancelled(), "was cancelled"
            details = failure.canceled_failure_info.details
        case "terminated_failure_info":
            error, ending = Terminated(), "was terminated"
        case _:
            error = Failed()
            details = failure.application_failure_info.details
    error.name, error.id, error.attempts = name, id, attempts
    error.message, error.type = failure.message, failure.application_failure_info.type
    error.traceback = format_traceback(failure)
    error.details = None if details is None else values.peek(details, "none")
    error._headline, error._account = headline, _account(name, id, ending, attempts, stop)
    lines = [headline, error._account, error.traceback]
    error.args = ("\n".join(filter(None, lines)),)
    return error


def format_traceback(failure: Failure) -> str:
    """As Python would print it, causes first. Empty if no failure has a stack."""
    chain = list(_chain(failures.unwrapped(failure)))[::-1]
    parts = [
        f"Remote traceback:\n{link.stack_trace.rstrip()}\n{failures.headline(link)}"
        for link in chain
        if link.stack_trace
    ]
    return "\n\nThat led to:\n\n".join(parts)


def _chain(failure: Failure) -> Iterator[Failure]:
    yield failure
    while failure.HasField("cause"):
        failure = failure.cause
        yield failure
