"""Lets unary calls gather while the server is short of CPU.

Each arrives alone, so the engine would otherwise commit for every one or two. If pauses leave the
server idle, its callers were only waiting for their replies, and so the pauses stop.
"""

import time
from collections.abc import Callable

from perdure.protocol.calls import Call, Transport
from perdure.protocol.link import Link

_PAUSE_SECONDS = 0.005
_WINDOW_SECONDS = 0.05
_BUSY = 0.7  # of one core
_REST_SECONDS = 2  # after pauses that were in vain from the first


class Pacer:
    def __init__(self) -> None:
        self.is_pausing = False
        self._since = self._cpu_then = self._rest_until = 0.0
        self._busy_windows = 0

    def note(self, now: float, cpu_seconds: float) -> None:
        if (seconds := now - self._since) < _WINDOW_SECONDS:
            return
        is_busy = cpu_seconds - self._cpu_then >= _BUSY * seconds and now >= self._rest_until
        if not is_busy and self._busy_windows == 1:
            self._rest_until = now + _REST_SECONDS
        self._busy_windows = self._busy_windows + 1 if is_busy else 0
        self.is_pausing, self._since, self._cpu_then = is_busy, now, cpu_seconds


class PacedLink(Link):
    def __init__(self, transport: Transport, unclaimed: Callable[[Call], None]) -> None:
        super().__init__(transport, unclaimed)
        self._pacer = Pacer()

    def _flush_soon(self) -> None:
        self._pacer.note(time.monotonic(), time.process_time())
        if self._pacer.is_pausing:
            self._loop.call_later(_PAUSE_SECONDS, self._flush)
        else:
            super()._flush_soon()
