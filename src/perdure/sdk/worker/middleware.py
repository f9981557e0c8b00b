"""Context managers around every attempt."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from typing import Any, TypeAlias, TypeVar

from perdure.sdk.activity_context import Context, Info
from perdure.sdk.definitions.functions import Function

T = TypeVar("T")


class Call:
    """One attempt, as middleware sees it."""

    def __init__(self, function: Function[..., Any], context: Context) -> None:
        self.name = function.name
        self._signature, self._context = function.signature, context

    @property
    def info(self) -> Info:
        return self._context.info

    @functools.cached_property
    def arguments(self) -> dict[str, Any]:
        """By parameter name. They are copies, so changing them does nothing."""
        return self._signature.by_name(*self._signature.decode(self._context._task.input.payloads))


Middleware: TypeAlias = Callable[
    [Call], AbstractAsyncContextManager[Any] | AbstractContextManager[Any]
]


def checked(given: Iterable[Middleware]) -> tuple[Middleware, ...]:
    if callable(given):
        raise TypeError("middleware takes a list: [f], not f")
    for one in (listed := tuple(given)):
        is_bare = inspect.isasyncgenfunction(one) or inspect.isgeneratorfunction(one)
        if is_bare or inspect.iscoroutinefunction(one) or not callable(one):
            raise TypeError(
                f"middleware takes a call and gives a context manager, and {one!r} does not; "
                "put @contextlib.asynccontextmanager on a function that yields"
            )
    return listed


async def around(layers: Iterable[Middleware], call: Call, work: Callable[[], Awaitable[T]]) -> T:
    """The first is outermost. One that swallows the exception has no result to give in its place,
    so the attempt fails all the same."""
    raised: BaseException = RuntimeError("middleware kept the activity from running")
    async with AsyncExitStack() as stack:
        for layer in layers:
            if isinstance(manager := layer(call), AbstractAsyncContextManager):
                await stack.enter_async_context(manager)
            else:
                stack.enter_context(manager)
        try:
            return await work()
        except BaseException as error:
            raised = error
            raise
    raise raised
