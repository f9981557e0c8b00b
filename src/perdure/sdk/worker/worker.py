"""A worker's start, and its drain."""

import asyncio
import logging
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from temporalio.api.workflowservice.v1 import ShutdownWorkerRequest

from perdure.core.builds import registry
from perdure.core.errors import InvalidArgument, Refusal
from perdure.core.time import SECOND
from perdure.flows.document import QUEUE as FLOW_QUEUE
from perdure.sdk.client.client import Client
from perdure.sdk.durations import Duration, to_span
from perdure.sdk.worker import catalogue, contracts, cpus, declarations, fingerprint, logs
from perdure.sdk.worker.flows import FlowServer
from perdure.sdk.worker.lease import Lease
from perdure.sdk.worker.middleware import Middleware, checked
from perdure.sdk.worker.namesakes import Namesakes
from perdure.sdk.worker.slots import Slots
from perdure.sdk.worker.surroundings import Surroundings
from perdure.sdk.worker.workflows.polling import Poller
from perdure.sdk.worker.workflows.serving import Server, Settings
from perdure.sdk.worker.workflows.trials import Trials
from perdure.sdk.workflow import watchdog
from perdure.sdk.workflow.run import STUCK_AFTER_SECONDS

log = logging.getLogger("perdure.worker")

_DEFAULT_CONCURRENCY = 100
_DEFAULT_THREADS = 20  # each may hold a connection, and PostgreSQL allows 100 by default
_STOPPING_SECONDS = 5
_SILENT_SECONDS = 1
_ASYNC_ONLY = "Beside a program that has no event loop, run `perdure worker MODULE`."


