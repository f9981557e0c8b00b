"""Replays other builds' resting runs in the background, so that they move here if they can."""

import asyncio
import logging
import time
from contextlib import suppress

from perdure.core.errors import Refusal
from perdure.protocol.builds import FindUntried, ReportTrial, Untried
from perdure.protocol.workflows import WorkflowTask
from perdure.sdk.converter import failures
from perdure.sdk.worker.lease import Lease
from perdure.sdk.worker.workflows.serving import Server

log = logging.getLogger("perdure.worker")

_AT_ONCE = 8
_SHORTEST_REST_SECONDS = 0.5
_LONGEST_REST_SECONDS = 30
_REST_PER_SEARCH = 10  # so that searches which find nothing stay a small share of the time


class Trials:
    def __init__(self, lease: Lease, servers: dict[str, Server]) -> None:
        """`servers` are by queue."""
        self._lease, self._servers = lease, servers
        self._connection = lease.connection
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._has_news = asyncio.Event()
        loop = asyncio.get_running_loop()
        lease.on_rollout = lambda: loop.call_soon_threadsafe(self._has_news.set)

    async def keep_trying(self) -> None:
        rest = _SHORTEST_REST_SECONDS
        while not self._connection.is_closed:
            self._has_news.clear()
            began, has_more = time.monotonic(), True
            with suppress(Refusal):  # the lease reports those
                has_more = await self._try_all()
            least = min((time.monotonic() - began) * _REST_PER_SEARCH, _LONGEST_REST_SECONDS * 10)
            rest = _SHORTEST_REST_SECONDS if has_more else min(rest * 2, _LONGEST_REST_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(rest if has_more else max(rest, least)):
                    await self._has_news.wait()
                rest = _SHORTEST_REST_SECONDS

    async def _try_all(self) -> bool:
        """Gives whether it met any run that should move here."""
        after: tuple[str, int] | None = ("", 0)
        has_met = False
        while after is not None:
            request = FindUntried(self._connection.namespace, self._lease.key, after)
            found: Untried = await self._connection.call(request)
            await asyncio.gather(*(self._try(*run) for run in found.runs))
            after, has_met = found.after, has_met or bool(found.runs or found.busy)
        return has_met

    async def _try(self, queue: str, task: WorkflowTask) -> None:
        try:
            async with self._turns:
                error = await self._servers[queue].try_replay(task)
            about = self._connection.namespace, task.run_id, self._lease.build
            failure = None if error is None else failures.to_failure(error)
            await self._connection.call(ReportTrial(*about, task.previous_started_id, failure))
        except Exception as trouble:  # it has been deleted, say, which tells nothing of the code
            log.debug("cannot try %s (id %s): %s", task.type, task.id, trouble)
