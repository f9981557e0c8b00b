"""A flow's ways to do several things at once."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from perdure.sdk.flow import functions, steps, trace
from perdure.sdk.workflow import mapping
from perdure.sdk.workflow.run import current_run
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


async def each(
    items: list[T], body: Callable[[T], Awaitable[R]], *, at_once: int, step: str = ""
) -> list[R]:
    """The results are in the order of the items."""
    results = steps.Collected[R]()

    async def one(numbered: tuple[int, T]) -> None:
        trace.current.get().visit(step)
        results.add(await body(numbered[1]), numbered[0])

    with steps.loop(step):
        numbered = list(enumerate(functions.a_list(items)))
        await mapping.over(current_run("each()"), step, one, numbered, at_once)
        values = results.values()
        return steps.show(step, values) if any(v is not None for v in values) else values
