"""Keeps one poll for workflow tasks open on a queue."""

import asyncio
from typing import Any

from perdure.core.errors import NotFound, Unavailable
from perdure.protocol import messages
from perdure.sdk.connection import Connection
from perdure.sdk.workflow.serving import Server

_MOST_TASKS = 100
_MOST_RUNS_AT_ONCE = 1000
_PAUSE_SECONDS = 0.25


class Poller:
    def __init__(
        self, connection: Connection, server: Server, queue: str, identity: str, lease: int
    ) -> None:
        self._connection = connection
        self._server = server
        self._request = messages.PollWorkflowTasks(
            connection.namespace, queue, identity, str(lease), _MOST_TASKS, lease
        )
        self._loop = asyncio.get_running_loop()
        self._open_poll: asyncio.Future[Any] | None = None
        self._is_stopped = False

    def stop(self) -> "asyncio.Future[Any] | None":
        """Gives the open poll, which ShutdownWorker ends."""
        self._is_stopped = True
        return self._open_poll

    def poll(self) -> None:
        if self._is_stopped or self._connection.is_closed:
            return
        if len(self._server.running) >= _MOST_RUNS_AT_ONCE:
            self._loop.call_later(_PAUSE_SECONDS / 10, self.poll)
            return
        self._open_poll = self._connection.send(self._request)
        self._open_poll.add_done_callback(self._on_reply)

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
            self._connection.warn(Poller, "cannot poll queue %r: %s", self._request.queue, error)
        self._loop.call_later(_PAUSE_SECONDS, self.poll)
