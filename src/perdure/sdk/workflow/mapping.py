"""One step for each of many items, so many at a time."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, Literal, TypeVar, overload

from perdure.core.errors import InvalidArgument
from perdure.sdk.definitions import items as given_items
from perdure.sdk.definitions.functions import Function, check_function, wrapped_function
from perdure.sdk.definitions.items import Item
from perdure.sdk.event_loop import sites
from perdure.sdk.workflow import endings, progress, verbs
from perdure.sdk.workflow.run import Run, current_run

T = TypeVar("T")
R = TypeVar("R")


@overload
def map(
    function: Function[[T], R],
    items: Iterable[T],
    /,
    *,
    concurrency: int = 100,
    return_exceptions: Literal[False] = False,
) -> Coroutine[object, None, list[R]]: ...
@overload
def map(
    function: Function[[T], R],
    items: Iterable[T],
    /,
    *,
    concurrency: int = 100,
    return_exceptions: bool,
) -> Coroutine[object, None, list[R | Exception]]: ...
@overload
def map(
    function: Function[..., R],
    items: Iterable[Item],
    /,
    *,
    concurrency: int = 100,
    return_exceptions: Literal[False] = False,
) -> Coroutine[object, None, list[R]]: ...
@overload
def map(
    function: Function[..., R],
    items: Iterable[Item],
    /,
    *,
    concurrency: int = 100,
    return_exceptions: bool,
) -> Coroutine[object, None, list[R | Exception]]: ...
@overload
def map(
    function: Callable[[T], Coroutine[Any, Any, R]],
    items: Iterable[T],
    /,
    *,
    concurrency: int = 100,
    return_exceptions: Literal[False] = False,
) -> Coroutine[object, None, list[R]]: ...
@overload
def map(
    function: Callable[[T], Coroutine[Any, Any, R]],
    items: Iterable[T],
    /,
    *,
    concurrency: int = 100,
    return_exceptions: bool,
) -> Coroutine[object, None, list[R | Exception]]: ...
def map(
    function: Any,
    items: Iterable[Any],
    /,
    *,
    concurrency: int = 100,
    return_exceptions: bool = False,
) -> Coroutine[object, None, list[Any]]:
    """Run an activity or a child workflow for each item, and give the results in their order.

    The first failure cancels the items that are running, and is raised. With `return_exceptions`,
    it stands in its item's place. A plain `async def` runs as workflow code, and can take steps.
    """
    run = current_run("perdure.map()", "Elsewhere, write: await client.start_many(f, items)")
    if not inspect.iscoroutinefunction(function) or wrapped_function(function):
        check_function(function, "map")
    if type(concurrency) is not int or concurrency < 1:
        raise InvalidArgument(f"concurrency is a whole number from 1 up, not {concurrency!r}")
    if isinstance(items, set | frozenset):
        raise TypeError(
            "map() cannot take a set, whose order differs on replay; write sorted(items)"
        )
    listed = given_items.listed("map", function, items)
    name = getattr(function, "name", None) or getattr(function, "__name__", "map")
    body = _step(run, function) if isinstance(function, Function) else _plain(function)
    return over(run, name, body, listed, concurrency, return_exceptions)


def _step(run: Run, function: Function[..., Any]) -> Callable[[Any], Awaitable[Any]]:
    site = sites.caller() if run.is_replaying else None
    is_clean_up = run.cancel_requested and verbs.in_cancel()

    def step(item: Any) -> Awaitable[Any]:
        if type(item) is Item:
            return verbs.run_step(
                run, item.function_for(function), item.args, item.kwargs, site, is_clean_up
            )
        return verbs.run_step(run, function, (item,), {}, site, is_clean_up)

    return step


def _plain(function: Callable[..., Awaitable[Any]]) -> Callable[[Any], Awaitable[Any]]:
    def call(item: Any) -> Awaitable[Any]:
        given = item if type(item) is Item else Item(None, (item,), {})
        if given.function or given.changes:
            raise TypeError("only the items of an activity or a workflow can have options")
        # In a task of its own, so that the context variables it sets do not reach later items.
        return asyncio.ensure_future(function(*given.args, **given.kwargs))

    return call


async def over(
    run: Run,
    name: str,
    body: Callable[[T], Awaitable[Any]],
    items: list[T],
    concurrency: int,
    return_exceptions: bool = False,
) -> list[Any]:
    results: list[Any] = [None] * len(items)
    waiting = enumerate(items)

    async def lane() -> None:
        for place, item in waiting:
            try:
                results[place] = await body(item)
            except Exception as error:
                counts.count_failure(place, error)
                if not (return_exceptions and endings.is_outcome(run, error)):
                    raise
                results[place] = error.with_traceback(None)  # which would hold the step's values
            else:
                counts.count()

    with progress.scope():
        counts = progress.begin(run, name, len(items))
        await together(*(lane() for _ in range(min(concurrency, len(items)))))
    return results


over.__qualname__ = "perdure.map"  # for the message about a forgotten await


async def together(*lanes: Coroutine[Any, Any, None]) -> None:
    """The first failure cancels the others, and is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            for lane in lanes:
                group.create_task(lane)
    except ExceptionGroup as errors:
        first = errors.exceptions[0]
    else:
        return
    raise first
