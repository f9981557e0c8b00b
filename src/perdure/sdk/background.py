"""Event loops on threads of their own, for what must go on while the application's is blocked."""

import asyncio
import concurrent.futures
import os
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


class Background:
    def __init__(self, name: str) -> None:
        self._thread: threading.Thread | None = None
        if _gevent() is None:
            import uvloop

            self.loop: asyncio.AbstractEventLoop = uvloop.new_event_loop()
            self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
            self._thread.start()
            return
        # There a Thread is a greenlet, and its loop would pass for that of all the others. So this
        # takes a real thread, and a loop that yields to the greenlets which it starts.
        made: concurrent.futures.Future[Any] = concurrent.futures.Future()

        def serve() -> None:
            self.loop = asyncio.SelectorEventLoop()
            made.set_result(None)
            self._serve()

        _gevent().monkey.get_original("_thread", "start_new_thread")(serve, ())
        _result(made)

    def _serve(self) -> None:
        self.loop.run_forever()
        self.loop.close()

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.loop))

    def close(self) -> None:
        self.loop.call_soon_threadsafe(self.loop.stop)
        if self._thread is not None:
            self._thread.join()


def _gevent() -> Any:
    """The package, if it has patched threads."""
    monkey = sys.modules.get("gevent.monkey")
    return sys.modules["gevent"] if monkey and monkey.is_module_patched("threading") else None


def _result(future: "concurrent.futures.Future[T]") -> T:
    if gevent := _gevent():  # only this kind of watcher can wake a greenlet from another thread
        waiter, watcher = gevent.event.Event(), gevent.get_hub().loop.async_()
        watcher.start(waiter.set)
        future.add_done_callback(lambda _: watcher.active and watcher.send())
        try:
            waiter.wait()
        finally:
            watcher.close()
    return future.result()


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
    future = asyncio.run_coroutine_threadsafe(work, loop())
    try:
        return _result(future)
    finally:
        future.cancel()  # after Ctrl-C


def call_beside_loop(function: Callable[[], None]) -> None:
    """For a blocking call that joins threads. Under gevent those are greenlets of the loop's."""
    if _gevent():
        wait_for(asyncio.to_thread(function))
    else:
        function()


def _forget_parent() -> None:
    global _shared, _starting
    _left_by_parent.append(_shared)  # closing it would disturb the parent, which shares its files
    _shared, _starting = None, threading.Lock()


os.register_at_fork(after_in_child=_forget_parent)
