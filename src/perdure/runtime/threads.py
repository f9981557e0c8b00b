"""Threads for event loops, which stay real threads where gevent has made all others greenlets.

A loop in a greenlet would pass for the running loop of every other greenlet of its thread.
"""

import asyncio
import sys
import threading
from collections.abc import Callable
from typing import Any


def _gevent() -> Any:
    monkey = sys.modules.get("gevent.monkey")
    return sys.modules["gevent"] if monkey and monkey.is_module_patched("threading") else None


def are_greenlets() -> bool:
    return _gevent() is not None


class Latch:
    """An event that any thread may set, and one waits for."""

    def __init__(self) -> None:
        self._event = None if are_greenlets() else threading.Event()
        self._is_set = False
        self._wake: Callable[[], object] | None = None

    def set(self, *_: object) -> None:
        self._is_set = True
        if wake := self._event.set if self._event else self._wake:
            wake()

    def wait(self, seconds: float | None = None) -> bool:
        if self._event is not None:
            return self._event.wait(seconds)
        # Only this kind of watcher can wake a greenlet from another thread.
        woken, watcher = _gevent().event.Event(), _gevent().get_hub().loop.async_()
        watcher.start(woken.set)
        self._wake = watcher.send
        try:
            return self._is_set or bool(woken.wait(seconds))
        finally:
            watcher.stop()


class LoopThread:
    """Has a loop at once, and calls `serve` on a thread of its own at `start`."""

    def __init__(self, name: str, serve: Callable[[], None]) -> None:
        self._serve = serve
        self._made, self._begun, self._ended = Latch(), Latch(), Latch()
        self._thread = None
        if gevent := _gevent():
            gevent.monkey.get_original("_thread", "start_new_thread")(self._under_gevent, ())
            self._made.wait()
        else:
            import uvloop  # slow to import, and many programs need no second loop

            self.loop: asyncio.AbstractEventLoop = uvloop.new_event_loop()
            self._thread = threading.Thread(target=serve, name=name, daemon=True)

    def _under_gevent(self) -> None:
        self.loop = asyncio.SelectorEventLoop()  # it yields to the greenlets that it starts
        self._made.set()
        self._begun.wait()
        try:
            self._serve()
        finally:
            self._ended.set()

    def start(self) -> None:
        if self._thread is None:
            self._begun.set()
        else:
            self._thread.start()

    def join(self) -> None:
        if asyncio._get_running_loop() is self.loop:  # a finalizer runs on any thread
            return
        if self._thread is None:
            self._ended.wait()
        elif self._thread is not threading.current_thread():
            self._thread.join()
