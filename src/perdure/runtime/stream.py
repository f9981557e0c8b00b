"""One connection to a server: a gRPC stream of frames, on a thread of its own.

It uses grpclib, which is plain Python over a socket. gRPC's C library installs fork handlers and
threads for the whole process, and those break an application's subprocesses and forks.
"""

import asyncio
import ssl
from collections import deque
from contextlib import suppress
from typing import Any

from grpclib.client import Channel, Handler
from grpclib.config import Configuration
from grpclib.const import Cardinality, Status
from grpclib.encoding.base import CodecBase
from grpclib.exceptions import GRPCError, StreamTerminatedError
from grpclib.protocol import H2Protocol

from perdure.core.errors import (
    InvalidArgument,
    Refusal,
    Unauthenticated,
    Unavailable,
    Unimplemented,
)
from perdure.protocol import calls, frames
from perdure.protocol.calls import Call
from perdure.runtime import proxies, threads
from perdure.runtime.credentials import Endpoint

_METHOD = f"/{frames.STREAM_SERVICE}/{frames.STREAM_METHOD}"
_CONNECT_SECONDS = 8
# Together they notice a server that has vanished, in less than a lease's period.
_PING_SECONDS = 3
_PING_TIMEOUT_SECONDS = 4


class Stream:
    """Its public methods are safe on any thread."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.has_ended = False
        self._endpoint = endpoint
        self._why_ended: Refusal = Unavailable(f"the connection to {endpoint.url} was closed")
        self._is_retired = self._is_accepted = False
        self._pending: dict[int, Call] = {}
        self._outgoing: deque[frames.Entry] = deque()
        self._has_outgoing = asyncio.Event()
        self._thread = threads.LoopThread("perdure-stream", self._run)
        self._loop = self._thread.loop
        self._task = self._loop.create_task(self._exchange())
        self._thread.start()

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
        self._put(entries)
        if self.has_ended:
            self._fail_pending()

    def abandon(self, call: Call) -> None:
        if id(call) in self._pending:
            self._put([(id(call), frames.ABANDON, b"", None)])

    def retire(self) -> None:
        """End once every call has its reply."""
        self._is_retired = True
        self._soon(self._end_if_done)

    def close(self) -> None:
        self._soon(self._task.cancel)
        self._thread.join()

    def _put(self, entries: list[frames.Entry]) -> None:
        self._outgoing.extend(entries)
        self._soon(self._has_outgoing.set)

    def _soon(self, callback: Any) -> None:
        with suppress(RuntimeError):  # the stream has ended
            self._loop.call_soon_threadsafe(callback)

    def _end_if_done(self) -> None:
        if self._is_retired and not self._pending:
            self._task.cancel()

    def _run(self) -> None:
        try:
            self._loop.run_until_complete(self._task)
        except asyncio.CancelledError:
            pass
        except Exception as error:
            self._why_ended = self._explain(error)
        finally:
            self.has_ended = True
            self._fail_pending()
            self._loop.run_until_complete(asyncio.sleep(0))  # so that the socket closes
            self._loop.close()

    async def _exchange(self) -> None:
        headers, both_ways = self._endpoint.headers, Cardinality.STREAM_STREAM
        async with (
            _Channel(self._endpoint) as channel,
            channel.request(_METHOD, both_ways, bytes, bytes, metadata=headers) as stream,
        ):
            await stream.send_request()
            writing = asyncio.create_task(self._write(stream))
            try:
                await stream.recv_initial_metadata()
                self._is_accepted = True
                async for frame in stream:
                    self._take(frame)
            finally:
                writing.cancel()
                await asyncio.gather(writing, return_exceptions=True)
            stream._end_done = True  # only so does it read why the server has ended the stream

    async def _write(self, stream: Any) -> None:
        outgoing = self._outgoing
        while await self._has_outgoing.wait():
            self._has_outgoing.clear()
            for frame in frames.frames([outgoing.popleft() for _ in range(len(outgoing))]):
                await stream.send_message(frame)

    def _take(self, frame: bytes) -> None:
        answered = []
        for number, name, body, _ in frames.read_frame(frame):
            reply = frames.read_reply(name, body)
            if (call := self._pending.pop(number, None)) is not None:
                call.reply = reply
                answered.append(call)
        calls.deliver(answered)
        self._end_if_done()

    def _fail_pending(self) -> None:
        taken = (self._pending.pop(number, None) for number in list(self._pending))
        calls.refuse([call for call in taken if call is not None], self._why_ended)

    def _explain(self, error: Exception) -> Refusal:
        where, cause = self._endpoint.url, str(error) or type(error).__name__
        if isinstance(error, GRPCError):
            if error.status is Status.UNIMPLEMENTED:
                return Unimplemented(f"{where} is not a Perdure server")
            if error.status is Status.UNAUTHENTICATED:
                return Unauthenticated(f"{where}: {error.message}")
            cause = error.message or error.status.name
        if self._is_accepted:
            return Unavailable(f"the connection to {where} ended: {cause}")
        hint = "is `perdure serve` running?"
        if isinstance(error, ssl.SSLError | StreamTerminatedError | ConnectionResetError):
            hint = (
                "use the server's gRPC port, 7233 by default. With TLS, it needs a grpcs:// URL "
                "and the right certificates."
            )
        return Unavailable(f"cannot reach {where}; {hint} {cause}")


class _Frames(CodecBase):
    __content_subtype__ = "proto"

    def encode(self, message: bytes, message_type: Any) -> bytes:
        return message

    def decode(self, data: bytes, message_type: Any) -> bytes:
        return data


class _Protocol(H2Protocol):
    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        close = self.connection.close

        def abort() -> None:
            transport.abort()  # closing would wait for a silent server to take what is unsent
            close()

        self.connection.close = abort  # type: ignore[method-assign]


class _Channel(Channel):
    def __init__(self, endpoint: Endpoint) -> None:
        config = Configuration(
            _keepalive_time=_PING_SECONDS,
            _keepalive_timeout=_PING_TIMEOUT_SECONDS,
            _http2_max_pings_without_data=0,
            _http2_min_sent_ping_interval_without_data=1,
            ssl_target_name_override=endpoint.server_name,
        )
        super().__init__(
            endpoint.host, endpoint.port, codec=_Frames(), ssl=endpoint.context, config=config
        )
        self._endpoint = endpoint

    def _protocol_factory(self) -> H2Protocol:
        return _Protocol(Handler(), self._config, self._h2_config)

    async def _create_connection(self) -> H2Protocol:
        """grpclib's own has no time limit, and knows no proxies."""
        endpoint = self._endpoint
        tunnel = proxies.tunnel(endpoint.host, endpoint.port, _CONNECT_SECONDS)
        async with asyncio.timeout(_CONNECT_SECONDS):
            if tunnel is None:
                return await super()._create_connection()
            name = endpoint.server_name if endpoint.context else None
            _, protocol = await self._loop.create_connection(
                self._protocol_factory, sock=tunnel, ssl=endpoint.context, server_hostname=name
            )
            return protocol
