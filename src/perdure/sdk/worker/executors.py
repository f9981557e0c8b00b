"""What the attempts of one queue run on, and report through."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from perdure.sdk.worker.catalogue import AnyActivity
from perdure.sdk.worker.heartbeats import Heartbeats
from perdure.sdk.worker.lease import Lease
from perdure.sdk.worker.processes import Processes
from perdure.sdk.worker.surroundings import Surroundings
from perdure.sdk.worker.workflows.serving import Server


@dataclass(eq=False)
class Executors:
    lease: Lease
    activities: dict[str, AnyActivity]
    loop: asyncio.AbstractEventLoop
    threads: ThreadPoolExecutor
    processes: Processes
    heartbeats: Heartbeats
    servers: dict[str, Server]  # of the worker's workflows
    free_slot: Callable[[bool], None]  # given whether the attempt had a thread
    surroundings: Surroundings

    def server_of(self, run_id: str) -> Server | None:
        for server in self.servers.values():
            if server.holds(run_id):
                return server
        return None
