"""How a function's return or exception ends its attempt."""

import asyncio
import contextvars
from contextlib import suppress
from typing import Any, TypeAlias

from temporalio.api.common.v1 import Payloads
from temporalio.api.failure.v1 import Failure

from perdure.sdk.activity_context import Context
from perdure.sdk.converter import failures
from perdure.sdk.definitions.signature import Signature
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
    return failures.to_failure(error, context._task.options.retry.non_retryable)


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
