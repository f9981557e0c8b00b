"""Sends attempts' heartbeats, off the application's event loop."""

import asyncio
import threading
from contextlib import suppress

from temporalio.api.common.v1 import Payloads
from temporalio.api.workflowservice.v1 import RecordActivityTaskHeartbeatRequest

from perdure.core.errors import NotFound, Refusal
from perdure.core.time import SECOND, Span
from perdure.sdk.client.completion import stop_reason
from perdure.sdk.errors import StopReason
from perdure.sdk.worker.lease import Lease

_LONGEST_PAUSE_SECONDS = 0.75
_FIRST_DELAY_SECONDS = 0.05


class Heartbeats:
    """An attempt's latest heartbeat is sent every so often. The first waits a moment, since an
    attempt that completes meanwhile has no use for it."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._unsent: dict[bytes, Payloads | None] = {}  # has an entry while a sender runs
        self._first: dict[bytes, float] = {}  # whose sender has yet to begin, with its pause
        self._is_due = False
        self._lock = threading.Lock()

    def note(self, token: bytes, details: Payloads, timeout: Span) -> None:
        """Safe on any thread."""
        pause = min(_LONGEST_PAUSE_SECONDS, timeout / SECOND / 4 or _LONGEST_PAUSE_SECONDS)
        with self._lock:
            has_sender = token in self._unsent
            self._unsent[token] = details
            if has_sender:
                return
            self._first[token] = pause
            delay = _FIRST_DELAY_SECONDS if pause == _LONGEST_PAUSE_SECONDS else 0
            if self._is_due and delay:
                return
            self._is_due = True
        loop = self._lease.loop
        with suppress(RuntimeError):  # the worker has closed, and a thread goes on
            loop.call_soon_threadsafe(loop.call_later, delay, self._begin_senders)

    def forget(self, token: bytes) -> None:
        """The attempt has its result."""
        if token in self._first:
            with self._lock:
                if self._first.pop(token, None) is not None:
                    del self._unsent[token]

    def _begin_senders(self) -> None:
        with self._lock:
            first, self._first, self._is_due = self._first, {}, False
        for token, pause in first.items():
            self._lease.spawn(self._send(token, pause))

    async def _send(self, token: bytes, pause: float) -> None:
        connection = self._lease.connection
        while (details := self._take(token)) is not None:
            request = RecordActivityTaskHeartbeatRequest(
                namespace=connection.namespace, task_token=token, details=details
            )
            reason: StopReason | None = None
            try:
                reason = stop_reason(await connection.send(request))
            except NotFound:
                reason = "ended"
            except Refusal:
                with self._lock:
                    if self._unsent[token] is None and not connection.is_closed:
                        self._unsent[token] = details
            if reason and (attempt := self._lease.held.get(token)):
                attempt._stop(reason)
            await asyncio.sleep(pause)

    def _take(self, token: bytes) -> Payloads | None:
        with self._lock:
            details = self._unsent.pop(token)
            if details is not None:
                self._unsent[token] = None
            return details
