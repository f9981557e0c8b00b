"""A worker's start, and its drain."""

import asyncio
import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from types import TracebackType
from typing import Self

from temporalio.api.workflowservice.v1 import ShutdownWorkerRequest

from perdure.core.errors import InvalidArgument, Refusal
from perdure.core.time import SECOND
from perdure.sdk.client import Client
from perdure.sdk.durations import Duration, to_span
from perdure.sdk.worker import catalogue
from perdure.sdk.worker.lease import Lease
from perdure.sdk.worker.slots import Slots

log = logging.getLogger("perdure.worker")

_STOPPING_SECONDS = 5


class Worker:
    """Runs activities for as long as its `async with` block lasts.

    `functions` holds activities, modules, or objects with activity methods. For each of their
    queues, `concurrency` attempts run at once, at most `processes` of them in processes. At the
    end, running attempts get `grace` to finish, and are then stopped and retried elsewhere.
    """

    def __init__(
        self,
        client: Client,
        functions: Iterable[object],
        *,
        concurrency: int = 100,
        grace: Duration = 30,
        processes: int | None = None,
        identity: str | None = None,
    ) -> None:
        if not isinstance(client, Client):
            raise TypeError("a Worker's first argument is a client from perdure.connect()")
        self._processes = (os.cpu_count() or 1) if processes is None else processes
        for name, count in (("concurrency", concurrency), ("processes", self._processes)):
            if type(count) is not int or count < 1:
                raise InvalidArgument(f"{name} is a whole number from 1 up, not {count!r}")
        self._connection = client._connection
        self._activities = catalogue.by_queue(functions)
        self._concurrency = concurrency
        self._grace = to_span(grace, "grace", zero_ok=True) / SECOND
        self._slots: list[Slots] = []
        self.identity = identity or self._connection.identity
        self.queues = {queue: sorted(names) for queue, names in self._activities.items()}

    async def __aenter__(self) -> Self:
        if self._slots:
            raise RuntimeError("this Worker is already running")
        self._lease = Lease(self._connection, self.identity, self.queues)
        await self._lease.begin()
        for queue, activities in self._activities.items():
            slots = Slots(self._lease, queue, activities, self._concurrency, self._processes)
            slots.poller.poll_soon()
            self._slots.append(slots)
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            await self._stop_polling()
            if not await self._wait_for_attempts(self._grace):
                log.warning("the grace period is over; stopping the attempts that still run")
                for attempt in list(self._lease.held.values()):
                    if attempt.stop_reason is None:
                        attempt._stop("shutdown")
                await self._wait_for_attempts(_STOPPING_SECONDS)
        finally:
            await self._lease.end()
            while self._slots:
                self._slots.pop().close()

    async def _stop_polling(self) -> None:
        for slots in self._slots:
            slots.poller.is_stopped = True
        request = ShutdownWorkerRequest(
            namespace=self._connection.namespace, worker_instance_key=str(self._lease.key)
        )
        with suppress(Refusal, TimeoutError):  # then the polls have failed too
            await asyncio.wait_for(self._connection.send(request), _STOPPING_SECONDS)

    async def _wait_for_attempts(self, seconds: float) -> bool:
        running = {task for slots in self._slots for task in slots.running}
        if running:
            _, running = await asyncio.wait(running, timeout=seconds)
        return not running
