"""`perdure worker`."""

import logging
import os
import pkgutil
import sys
import threading
from contextlib import AsyncExitStack
from typing import Annotated, Any

from cyclopts import Parameter

from perdure.cli.support import cores as copies
from perdure.cli.support import logs, process, reloading, session, sources
from perdure.cli.support.options import Codec, Cores, Database, LogFormat, LogLevel, Namespace
from perdure.core.errors import InvalidArgument
from perdure.sdk import Worker, connect

log = logging.getLogger("perdure.worker")


def worker(
    *modules: Annotated[str, Parameter(env_var="PERDURE_MODULES")],
    flows: Annotated[bool, Parameter(env_var="PERDURE_FLOWS")] = False,
    build: Annotated[str | None, Parameter(env_var="PERDURE_BUILD")] = None,
    db: Database = "perdure.db",
    namespace: Namespace = "default",
    codec: Codec = None,
    concurrency: Annotated[int | None, Parameter(env_var="PERDURE_CONCURRENCY")] = None,
    threads: Annotated[int | None, Parameter(env_var="PERDURE_THREADS")] = None,
    cores: Cores = 1,
    grace: Annotated[float, Parameter(env_var="PERDURE_GRACE")] = 30,
    processes: Annotated[int | None, Parameter(env_var="PERDURE_PROCESSES")] = None,
    middleware: Annotated[
        tuple[str, ...], Parameter(env_var="PERDURE_MIDDLEWARE", show_default=False)
    ] = (),
    carry: Annotated[tuple[str, ...], Parameter(env_var="PERDURE_CARRY", show_default=False)] = (),
    keep_logs: Annotated[str | None, Parameter(env_var="PERDURE_KEEP_LOGS")] = None,
    metrics_port: Annotated[int | None, Parameter(env_var="PERDURE_METRICS_PORT")] = None,
    metrics_host: Annotated[str, Parameter(env_var="PERDURE_METRICS_HOST")] = "127.0.0.1",
    reload: Annotated[bool, Parameter(env_var="PERDURE_RELOAD")] = False,
    log_format: LogFormat = "text",
    log_level: LogLevel = "info",
) -> None:
    """Run the activities and workflows of some modules.

    Parameters
    ----------
    modules
        Modules, such as `app.jobs`, or files, such as `jobs.py`. `app.jobs:setup` names a
        context manager that yields a list of functions, modules or objects.
    flows
        Also run the flows that are published, now or later.
    build
        A label for this version of the code, such as its commit. By default, a fingerprint.
    db
        The database, or a server: `grpc://host:port`, or `grpcs://host:port` for TLS.
    namespace
        The namespace to work in.
    concurrency
        How many activities of each queue run at once. By default 100.
    threads
        How many of those may be plain `def` ones. By default 20, or --concurrency if it is given.
    grace
        Seconds that running activities get to finish, on SIGTERM or Ctrl-C.
    processes
        How many activities with executor="process" run at once. By default, one for each core.
    middleware
        A context manager for each attempt, as `module:attribute`. Can be repeated.
    carry
        A context variable to restore, as `module:attribute`. Can be repeated.
    keep_logs
        Store attempts' log lines from this level up, such as info, for `tail` and the console.
    metrics_port
        Serve Prometheus metrics at /metrics, and probes at /health and /live, on this port.
    metrics_host
        The address that metrics are served on, to anyone who can reach it.
    reload
        For development: start again whenever a Python file changes.
    """
    logs.configure(log_format, log_level)
    copies.check(cores, db)
    core = copies.number()
    if core is None and reload and not reloading.is_child():
        reloading.supervise(modules)
        return
    if core is None and cores > 1:
        copies.supervise(cores)
    session.use_codec(codec)
    loaded = [sources.load_source(name) for name in modules]
    if not modules and not flows:
        raise InvalidArgument("name the modules that hold the activities: perdure worker app.jobs")

    async def main() -> None:
        async with sources.opened(loaded) as functions:
            await serve(functions)

    async def serve(functions: list[object]) -> None:
        stop = process.stop_signal()
        client = connect(db, namespace=namespace, carry=[*map(_named, carry)])
        worker = Worker(
            client,
            functions,
            concurrency=concurrency,
            grace=grace,
            processes=processes,
            flows=flows,
            threads=threads,
            build=build or None,
            middleware=[*map(_named, middleware)],
            keep_logs=keep_logs or None,
        )
        is_working = False
        async with AsyncExitStack() as stack:
            if metrics_port is not None:
                from perdure.cli.support import probes

                app = probes.Probes(client._connection, lambda: is_working and not stop.is_set())
                await stack.enter_async_context(
                    app.serving(metrics_host, copies.own_port(metrics_port, core))
                )
            if not await process.wait_until_up(client._connection.transport, stop):
                return
            await stack.enter_async_context(client)
            await stack.enter_async_context(worker)
            is_working = True
            for queue, known in worker.queues.items():
                log.info(
                    "worker %s on queue %s: %s (build %s)",
                    worker.identity,
                    queue,
                    ", ".join(known) or "published flows",
                    worker.build,
                )
            await process.wait_until_stopped(client._connection.transport, stop)
            log.info("stopping; running attempts have %g s to finish", grace)

    process.run(main())
    _abandon_stuck_threads()


def _named(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidArgument(
            f"cannot load {name!r}: {error}. Name it as app.module:name."
        ) from None


def _abandon_stuck_threads() -> None:
    """Python would wait for them at exit, though their attempts have moved to other workers."""
    for thread in threading.enumerate():
        if thread.name.startswith("perdure-") and not thread.daemon:
            thread.join(0.5)
            if thread.is_alive():
                log.warning("an activity's thread did not stop; exiting without it")
                sys.stdout.flush()
                os._exit(0)
