"""Ways for a workflow to wait."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import suppress
from typing import Any, Generic, Literal, TypeVar

from perdure.core.time import SECOND
from perdure.sdk.durations import Duration, to_span
from perdure.sdk.workflow.run import current_run

T = TypeVar("T")
A = TypeVar("A", bound=Awaitable[Any])


def _seconds(duration: Duration, name: str) -> float:
    return to_span(duration, name, zero_ok=True) / SECOND


async def sleep(duration: Duration) -> None:
    """A durable timer, which takes no worker's time."""
    current_run("perdure.sleep()", "Elsewhere, write: await asyncio.sleep(...)")
    await asyncio.sleep(_seconds(duration, "the sleep"))


async def until(condition: Callable[[], object], timeout: Duration | None = None) -> None:
    """Returns at a moment when the condition is true, or raises `TimeoutError`."""
    run = current_run("perdure.until()")
    if not callable(condition):
        raise TypeError("perdure.until() takes a function: until(lambda: x > 0), not until(x > 0)")
    if condition():
        return
    waiter = run.loop.create_future()
    run.conditions[waiter] = condition
    try:
        async with asyncio.timeout(None if timeout is None else _seconds(timeout, "timeout")):
            await waiter
    except TimeoutError:
        if not condition():
            raise TimeoutError(f"nothing came within the timeout of {timeout}") from None
    finally:
        del run.conditions[waiter]


def _future(awaitable: Awaitable[T]) -> "asyncio.Future[T]":
    watch = getattr(awaitable, "_watch", None)  # a handle's, which leaves the step alone
    return asyncio.ensure_future(awaitable) if watch is None else watch()


async def wait(
    awaitables: Iterable[A],
    *,
    timeout: Duration | None = None,
    return_when: Literal["ALL_COMPLETED", "FIRST_COMPLETED", "FIRST_EXCEPTION"] = "ALL_COMPLETED",
) -> tuple[list[A], list[A]]:
    """Like asyncio's, for handles and tasks. Done and pending are lists, in the order given."""
    current_run("perdure.wait()")
    given = list(awaitables)
    if any(asyncio.iscoroutine(item) for item in given):
        raise TypeError("perdure.wait() takes handles or tasks; write: await perdure.start(...)")
    futures = [_future(item) for item in given]
    if futures:
        seconds = None if timeout is None else _seconds(timeout, "timeout")
        await asyncio.wait(futures, timeout=seconds, return_when=return_when)
    done = [item for item, future in zip(given, futures, strict=True) if future.done()]
    return done, [item for item, future in zip(given, futures, strict=True) if not future.done()]


class as_completed(Generic[T]):
    """Like asyncio's: `for next_done in as_completed(steps): result = await next_done`."""

    def __init__(self, awaitables: Iterable[Awaitable[T]]) -> None:
        current_run("perdure.as_completed()")
        self._done: asyncio.Queue[asyncio.Future[T]] = asyncio.Queue()
        self._futures = deque(map(_future, awaitables))
        for future in self._futures:
            future.add_done_callback(self._done.put_nowait)

    def __iter__(self) -> Iterator[Coroutine[object, None, T]]:
        while self._futures:
            self._futures.pop()
            yield self._next()

    async def _next(self) -> T:
        return (await self._done.get()).result()


def mute(future: "asyncio.Future[Any]") -> None:
    """Its exception will be raised through a handle, so asyncio need not log it."""
    with suppress(asyncio.CancelledError):
        future.exception()
