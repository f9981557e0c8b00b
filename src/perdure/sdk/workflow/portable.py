"""Stand-ins for the parts of asyncio that differ between versions of Python, or can lose a cancel.

`swaps` puts them in place while workflow code runs. For other threads, and for the replay of tasks
that ran by earlier `rules`, they give way to the originals.
"""

import asyncio
import functools
import logging
import sys
from collections.abc import Awaitable
from typing import Any, Self

from perdure.sdk.event_loop.loop import Stopping, running
from perdure.sdk.event_loop.rules import BATCHED_HERE, Rules
from perdure.sdk.workflow import swaps

log = logging.getLogger("perdure.workflow")


def add_swaps() -> None:
    swaps.add(asyncio, "wait_for", _wait_for, in_libraries=True)
    swaps.add(asyncio, "gather", _gather, in_libraries=True)
    classes: list[type] = [TaskGroup]
    if sys.version_info < (3, 13):
        classes += Semaphore, BoundedSemaphore, Condition
    if sys.version_info < (3, 11, 3):
        classes.append(Timeout)
    for stand_in in classes:
        swaps.add(asyncio, stand_in.__name__, lambda _, it=stand_in: it, in_libraries=True)  # type: ignore[misc]


def _rules() -> Rules:
    """Outside a workflow, those that leave asyncio as it is."""
    return BATCHED_HERE if (loop := running()) is None else loop.run.rules


def _wait_for(original: Any) -> Any:
    @functools.wraps(original)
    async def wait_for(fut: Awaitable[Any], timeout: float | None) -> Any:
        rules = _rules()
        if rules is BATCHED_HERE or timeout is None or timeout <= 0:
            return await original(fut, timeout)
        if rules is Rules.BATCHED_3_11:
            return await _wait_as_3_11(original, fut, timeout)
        async with asyncio.timeout(timeout):
            return await fut

    return wait_for


async def _wait_as_3_11(wait_for: Any, work: Awaitable[Any], timeout: float) -> Any:
    """The work had a task of its own, and its result prevailed over a cancel."""
    loop = asyncio.get_running_loop()
    woken = loop.create_future()

    def wake(*_: object) -> None:
        if not woken.done():
            woken.set_result(None)

    timer, task = loop.call_later(timeout, wake), asyncio.ensure_future(work)
    task.add_done_callback(wake)
    try:
        await woken
    except asyncio.CancelledError:
        if not task.cancel():
            return task.result()
        await asyncio.wait([task])
        raise
    else:
        return await wait_for(task, 0)
    finally:
        timer.cancel()


def _gather(original: Any) -> Any:
    @functools.wraps(original)
    def gather(*awaitables: Any, return_exceptions: bool = False) -> Any:
        if not awaitables or _rules() is not Rules.ORDERED:
            return original(*awaitables, return_exceptions=return_exceptions)
        futures = {one: asyncio.ensure_future(one) for one in dict.fromkeys(awaitables)}
        return _Gathering([futures[one] for one in awaitables], return_exceptions)

    return gather


class _Gathering(asyncio.Future[list[Any]]):
    """Once cancelled, it waits for all its children, so that compensation overtakes none."""

    _is_cancelling = False

    def __init__(self, children: list[Any], return_exceptions: bool) -> None:
        loop = running()
        assert loop is not None
        super().__init__(loop=loop)
        self._number = loop.next_number()
        self._children = children
        self._open = dict.fromkeys(children)
        self._returns_exceptions = return_exceptions
        for child in self._open:
            child.add_done_callback(self._on_child_done)

    def __hash__(self) -> int:
        return self._number

    def cancel(self, msg: Any = None) -> bool:
        if self.done():
            return False
        self._is_cancelling, self._message = True, msg
        for child in self._open:
            child.cancel(msg)
        return True

    def _on_child_done(self, child: Any) -> None:
        del self._open[child]
        if self._is_cancelling:  # a child's error is left unretrieved, and so is logged
            if not self._open:
                super().cancel(self._message)
            return
        error = _error_of(child)
        if self.done():
            return
        if error is not None and not self._returns_exceptions:
            self.set_exception(error)
        elif not self._open:
            errors = map(_error_of, self._children)
            pairs = zip(self._children, errors, strict=True)
            self.set_result([one.result() if error is None else error for one, error in pairs])


def _error_of(future: "asyncio.Future[Any]") -> BaseException | None:
    try:
        return future.exception()
    except asyncio.CancelledError as cancel:
        return cancel


