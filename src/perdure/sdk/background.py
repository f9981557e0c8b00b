"""An event loop on a thread of its own, for what must go on while the application's is blocked."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

_loop: asyncio.AbstractEventLoop | None = None
_starting = threading.Lock()
_left_by_parent: list[object] = []


def loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _starting:
        if _loop is None:
            import uvloop

            _loop = uvloop.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="perdure-loop", daemon=True).start()
        return _loop


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(work, loop())
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C


async def run(work: Coroutine[Any, Any, T]) -> T:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop()))


def _forget_parent() -> None:
    global _loop, _starting
    _left_by_parent.append(_loop)  # closing it would disturb the parent, which shares its files
    _loop, _starting = None, threading.Lock()


os.register_at_fork(after_in_child=_forget_parent)
