"""A worker's slots for one queue. It polls for as many tasks as it has room for."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from perdure.core.errors import Refusal
from perdure.protocol import messages
from perdure.sdk.worker.attempt import Attempt, needs_thread
from perdure.sdk.worker.catalogue import AnyActivity
from perdure.sdk.worker.executors import Executors
from perdure.sdk.worker.heartbeats import Heartbeats
from perdure.sdk.worker.lease import Lease
from perdure.sdk.worker.polling import Poller
from perdure.sdk.worker.processes import Processes
from perdure.sdk.worker.surroundings import Surroundings
from perdure.sdk.worker.workflows.serving import Server


class Slots:
    def __init__(
        self,
        lease: Lease,
        queue: str,
        activities: dict[str, AnyActivity],
        size: int,
        threads: int,
        processes: int,
        servers: dict[str, Server],
        surroundings: Surroundings,
    ) -> None:
        self.lease = lease
        self._executors = Executors(
            lease,
            activities,
            asyncio.get_running_loop(),
            ThreadPoolExecutor(threads + processes, f"perdure-{queue}"),
            Processes(processes, lease.connection, surroundings),
            Heartbeats(lease),
            servers,
            self._release,
            surroundings,
        )
        self.running: set[asyncio.Task[None]] = set()
        self.poller = Poller(lease, queue, self._room, self.take)
        self._queue = queue
        # Each attempt begins with these, and not with those of the attempt that made room for it.
        self._variables = surroundings.carry.cleared()
        self._free = size
        lease.slots[queue] = lambda: (size - self._free, size)
        self._has_processes = any(a.given.get("executor") for a in activities.values())
        self.free_threads = threads if any(map(needs_thread, activities.values())) else size
        lease.connection.long_turn_listeners.add(self)

    def on_long_turn(self) -> None:
        """A burst of calls keeps the loop from its activities, which is no fault of theirs."""
        if asyncio.get_running_loop() is self._executors.loop:
            for attempt in list(self.lease.held.values()):
                if isinstance(attempt, Attempt) and attempt._executors is self._executors:
                    attempt._repeat_heartbeat()

    def _room(self) -> int:
        # Any task may need a thread or a process, and would use up its timeout waiting for one.
        room = min(self._free, self.free_threads)
        return min(room, self._executors.processes.free) if self._has_processes else room

    def take(self, task: messages.Task) -> None:
        if self.poller.is_stopped:
            work = self._hand_back(task)
        else:
            self._free -= 1
            attempt = self.lease.held[task.token] = Attempt(task, self._executors)
            self.free_threads -= attempt.has_thread
            work = attempt._run()
        self.running.add(
            running := self._executors.loop.create_task(work, context=self._variables.copy())
        )
        running.add_done_callback(self.running.discard)

    async def _hand_back(self, task: messages.Task) -> None:
        connection = self.lease.connection
        with suppress(Refusal):  # ending the lease hands it back too
            await connection.send(messages.HandBack(connection.namespace, task.token))

    def _release(self, has_thread: bool) -> None:
        self._free += 1
        self.free_threads += has_thread
        self.poller.poll_soon()

    def close(self) -> None:
        for task in self.running:
            task.cancel()
        self._executors.processes.close()
        self._executors.threads.shutdown(wait=False)
