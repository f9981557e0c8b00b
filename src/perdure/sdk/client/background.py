"""Event loops on threads of their own, for what must go on while the application's is blocked."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from perdure.runtime import threads

T = TypeVar("T")


class Background:
    def __init__(self, name: str) -> None:
        self._thread = threads.LoopThread(name, self._serve)
        self.loop = self._thread.loop
        self._thread.start()

    def _serve(self) -> None:
        self.loop.run_forever()
        self.loop.close()

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.loop))

    def close(self) -> None:
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()


_shared: Background | None = None
_starting = threading.Lock()
_left_by_parent: list[object] = []


def loop() -> asyncio.AbstractEventLoop:
    """The one that sync clients share."""
    global _shared
    with _starting:
        _shared = _shared or Background("perdure-loop")
        return _shared.loop


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Without a concurrent future, whose lock gevent cannot share between threads."""
    background, done, tasks = loop(), threads.Latch(), list["asyncio.Task[T]"]()

    def begin() -> None:
        tasks.append(background.create_task(work))
        tasks[0].add_done_callback(done.set)

    background.call_soon_threadsafe(begin)
    try:
        done.wait()
    except BaseException:  # such as Ctrl-C
        background.call_soon_threadsafe(lambda: tasks[0].cancel())
        raise
    return tasks.pop().result()


def call_beside_loop(function: Callable[[], None]) -> None:
    """For a blocking call that joins threads. Under gevent those are greenlets of the loop's."""
    if not threads.are_greenlets() or _shared is None:
        return function()
    done = threads.Latch()

    def call() -> None:
        try:
            function()
        finally:
            done.set()

    _shared.loop.call_soon_threadsafe(lambda: threading.Thread(target=call).start())
    if asyncio._get_running_loop() is not _shared.loop:  # a finalizer runs on any thread
        done.wait()
    return None


def _forget_parent() -> None:
    global _shared, _starting
    _left_by_parent.append(_shared)  # closing it would disturb the parent, which shares its files
    _shared, _starting = None, threading.Lock()


os.register_at_fork(after_in_child=_forget_parent)
