"""A flow's ways to do several things at once."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from perdure.sdk.flow import functions, steps, trace
from perdure.sdk.workflow.waiting import wait

T = TypeVar("T")
R = TypeVar("R")


async def all_of(*handles: Awaitable[Any]) -> list[Any]:
    """Their results, in order. A failure is raised only once all have ended."""
    await wait(handles)
    return [await handle for handle in handles]


async def first_of(*handles: Awaitable[Any]) -> Any:
    """The outcome of the first to end. The others go on."""
    done, _ = await wait(handles, return_when="FIRST_COMPLETED")
    return await done[0]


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


async def each(
    items: list[T], body: Callable[[T], Awaitable[R]], *, at_once: int, step: str = ""
) -> list[R]:
    """The results are in the order of the items."""
    results = steps.Collected[R]()

    async def lane() -> None:
        for place, item in waiting:
            trace.current.get().visit(step)
            results.add(await body(item), place)

    with steps.loop(step):
        waiting = enumerate(functions.a_list(items))
        await together(*(lane() for _ in range(min(at_once, len(items)))))
        values = results.values()
        return steps.show(step, values) if any(v is not None for v in values) else values
