"""A transport that sends calls again while the server or database is away."""

import asyncio
import copy
import logging
import os
import random
import socket
import time
from typing import Any, TypeAlias
from weakref import WeakSet

from google.protobuf.message import Message as Proto
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import OUT_OF_SPACE, EngineStopped, Exhausted, Unavailable
from perdure.protocol import messages
from perdure.protocol.calls import Transport
from perdure.protocol.inbox import InboxAddress
from perdure.protocol.link import Link
from perdure.sdk.client.window import Window
from perdure.sdk.definitions import carrying

log = logging.getLogger("perdure")

Loop: TypeAlias = asyncio.AbstractEventLoop

# How long a wait lasts before it first says why, and then between reminders.
FIRST_WAIT_SECONDS = 3
LATER_WAIT_SECONDS = 30
# A server that has never answered is more likely a wrong address than a restart.
_FIRST_CONTACT_SECONDS = 1
_LONGEST_TRY_SECONDS = 1.5
_REPEAT_WARNING_SECONDS = 30
# The calls that come in bursts. Each kind has a window of its own, so that it holds up no other.
_PACED = {
    *(messages.RunActivity, messages.RunWorkflow, messages.AwaitActivity, messages.AwaitWorkflow),
    *(api.StartActivityExecutionRequest, api.StartWorkflowExecutionRequest),
    *(api.SignalWorkflowExecutionRequest, api.SignalWithStartWorkflowExecutionRequest),
}
_chance = random.Random()  # our own, since applications seed the global one
os.register_at_fork(after_in_child=_chance.seed)


def unique_id() -> str:
    """Ordered by time, which keeps the database's index of ids compact."""
    return f"{time.time_ns() // 1000:013x}{_chance.getrandbits(76):019x}"


class Connection:
    """Usable from any number of event loops."""

    has_codec = False
    carry = carrying.NOTHING

    def __init__(self, transport: Transport, namespace: str, retry_for: float) -> None:
        self.transport = transport
        self.namespace = namespace
        self.is_closed = False
        self.inbox: InboxAddress | None = None
        self._retry_for = retry_for
        self._has_answered = False
        self._links: dict[Loop, Link] = {}
        self._windows: dict[tuple[Loop, type], Window] = {}
        self.long_turn_listeners: WeakSet[Any] = WeakSet()
        self._warned_at: dict[object, float] = {}
        self._host = socket.gethostname()

    @property
    def identity(self) -> str:
        return f"{os.getpid()}@{self._host}"

    async def open(self) -> None:
        self.is_closed = False
        await asyncio.to_thread(self.transport.open)
        self._has_answered = True

    def close(self) -> None:
        self.is_closed = True
        self.transport.close()

    async def encoded(self, request: Any) -> Any:
        """The request as it is stored."""
        return request

    def send(
        self, request: Any, patience: float | None = None, loop: Loop | None = None
    ) -> "asyncio.Future[Any]":
        """One try. Finding the running `loop` takes a system call, so a caller may pass it."""
        if self.is_closed:
            raise Unavailable("this client is closed; use it inside its `async with` block")
        loop = loop or asyncio.get_running_loop()
        link = self._links.get(loop)
        if link is None:
            link = Link(self.transport)
            link.is_native = True
            live = {other: old for other, old in self._links.items() if not other.is_closed()}
            self._links = {**live, loop: link}
        return link.call(request, patience)

    async def call(self, request: Any, patience: float | None = None, persist: bool = False) -> Any:
        """With `persist`, never give up. Request ids and tokens make sending again safe."""
        give_up_at, pause = None, 0.02
        loop = asyncio.get_running_loop()
        window = self._window(request, loop) if type(request) in _PACED else None
        while True:
            sent_at = time.monotonic()
            try:
                if window is None:
                    reply = await self.send(request, patience, loop)
                else:
                    if window.is_full and (trouble := await window.wait()):
                        raise copy.copy(trouble)
                    sent_at, place = time.monotonic(), window.enter()
                    try:
                        reply = await self.send(request, patience, loop)
                    finally:
                        window.leave(*place)
            except EngineStopped:
                raise
            except (Unavailable, Exhausted) as error:
                # A try that was shut out of the database has used up time, and so would the next.
                took = min(time.monotonic() - sent_at, _LONGEST_TRY_SECONDS)
                if give_up_at is None:
                    patient_for = self._retry_for
                    if not self._has_answered:
                        patient_for = min(patient_for, _FIRST_CONTACT_SECONDS)
                    give_up_at = time.monotonic() - took + patient_for
                is_lasting = getattr(error.detail, "cause", None) == OUT_OF_SPACE
                has_run_out = is_lasting or time.monotonic() + pause + took >= give_up_at
                if self.is_closed or (has_run_out and not (persist and self._has_answered)):
                    raise
                if pause > 0.1:
                    self.warn(type(error), "%s; trying again", error)
                await asyncio.sleep(pause * _chance.uniform(0.5, 1))
                pause = min(pause * 2, 1)
            else:
                self._has_answered = True
                return reply

    def _window(self, request: Any, loop: Loop) -> Window:
        key = loop, type(request)
        if (window := self._windows.get(key)) is None:
            window = Window(lambda: self.send(api.GetClusterInfoRequest()), self._note_long_turn)
            live = {other: old for other, old in self._windows.items() if not other[0].is_closed()}
            self._windows = {**live, key: window}
        if window.is_in_use:
            inner = getattr(request, "start", request)
            window.note_size(inner.ByteSize() if isinstance(inner, Proto) else 0)
        return window

    def _note_long_turn(self) -> None:
        for listener in list(self.long_turn_listeners):
            listener.on_long_turn()

    def warn(self, topic: object, message: str, *args: object) -> None:
        """Once in a while for each topic, since thousands of calls can share one trouble."""
        now = time.monotonic()
        if now - self._warned_at.get(topic, -_REPEAT_WARNING_SECONDS) >= _REPEAT_WARNING_SECONDS:
            self._warned_at[topic] = now
            log.warning(message, *args)