class _StandIn(type):
    """Makes a class below pass for its base. Users' subclasses of it are ordinary."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls.__module__ == __name__ and _rules() is not Rules.ORDERED:
            return cls.__bases__[-1](*args, **kwargs)
        return super().__call__(*args, **kwargs)

    def __instancecheck__(cls, instance: object) -> bool:
        kind = cls.__bases__[-1] if cls.__module__ == __name__ else cls
        return type.__instancecheck__(kind, instance)


class TaskGroup(asyncio.TaskGroup, metaclass=_StandIn):
    """A cancel from outside prevails over its tasks' errors, which are then logged."""

    def __init__(self) -> None:
        super().__init__()
        self._host: asyncio.Task[Any] | None = None
        self._members: dict[asyncio.Task[Any], None] = {}
        self._failures: list[BaseException] = []
        self._all_done: asyncio.Future[None] | None = None
        self._has_left_body = self._is_stopping = self._has_cancelled_host = False

    async def __aenter__(self) -> Self:
        if self._host is not None:
            raise RuntimeError("this TaskGroup has already been entered")
        self._host = asyncio.current_task()
        assert self._host is not None
        self._cancels_before = self._host.cancelling()
        return self

    def create_task(self, coro: Any, **keywords: Any) -> Any:
        if self._host is None or self._is_stopping or (self._has_left_body and not self._members):
            coro.close()
            raise RuntimeError("this TaskGroup has not been entered, or is shutting down")
        task = self._host.get_loop().create_task(coro, **keywords)
        self._members[task] = None
        task.add_done_callback(self._on_member_done)
        return task

    def _on_member_done(self, task: "asyncio.Task[Any]") -> None:
        assert self._host is not None
        del self._members[task]
        if not self._members and self._all_done is not None and not self._all_done.done():
            self._all_done.set_result(None)
        if not task.cancelled() and (error := task.exception()) is not None:
            self._failures.append(error)
            if not self._is_stopping:
                self._stop()
                self._has_cancelled_host = not self._has_left_body and self._host.cancel()

    def _stop(self) -> None:
        self._is_stopping = True
        for task in self._members:
            task.cancel()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        host, self._has_left_body = self._host, True
        assert host is not None
        if self._has_cancelled_host:
            host.uncancel()
        cancel = error if isinstance(error, asyncio.CancelledError) else None
        if error is not None and not self._is_stopping:
            self._stop()
        while self._members:
            loop = host.get_loop()
            self._all_done = Stopping(loop=loop) if cancel else loop.create_future()
            try:
                await self._all_done
            except asyncio.CancelledError as later:
                cancel = later
                if not self._is_stopping:
                    self._stop()
        if error is not None and not isinstance(error, asyncio.CancelledError):
            self._failures.append(error)
        failures, self._failures = self._failures, []
        if failures:
            group = BaseExceptionGroup("unhandled errors in a TaskGroup", failures)
            if cancel is None or host.cancelling() <= self._cancels_before:
                raise group from None
            log.error("a TaskGroup was cancelled, and also had errors", exc_info=group)
        if cancel is not None:
            raise cancel


class _WakingAll:
    """As from Python 3.13, a waiter that goes on wakes all the others for which there is room."""

    _value: int
    _wake_up_next: Any

    async def acquire(self) -> Any:
        try:
            return await super().acquire()  # type: ignore[misc]
        finally:
            before = None
            while 0 < self._value != before:
                before = self._value
                self._wake_up_next()


class Semaphore(_WakingAll, asyncio.Semaphore, metaclass=_StandIn):
    pass


class BoundedSemaphore(_WakingAll, asyncio.BoundedSemaphore, metaclass=_StandIn):
    pass


class Condition(asyncio.Condition, metaclass=_StandIn):
    """As from Python 3.13, a cancelled waiter passes on the notice that it may have had."""

    async def wait(self) -> Any:
        try:
            return await super().wait()
        except asyncio.CancelledError:
            self.notify()
            raise


class Timeout(asyncio.Timeout, metaclass=_StandIn):  # type: ignore[misc]
    """As from Python 3.11.3, it raises TimeoutError in a task that was cancelled earlier, too."""

    async def __aenter__(self) -> Self:
        host: Any = asyncio.current_task()
        self._host, self._cancels_before = host, host.cancelling()
        await super().__aenter__()
        return self

    async def __aexit__(self, kind: Any, error: Any, traceback: Any) -> None:
        await super().__aexit__(kind, error, traceback)
        is_only_cancel = self.expired() and self._host.cancelling() <= self._cancels_before
        if is_only_cancel and kind is asyncio.CancelledError:
            raise TimeoutError from error
