"""Each client's own line to the shared engine, which can be cut without harm to the others."""

import asyncio
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from perdure.core.errors import NotFound
from perdure.protocol import calls, messages
from perdure.protocol.calls import Call, Transport

_QUIET_PASSES = 30  # of an event loop: enough for a reply to lead to the caller's next call
_PATIENCE_SECONDS = 0.05


class Callers:
    """The event loops that have made calls."""

    def __init__(self) -> None:
        self._loops: weakref.WeakSet[asyncio.AbstractEventLoop] = weakref.WeakSet()
        self._lock = threading.Lock()

    def note(self) -> None:
        if loop := asyncio._get_running_loop():
            with self._lock:
                self._loops.add(loop)

    def are_idle(self) -> bool:
        """False while one is blocked, as at a breakpoint."""
        with self._lock:
            loops = [loop for loop in self._loops if loop.is_running()]
        return all(done.wait(_PATIENCE_SECONDS) for done in [_after_passes(one) for one in loops])


def _after_passes(loop: asyncio.AbstractEventLoop) -> threading.Event:
    def count_down(left: int) -> None:
        if left:
            loop.call_soon(count_down, left - 1)
        else:
            done.set()

    done = threading.Event()
    with suppress(RuntimeError):  # it has just closed
        loop.call_soon_threadsafe(count_down, _QUIET_PASSES)
    return done


class Line:
    """`on_request` sees each request as it is sent."""

    def __init__(
        self, engine: Transport, callers: Callers, on_request: Callable[[Any], None] | None = None
    ) -> None:
        self.url = engine.url
        self.is_cut = False
        self._engine = engine
        self._callers = callers
        self._on_request = on_request
        self._open: list[Call] = []
        self._lock = threading.Lock()

    def open(self) -> None:
        self._callers.note()

    def send(self, batch: list[Call]) -> None:
        self._callers.note()
        if self._on_request is not None:
            for call in batch:
                self._on_request(call.request)
        with self._lock:
            if not self.is_cut:
                self._open = [call for call in self._open if call.reply is None] + batch
                self._engine.send(batch)
                return
        # A worker takes this refusal in silence, but for a renewal, which it soon gives up.
        refused = [call for call in batch if not isinstance(call.request, messages.RenewLease)]
        calls.refuse(refused, NotFound("the worker has crashed"))

    def abandon(self, call: Call) -> None:
        """The engine reads the call's own flag."""

    def close(self) -> None:
        """End its long polls."""
        with self._lock:
            for call in self._open:
                call.abandoned = True

    def cut(self) -> None:
        self.is_cut = True
        self.close()
