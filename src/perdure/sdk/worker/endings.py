"""How a function's return or exception ends its attempt."""

import asyncio
import contextvars
import sys
from contextlib import suppress
from typing import Any, TypeAlias, cast

from temporalio.api.common.v1 import Payloads
from temporalio.api.failure.v1 import Failure

from perdure.sdk.activity_context import Context
from perdure.sdk.converter import failures
from perdure.sdk.definitions.signature import Signature
from perdure.sdk.durations import Duration, to_span
from perdure.sdk.errors import Fail
from perdure.sdk.worker import django_hooks

# A result, a failure, or None when the function stopped because it was asked to.
Ending: TypeAlias = Payloads | Failure | None


def returned(context: Context, signature: Signature, value: Any) -> Ending:
    if context.completes_later:
        return Payloads()
    return signature.encode_result(value)


def ends_the_program(error: BaseException, task: "asyncio.Task[Any] | None") -> bool:
    """As opposed to the attempt alone. Python closes a coroutine from outside its task."""
    if isinstance(error, GeneratorExit):
        return asyncio._get_running_loop() is None or asyncio.current_task() is not task
    return isinstance(error, KeyboardInterrupt)


def raised(context: Context, error: BaseException) -> Ending:
    if isinstance(error, asyncio.CancelledError) and context.stop_reason is not None:
        return None
    if isinstance(error, _FromProcess):
        return cast(Failure, vars(error)["_failure"])
    if isinstance(error, Fail):
        with suppress(Exception):  # the failure says what is wrong with its retry_after
            if error.hold_limit:
                context._hold_limits(to_span(cast(Duration, error.retry_after), "retry_after"))
    return failures.to_failure(error, context._task.options.retry.non_retryable)


class _FromProcess(BaseException):
    """Mixed into the class of an exception that another process has raised."""


def as_exception(failure: Failure, module: str, name: str) -> BaseException:
    """For middleware. It is of the original's class if that is loaded here, and has its text."""
    kind: Any = sys.modules.get(module)
    for part in name.split("."):
        kind = getattr(kind, part, None)
    members = {"__module__": module, "__str__": lambda _: failure.message}
    try:
        if not issubclass(kind, Exception):  # SystemExit must not end this process
            raise TypeError
        error = kind.__new__(type(name.rpartition(".")[2], (kind, _FromProcess), members))
    except Exception:
        error = type(name.rpartition(".")[2], (Exception, _FromProcess), members)()
    assert isinstance(error, BaseException)
    error.args = (failure.message,)
    vars(error)["_failure"] = failure
    error.add_note(failures.format_traceback(failure))
    return error


def call_in_thread(
    variables: contextvars.Context, function: Any, args: list[Any], kwargs: dict[str, Any]
) -> tuple[Any, BaseException | None]:
    """The error is returned, since a future hangs on StopIteration and strips TimeoutError."""
    try:
        django_hooks.close_old_connections()
        return variables.run(function, *args, **kwargs), None
    except BaseException as error:
        return None, error
    finally:
        with suppress(Exception):  # the attempt's outcome matters more
            django_hooks.close_old_connections()