class Worker:
    """Runs activities and workflows for as long as its `async with` block lasts.

    `functions` holds those, modules, or objects with activity methods. For each of their queues,
    `concurrency` attempts run at once: at most `threads` of them in threads, and `processes` in
    processes. At the end, running attempts get `grace` to finish, and are then stopped and retried
    elsewhere.

    About 256 MiB of each queue's workflow runs stay in memory, and at most `cache` runs. Others are
    replayed when they wake. Workflow code that runs for `stuck_after` without waiting is stopped.
    `on_bug` is called with the workflow's id and the exception each time a workflow is blocked.

    With `flows`, it also runs the flows that are published, then or later.

    `build` labels this version of the code. It defaults to `PERDURE_BUILD`, or else a fingerprint.

    Each of `middleware` is given a `Call`, and gives a context manager to run that attempt in.
    With `keep_logs`, a level, attempts' log lines are stored for `handle.logs()` and the console.
    """

    def __init__(
        self,
        client: Client,
        functions: Iterable[object],
        *,
        concurrency: int | None = None,
        grace: Duration = 30,
        processes: int | None = None,
        identity: str | None = None,
        cache: int | None = None,
        stuck_after: Duration | None = STUCK_AFTER_SECONDS,
        on_bug: Callable[[str, Exception], object] | None = None,
        flows: bool = False,
        threads: int | None = None,
        build: str | None = None,
        middleware: Iterable[Middleware] = (),
        keep_logs: str | int | None = None,
    ) -> None:
        if not isinstance(client, Client):
            raise TypeError(f"a Worker's first argument is a client from connect(). {_ASYNC_ONLY}")
        if threads is None:
            threads = _DEFAULT_THREADS if concurrency is None else concurrency
        concurrency = _DEFAULT_CONCURRENCY if concurrency is None else concurrency
        self._processes = cpus.available() if processes is None else processes
        counts = {"concurrency": concurrency, "threads": threads, "processes": self._processes}
        for name, count in counts.items():
            if type(count) is not int or count < 1:
                raise InvalidArgument(f"{name} is a whole number from 1 up, not {count!r}")
        if cache is not None and (type(cache) is not int or cache < 0):
            raise InvalidArgument(f"cache is a whole number from 0 up, not {cache!r}")
        self._connection = client._connection
        self._catalogue = catalogue.read(functions, may_be_empty=flows)
        self._activities, self._workflows = self._catalogue
        label = os.environ.get("PERDURE_BUILD") or None if build is None else build
        if not isinstance(label, str | None):
            raise TypeError(f"build must be a str, not {label!r}")
        self.build = (
            fingerprint.of(self._catalogue) if label is None else registry.check_name(label)
        )
        self._declarations = declarations.read(self._connection, self._catalogue)
        surroundings = Surroundings(
            self._connection.carry, checked(middleware), logs.level_of(keep_logs)
        )
        self._stack = ExitStack()
        self._runs_flows = flows
        if flows:
            self._workflows.setdefault(FLOW_QUEUE, {})
        self._concurrency = concurrency
        self._grace = to_span(grace, "grace", zero_ok=True) / SECOND
        self._slots: list[Slots] = []
        self.identity = identity or self._connection.identity
        self.queues = {
            queue: sorted([*self._activities.get(queue, ()), *self._workflows.get(queue, ())])
            for queue in (*self._activities, *self._workflows)
        }
        limit = None if stuck_after is None else to_span(stuck_after, "stuck_after") / SECOND
        self._settings = Settings(
            self.identity,
            self.build,
            cache,
            concurrency,
            threads,
            limit,
            on_bug,
            self._activities,
            surroundings,
        )
        self._servers: dict[str, Server] = {}  # by their sticky queues
        self._pollers: list[Poller] = []
        self._trials: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        if self._slots or self._servers:
            raise RuntimeError("this Worker is already running")
        served = _names(self._activities), _names(self._workflows)
        self._lease = Lease(
            self._connection,
            self.identity,
            *served,
            Namesakes(self._catalogue),
            FLOW_QUEUE if self._runs_flows else "",
            self.build,
            self._declarations,
        )
        self._lease.slots = dict.fromkeys(self._activities, lambda: (0, self._concurrency))
        await contracts.register(self._connection, self._activities)
        await self._lease.begin()
        self._stack.enter_context(logs.keeping(self._settings.surroundings.log_level))
        for queue, activities in self._activities.items():
            sizes = self._concurrency, self._settings.threads, self._processes
            slots = Slots(
                self._lease, queue, activities, *sizes, self._servers, self._settings.surroundings
            )
            slots.poller.poll_soon()
            self._slots.append(slots)
        for queue in self._workflows:
            self._serve_workflows(queue, served[1][queue])
        if self._workflows:
            trials = Trials(
                self._lease, dict(zip(self._workflows, self._servers.values(), strict=True))
            )
            self._trials = asyncio.create_task(trials.keep_trying())
        return self

    if not TYPE_CHECKING:  # so that type checkers still report the mistake

        def __enter__(self, *_):
            raise TypeError(f"write `async with perdure.Worker(...)`. {_ASYNC_ONLY}")

        __exit__ = __enter__

    def _serve_workflows(self, queue: str, names: list[str]) -> None:
        watchdog.start()
        connection, instance = self._connection, str(self._lease.key)
        sticky = f"sticky{instance}-{len(self._servers)}"
        about = connection, sticky, self._workflows[queue], self._settings, self._lease.key
        is_flows = self._runs_flows and queue == FLOW_QUEUE
        server = FlowServer(*about, names=names) if is_flows else Server(*about)
        self._servers[sticky] = server
        for name in (queue, sticky):
            self._pollers.append(
                poller := Poller(connection, server, name, self.identity, self._lease.key)
            )
            poller.poll()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            await self._stop_polling()
            if not await self._drain():
                log.warning("the grace period is over; stopping the attempts that still run")
                for attempt in list(self._lease.held.values()):
                    if attempt.stop_reason is None:
                        attempt._stop("shutdown")
                for server in self._servers.values():
                    server.interrupt()
                await self._wait_for_attempts(_STOPPING_SECONDS)
        finally:
            while self._servers:
                self._servers.popitem()[1].close()
                watchdog.stop()
            self._stack.close()
            await self._lease.end()
            while self._slots:
                self._slots.pop().close()

    async def _stop_polling(self) -> None:
        if self._trials is not None:
            self._trials.cancel()
        for slots in self._slots:
            slots.poller.is_stopped = True
        for server in self._servers.values():
            server.stop()
        polls = [poller.stop() for poller in self._pollers]
        self._pollers.clear()
        requests = [
            ShutdownWorkerRequest(
                namespace=self._connection.namespace,
                worker_instance_key=str(self._lease.key),
                sticky_task_queue=sticky,
            )
            for sticky in self._servers or [""]
        ]
        with suppress(Refusal, TimeoutError):  # then the polls have failed too
            async with asyncio.timeout(_STOPPING_SECONDS):
                await asyncio.gather(*map(self._connection.send, requests))
                await asyncio.gather(*filter(None, polls))  # their tasks are still served

    async def _drain(self) -> bool:
        if await self._wait_for_attempts(min(self._grace, _SILENT_SECONDS)):
            return True
        if (left := self._grace - _SILENT_SECONDS) > 0:
            text = "waiting up to %g s for %d running attempts (grace)"
            log.warning(text, self._grace, len(self._running()))
        return await self._wait_for_attempts(max(left, 0))

    def _running(self) -> set["asyncio.Task[None]"]:
        holders: list[Slots | Server] = [*self._slots, *self._servers.values()]
        return {task for holder in holders for task in holder.running}

    async def _wait_for_attempts(self, seconds: float) -> bool:
        if running := self._running():
            _, running = await asyncio.wait(running, timeout=seconds)
        return not running


def _names(queues: dict[str, dict[str, Any]]) -> dict[str, list[str]]:
    return {queue: sorted(functions) for queue, functions in queues.items()}
