"""One engine for one test."""

import asyncio
import time
from collections.abc import Iterable
from concurrent.futures import Future
from contextvars import ContextVar
from datetime import datetime
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

import temporalio.activity

from perdure.core.errors import InvalidArgument, WrongState
from perdure.core.time import SECOND
from perdure.sdk import Client, SyncClient, activity_context
from perdure.sdk.client import background
from perdure.sdk.definitions.carrying import Carry
from perdure.sdk.durations import Duration, to_datetime, to_span
from perdure.testing.bugs import Bugs, RaisingConnection
from perdure.testing.lines import Callers, Line
from perdure.testing.skipping import Skipping
from perdure.testing.worker import Replacements, Worker

if TYPE_CHECKING:
    from perdure.server import Server

_SECONDS_TO_START_A_WORKER = 5


class Environment:
    """The real engine in memory, to use with `with` or `async with`.

    Its clock begins at `start`, by default now, and stands still. While the test waits for a
    result and nothing can run, it jumps to the next timer, unless `skip_time` is false. With
    `raise_bugs=False`, a workflow's bug blocks its run as it would in production. `carry` is as
    for `connect`.
    """

    def __init__(
        self,
        *,
        start: datetime | None = None,
        skip_time: bool = True,
        raise_bugs: bool = True,
        carry: Iterable[ContextVar[Any]] = (),
    ) -> None:
        if start is not None and (start.utcoffset() is None or start.timestamp() <= 0):
            raise InvalidArgument(f"start needs a time zone and must be after 1970, not {start}")
        seconds = int(time.time()) if start is None else start.timestamp()
        self._callers = Callers()
        self._skipping = Skipping(round(seconds * SECOND), self._callers.are_idle)
        self._engine = self._skipping.engine
        self._engine.skips_for_waiters = skip_time
        self._bugs = Bugs(self._skipping, raise_bugs)
        self._server: Server | None = None
        self.client = Client(line := Line(self._skipping, self._callers))
        self.client._connection = connection = RaisingConnection(line, self.client.namespace, 0)
        connection.bugs, connection.carry = self._bugs, Carry(carry)
        self.sync_client = SyncClient(self.client)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.client._connection.close()
        if self._server is not None:
            background.wait_for(self._server.__aexit__(None, None, None))
        self._skipping.close()
        if error is None:
            self._bugs.raise_unseen()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        await asyncio.to_thread(self.__exit__, kind, error, None)

    def now(self) -> datetime:
        return to_datetime(self._engine.now)

    def worker(
        self,
        functions: Iterable[object] = (),
        *,
        replace: Replacements | None = None,
        **options: Any,
    ) -> Worker:
        """Like `perdure.Worker`. `replace` maps activities to the functions that run instead."""
        about = self._skipping, self._callers, self._bugs, self.client._connection.carry
        return Worker(*about, functions, replace or {}, options)

    async def advance(self, duration: Duration = 0, *, force: bool = False) -> None:
        """Let that much time pass, and return once all that it brought about has run.

        The clock waits for running activities. With `force` it does not, so they can time out.
        """
        if _attempt_token():
            raise RuntimeError("advance() would wait for this very activity; use env.sleep()")
        self._callers.note()
        rung = self._engine.advance(to_span(duration, "the duration", zero_ok=True), force)
        try:
            return await asyncio.wrap_future(rung)
        except WrongState as error:
            refusal = error
        raise self._bugs.behind(refusal)

    def advance_sync(self, duration: Duration = 0, *, force: bool = False) -> None:
        background.wait_for(self.advance(duration, force=force))

    async def sleep(self, duration: Duration) -> None:
        """In an async activity: take that long on the test's clock, and perhaps time out."""
        if not (token := _attempt_token()) or token in (b"local", b"direct"):
            raise RuntimeError(
                "env.sleep() is for activities that a worker polled for; a test calls env.advance()"
            )
        rung: Future[None] = self._engine.sleep(to_span(duration, "the sleep", zero_ok=True), token)
        await asyncio.wrap_future(rung)

    def listen(self, port: int = 0) -> str:
        """Serve Temporal's API and Perdure's on loopback. Gives `127.0.0.1:port`."""
        if self._server is None:
            from perdure.server import Server

            line = Line(self._skipping, self._callers, self._bugs.on_served_request)
            server = Server(line, port=port, ignore_keys=True)
            self._server = background.wait_for(server.__aenter__())
            # Those workers hold no lease, so nothing shows that they exist before they poll.
            self._engine.seconds_for_unknown_workers = _SECONDS_TO_START_A_WORKER
        return self._server.address


def _attempt_token() -> bytes:
    if (context := activity_context.current.get()) is not None:
        return context.task_token
    return temporalio.activity.info().task_token if temporalio.activity.in_activity() else b""
