"""Keeps one poll for workflow tasks open on a queue."""

import asyncio
from typing import Any

from perdure.core.errors import NotFound, Unavailable
from perdure.protocol.workflows import PollWorkflows
from perdure.sdk.client.connection import Connection
from perdure.sdk.worker.workflows.serving import Server

_MOST_TASKS = 100
_MOST_RUNS_AT_ONCE = 1000
_PAUSE_SECONDS = 0.25
_WHEN_FULL = 5  # tasks after each pause, so that runs which never rest do not shut new ones out


class Poller:
    """The shared queue brings runs that the worker does not hold, so it waits for room for them."""

    def __init__(
        self, connection: Connection, server: Server, queue: str, identity: str, lease: int
    ) -> None:
        self._connection = connection
        self._server = server
        self._about = connection.namespace, queue, identity, str(lease)
        self._lease = lease
        self._is_shared = queue != server.sticky_queue
        self._loop = asyncio.get_running_loop()
        self._open_poll: asyncio.Future[Any] | None = None
        self._pause: asyncio.TimerHandle | None = None
        self._is_stopped = False

    def stop(self) -> "asyncio.Future[Any] | None":
        """Gives the open poll, which ShutdownWorker ends."""
        self._is_stopped = True
        return self._open_poll

    def poll(self, fewest: int = 0) -> None:
        if self._pause is not None:
            self._pause.cancel()
            self._pause = self._server.on_room = None
        if self._is_stopped or self._connection.is_closed:
            return
        if len(self._server.running) >= _MOST_RUNS_AT_ONCE:
            self._loop.call_later(_PAUSE_SECONDS / 10, self.poll)
        elif (
            most := max(self._server.room(_MOST_TASKS), fewest) if self._is_shared else _MOST_TASKS
        ):
            self._open_poll = self._connection.send(PollWorkflows(*self._about, most, self._lease))
            self._open_poll.add_done_callback(self._on_reply)
        else:
            self._pause = self._loop.call_later(_PAUSE_SECONDS, self.poll, _WHEN_FULL)
            self._server.on_room = self.poll

    def _on_reply(self, reply: "asyncio.Future[Any]") -> None:
        self._open_poll = None
        if reply.cancelled():
            return
        if (error := reply.exception()) is None:
            for task in reply.result().tasks:
                self._server.take(task)
            self.poll()
            return
        if not isinstance(error, NotFound | Unavailable):  # the lease reports those
            self._connection.warn(Poller, "cannot poll queue %r: %s", self._about[1], error)
        self._loop.call_later(_PAUSE_SECONDS, self.poll)
