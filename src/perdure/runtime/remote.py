"""A server's engine, behind one batched stream."""

import os
import queue
import re
import threading
import weakref
from collections.abc import Iterator

import grpc
from temporalio.api.workflowservice.v1 import GetSystemInfoRequest

from perdure.core.errors import (
    Exhausted,
    InvalidArgument,
    Refusal,
    Unauthenticated,
    Unavailable,
    Unimplemented,
)
from perdure.protocol import calls, frames
from perdure.protocol.calls import Call
from perdure.runtime import forks
from perdure.runtime.credentials import Endpoint

_OPEN_SECONDS = 10
_SIGNS_OF_TLS = re.compile(r"ssl|tls|handshake|certificate|socket closed", re.IGNORECASE)
_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.use_local_subchannel_pool", 1),  # or a new channel would inherit an old one's backoff
    # Notices a server that has vanished, in less than a lease's period.
    ("grpc.keepalive_time_ms", 3000),
    ("grpc.keepalive_timeout_ms", 4000),
    ("grpc.http2.ping_timeout_ms", 4000),
    ("grpc.http2.max_pings_without_data", 0),
)


class Remote:
    """Calls on a broken stream fail as Unavailable, and the next call opens a new one."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.url = endpoint.url
        self._endpoint = endpoint
        self.forget_parent()
        forks.watch(self)
        _remotes.add(self)

    def forget_parent(self) -> None:
        self._stream: _Stream | None = None
        self._lock = threading.Lock()

    def open(self) -> None:
        answered = _Answered()
        call = Call(GetSystemInfoRequest(), answered, None, None)
        self.send([call])
        if not answered.wait(_OPEN_SECONDS):
            self.close()
            raise Unavailable(f"{self.url} did not answer in {_OPEN_SECONDS} s")
        # A server that is overloaded, or whose database is away, is still the right address.
        is_there = self._stream is not None and not self._stream.has_ended
        is_passing = is_there and isinstance(call.reply, Unavailable | Exhausted)
        if isinstance(call.reply, Exception) and not is_passing:
            raise call.reply

    def send(self, batch: list[Call]) -> None:
        with self._lock:
            if self._stream is None or self._stream.has_ended:
                self._stream = _Stream(self._endpoint)
            stream = self._stream
        stream.send(batch)

    def abandon(self, call: Call) -> None:
        if (stream := self._stream) is not None:
            stream.abandon(call)

    def close(self) -> None:
        with self._lock:
            stream, self._stream = self._stream, None
        if stream is not None:
            stream.close()


class _Answered(threading.Event):
    def deliver(self, answered: list[Call]) -> None:
        self.set()


class _Stream:
    def __init__(self, endpoint: Endpoint) -> None:
        self.has_ended = False
        self._endpoint = endpoint
        self._why_ended: Refusal = Unavailable(f"the connection to {endpoint.url} broke")
        self._pending: dict[int, Call] = {}
        self._outgoing: queue.SimpleQueue[list[frames.Entry] | None] = queue.SimpleQueue()
        self._channel = endpoint.channel(_CHANNEL_OPTIONS)
        self._reader = threading.Thread(target=self._read, name="perdure-stream", daemon=True)
        self._reader.start()

    def send(self, batch: list[Call]) -> None:
        entries = []
        for call in batch:
            entry = frames.entry(id(call), call.request, call.patience)
            if len(entry[2]) > frames.MESSAGE_BYTES * 3 // 4:
                size = f"{len(entry[2]):,} bytes"
                calls.refuse([call], InvalidArgument(f"the request exceeds size limit: {size}"))
            else:
                self._pending[id(call)] = call
                entries.append(entry)
        self._outgoing.put(entries)
        if self.has_ended:
            self._fail_pending(self._why_ended)

    def abandon(self, call: Call) -> None:
        if id(call) in self._pending:
            self._outgoing.put([(id(call), frames.ABANDON, b"", None)])

    def close(self) -> None:
        self._channel.close()
        if self._reader is not threading.current_thread():  # a finalizer runs on any thread
            self._reader.join()

    def _frames(self) -> Iterator[bytes]:
        while (entries := self._outgoing.get()) is not None:
            while not self._outgoing.empty():
                if (more := self._outgoing.get()) is None:
                    return
                entries += more
            yield from frames.frames(entries)

    def _read(self) -> None:
        where = self._endpoint.url
        error: Refusal = Unavailable(f"the server at {where} closed the connection")
        try:
            stream: grpc.StreamStreamMultiCallable[bytes, bytes] = self._channel.stream_stream(
                f"/{frames.STREAM_SERVICE}/{frames.STREAM_METHOD}"
            )
            for frame in stream(self._frames(), metadata=self._endpoint.headers):
                self._take(frame)
        except grpc.RpcError as failure:
            if failure.code() is grpc.StatusCode.UNIMPLEMENTED:
                error = Unimplemented(f"{where} is not a Perdure server")
            elif failure.code() is grpc.StatusCode.UNAUTHENTICATED:
                error = Unauthenticated(f"{where}: {failure.details()}")
            else:
                cause = (failure.details() or "").rpartition("last error: ")[2]
                hint = "is `perdure serve` running?"
                if _SIGNS_OF_TLS.search(cause):
                    hint = "with TLS, it needs a grpcs:// URL and the right certificates."
                elif "Failed parsing HTTP/2" in cause:
                    hint = "that is not a gRPC port; use the server's --port, 7233 by default."
                error = Unavailable(f"cannot reach {where}; {hint} {cause}")
        except ValueError as failure:  # the channel was closed first, or a frame is malformed
            error = Unavailable(f"the connection to {where} ended: {failure}")
        finally:
            self._why_ended = error
            self.has_ended = True
            self._outgoing.put(None)
            self._channel.close()
            self._fail_pending(error)

    def _take(self, frame: bytes) -> None:
        answered = []
        for number, name, body, _ in frames.read_frame(frame):
            reply = frames.read_reply(name, body)
            if (call := self._pending.pop(number, None)) is not None:
                call.reply = reply
                answered.append(call)
        calls.deliver(answered)

    def _fail_pending(self, error: Refusal) -> None:
        taken = (self._pending.pop(number, None) for number in list(self._pending))
        calls.refuse([call for call in taken if call is not None], error)


# gRPC can be used in a child only if none of its calls was active during the fork. The parent's
# calls fail as Unavailable, and so are sent again on a new stream.
_remotes: "weakref.WeakSet[Remote]" = weakref.WeakSet()
_held_for_fork: list[threading.Lock] = []


def _close_for_fork() -> None:
    for remote in list(_remotes):
        remote._lock.acquire()
        _held_for_fork.append(remote._lock)
        if remote._stream is not None:
            remote._stream.close()


def _resume_after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop().release()


os.register_at_fork(
    before=_close_for_fork, after_in_parent=_resume_after_fork, after_in_child=_resume_after_fork
)
