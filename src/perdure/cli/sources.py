"""A worker's functions, as a command names them: `app.jobs`, `jobs.py` or `app.jobs:setup`."""

import inspect
from collections.abc import AsyncIterator, Iterable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
)
from typing import Any

from perdure.core.errors import InvalidArgument


@asynccontextmanager
async def opened(sources: Iterable[Any]) -> AsyncIterator[list[object]]:
    """Each is a module, or a function whose context manager yields what a Worker takes."""
    functions: list[object] = []
    async with AsyncExitStack() as stack:
        for source in sources:
            functions += [source] if inspect.ismodule(source) else await _enter(stack, source)
        yield functions


async def _enter(stack: AsyncExitStack, setup: Any) -> list[object]:
    advice = "a function with @asynccontextmanager or @contextmanager that takes no arguments"
    name = getattr(setup, "__name__", None) or f"{setup!r:.100}"
    if not inspect.isfunction(setup) or inspect.iscoroutinefunction(setup):
        raise InvalidArgument(f"{name} must be {advice}")
    try:
        inspect.signature(setup).bind()
    except TypeError:
        raise InvalidArgument(f"{name} must be {advice}") from None
    match setup():
        case AbstractAsyncContextManager() as manager:
            given = await stack.enter_async_context(manager)
        case AbstractContextManager() as manager:
            given = stack.enter_context(manager)
        case _:
            raise InvalidArgument(f"{name} must be {advice}")
    if not isinstance(given, list | tuple):
        raise InvalidArgument(
            f"{name} must yield a list of functions, modules or objects, not {given!r:.100}"
        )
    return list(given)
