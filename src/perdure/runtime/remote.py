"""A server's engine, behind one batched stream."""

import random
import threading
import time

from temporalio.api.workflowservice.v1 import GetSystemInfoRequest

from perdure.core.errors import Exhausted, Unavailable
from perdure.protocol import frames
from perdure.protocol.calls import Call
from perdure.runtime import forks, threads
from perdure.runtime.credentials import Endpoint
from perdure.runtime.stream import Stream

_OPEN_SECONDS = 10


class Remote:
    """Calls on a broken stream fail as Unavailable, and the next call opens a new one.

    An old stream is replaced too, so that a server that has joined gets its share of clients.
    The old one stays until its calls are answered.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self.url = endpoint.url
        self._endpoint = endpoint
        self.forget_parent()
        forks.watch(self)

    def forget_parent(self) -> None:
        self._streams: list[Stream] = []  # the last one takes new calls
        self._replace_at = 0.0
        self._lock = threading.Lock()

    def open(self) -> None:
        answered = _Answered()
        call = Call(GetSystemInfoRequest(), answered, None, None)
        self.send([call])
        if not answered.wait(_OPEN_SECONDS):
            self.close()
            raise Unavailable(f"{self.url} did not answer in {_OPEN_SECONDS} s")
        # A server that is overloaded, or whose database is away, is still the right address.
        is_there = any(not stream.has_ended for stream in self._streams)
        is_passing = is_there and isinstance(call.reply, Unavailable | Exhausted)
        if isinstance(call.reply, Exception) and not is_passing:
            raise call.reply

    def send(self, batch: list[Call]) -> None:
        with self._lock:
            if time.monotonic() >= self._replace_at or self._streams[-1].has_ended:
                self._replace_stream()
            stream = self._streams[-1]
        stream.send(batch)

    def _replace_stream(self) -> None:
        live = [stream for stream in self._streams if not stream.has_ended]
        for stream in live:
            stream.retire()
        self._streams = [*live, Stream(self._endpoint)]
        # Clients that started together should not all connect again together.
        age = frames.STREAM_SECONDS * random.SystemRandom().uniform(0.7, 1)
        self._replace_at = time.monotonic() + age

    def abandon(self, call: Call) -> None:
        for stream in self._streams:
            stream.abandon(call)

    def close(self) -> None:
        with self._lock:
            streams, self._streams, self._replace_at = self._streams, [], 0
        for stream in streams:
            stream.close()


class _Answered(threads.Latch):
    def deliver(self, answered: list[Call]) -> None:
        self.set()
