"""Takes tasks from one queue, as many as there are free slots."""

import asyncio
import functools
from collections.abc import Callable
from typing import Any

from perdure.core.errors import NotFound, Unavailable
from perdure.protocol import messages
from perdure.sdk.worker.lease import Lease

_PAUSE_AFTER_ERROR_SECONDS = 0.25


class Poller:
    def __init__(
        self, lease: Lease, queue: str, room: Callable[[], int], take: Callable[[Any], None]
    ) -> None:
        self._lease = lease
        self._queue = queue
        self._room = room
        self._take = take
        self._loop = asyncio.get_running_loop()
        self.asked = 0  # slots that open polls may fill
        self._is_due = False
        self.is_stopped = False

    def poll_soon(self, delay: float = 0) -> None:
        """Deferred, so that slots freed in one pass of the loop share one poll."""
        if not self._is_due:
            self._is_due = True
            if delay:
                self._loop.call_later(delay, self._poll)
            else:
                self._loop.call_soon(self._poll)

    def _poll(self) -> None:
        self._is_due = False
        lease, connection = self._lease, self._lease.connection
        most = self._room() - self.asked
        # Open polls already cover half of the free slots, so another would add only traffic.
        if most < max(self.asked, 1) or self.is_stopped or connection.is_closed:
            return
        number = lease.open_poll()
        self.asked += most
        request = messages.PollTasks(
            connection.namespace, self._queue, lease.identity, lease.key, number, most
        )
        connection.send(request).add_done_callback(functools.partial(self._on_reply, request))

    def _on_reply(self, request: messages.PollTasks, reply: "asyncio.Future[Any]") -> None:
        self.asked -= request.most
        error = reply.exception()
        if error is None:
            for task in reply.result().tasks:
                self._take(task)
        elif not isinstance(error, NotFound | Unavailable):  # the lease reports those
            self._lease.connection.warn(Poller, "cannot poll queue %r: %s", self._queue, error)
        self._lease.open_polls.discard(request.poll)
        self.poll_soon(0 if error is None else _PAUSE_AFTER_ERROR_SECONDS)
