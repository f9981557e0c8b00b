"""Keeps the worker's lease, off the application's event loop."""

import asyncio
import secrets
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Protocol

from perdure.core.errors import Refusal
from perdure.protocol import messages
from perdure.sdk.client.background import Background
from perdure.sdk.client.connection import Connection
from perdure.sdk.errors import StopReason
from perdure.sdk.worker.declarations import Declarations
from perdure.sdk.worker.namesakes import Namesakes

_FAREWELL_SECONDS = 3
# A renewal costs the engine time for each held attempt, and each notice causes a renewal. So a
# worker that holds many rests after a notice, and hears of the next ones together.
_REST_SECONDS_PER_ATTEMPT = 0.0001
_LONGEST_REST_SECONDS = 1


class Held(Protocol):
    stop_reason: StopReason | None

    def _stop(self, reason: StopReason) -> None: ...


class Lease:
    """The application's loop changes `held` and the polls; the background loop only reads them."""

    def __init__(
        self,
        connection: Connection,
        identity: str,
        serves: dict[str, list[str]],
        workflows: dict[str, list[str]],
        namesakes: Namesakes,
        flow_queue: str,
        build: str,
        declarations: Declarations,
    ) -> None:
        self.build = build
        self.slots: dict[str, Callable[[], tuple[int, int]]] = {}  # by queue: in use, and all
        self.on_rollout: Callable[[], object] | None = None
        self._rollouts = 0
        self._namesakes = namesakes
        self._declarations = declarations
        self._flow_queue = flow_queue
        self.connection = connection
        self.identity = identity
        self.key = -1 - secrets.randbits(62)
        self.held: dict[bytes, Held] = {}
        self.open_polls: set[int] = set()
        self._serves = serves
        self._workflows = workflows
        self._next_poll = 0
        self._notices = -1
        self._tasks: set[asyncio.Task[None]] = set()

    def open_poll(self) -> int:
        self.open_polls.add(number := self._next_poll)
        self._next_poll += 1
        return number

    async def begin(self) -> None:
        self._background = Background("perdure-lease")
        self.loop = self._background.loop
        try:
            await self._background.run(self._begin())
        except BaseException:
            self._background.close()
            raise

    async def end(self) -> None:
        try:
            await self._background.run(self._end())
        finally:
            self._background.close()

    async def _begin(self) -> None:
        await self._renew(persist=False)
        self.spawn(self._keep())

    async def _end(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        request = messages.EndLease(self.connection.namespace, self.key, list(self.held))
        with suppress(Refusal, TimeoutError):  # it lapses by itself
            await asyncio.wait_for(self.connection.call(request), _FAREWELL_SECONDS)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := self.loop.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _keep(self) -> None:
        while not self.connection.is_closed:
            notices = self._notices
            try:
                await self._renew(persist=True)
                if self._notices != notices:
                    rest = len(self.held) * _REST_SECONDS_PER_ATTEMPT
                    await asyncio.sleep(min(rest, _LONGEST_REST_SECONDS))
            except Refusal as refusal:
                self.connection.warn(Lease, "cannot renew the worker's lease: %s", refusal)
                await asyncio.sleep(1)

    async def _renew(self, persist: bool) -> None:
        # Read in this order: a poll's tasks are held before the poll is closed.
        next_poll, open_polls, held = self._next_poll, list(self.open_polls), self.held.copy()
        request = messages.RenewLease(
            self.connection.namespace,
            self.key,
            self.identity,
            self._serves,
            held=list(held),
            told={token: told for token in held if (told := held[token].stop_reason)},
            open_polls=open_polls,
            next_poll=next_poll,
            notices=self._notices,
            workflows=self._workflows,
            accepted=self._namesakes.accepted,
            flow_queue=self._flow_queue,
            build=self.build,
            slots={queue: count() for queue, count in self.slots.items()},
            handlers=self._declarations.handlers,
            schedules=self._declarations.schedules,
        )
        reply = await self.connection.call(request, persist=persist)
        self._notices = reply.notices
        before, self._rollouts = self._rollouts, reply.rollouts
        if before != reply.rollouts and self.on_rollout is not None:
            with suppress(RuntimeError):  # the application's loop has closed
                self.on_rollout()
        for token, reason in reply.stop:
            held[token]._stop(reason)
        if reply.namesakes:
            self._namesakes.judge(reply.namesakes)
