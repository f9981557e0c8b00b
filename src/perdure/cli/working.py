"""`perdure worker`."""

import importlib
import logging
import os
import sys
import threading
from collections.abc import Iterable
from contextlib import AsyncExitStack
from pathlib import Path
from types import ModuleType

from perdure.cli import process, sources
from perdure.core.errors import InvalidArgument
from perdure.sdk import Worker, connect
from perdure.sdk.worker import django_hooks

log = logging.getLogger("perdure.worker")


def work(
    names: Iterable[str],
    url: str,
    namespace: str,
    concurrency: int | None,
    grace: float,
    processes: int | None = None,
    metrics_port: int | None = None,
    metrics_host: str = "127.0.0.1",
    flows: bool = False,
    threads: int | None = None,
) -> None:
    modules = [load_source(name) for name in names]
    if not modules and not flows:
        raise InvalidArgument("name the modules that hold the activities: perdure worker app.jobs")

    async def main() -> None:
        async with sources.opened(modules) as functions:
            await serve(functions)

    async def serve(functions: list[object]) -> None:
        stop = process.stop_signal()
        client = connect(url, namespace=namespace)
        worker = Worker(
            client,
            functions,
            concurrency=concurrency,
            grace=grace,
            processes=processes,
            flows=flows,
            threads=threads,
        )
        is_working = False
        async with AsyncExitStack() as stack:
            if metrics_port is not None:
                from perdure.cli import probes  # its HTTP server is slow to import

                app = probes.Probes(client._connection, lambda: is_working and not stop.is_set())
                await stack.enter_async_context(app.serving(metrics_host, metrics_port))
            if not await process.wait_until_up(client._connection.transport, stop):
                return
            await stack.enter_async_context(client)
            await stack.enter_async_context(worker)
            is_working = True
            for queue, known in worker.queues.items():
                log.info(
                    "worker %s on queue %s: %s",
                    worker.identity,
                    queue,
                    ", ".join(known) or "published flows",
                )
            await process.wait_until_stopped(client._connection.transport, stop)
            log.info("stopping; running attempts have %g s to finish", grace)

    process.run(main())
    _abandon_stuck_threads()


def load_source(name: str) -> object:
    """A module or, after a colon, one of its attributes."""
    home, _, attribute = name.rpartition(":")
    if not (home and attribute.isidentifier()):
        return load_module(name)
    module = load_module(home)
    if not hasattr(module, attribute):
        raise InvalidArgument(f"{home} has no {attribute!r}")
    return getattr(module, attribute)


def load_module(name: str) -> ModuleType:
    """By its dotted name, or by the path of its file."""
    folder, path = Path.cwd(), None
    if name.endswith(".py") or os.sep in name:
        path = Path(name).absolute()
        if not path.exists():
            raise InvalidArgument(f"there is no file {name}")
        folder, name = path.parent, path.stem
        while (folder / "__init__.py").exists():
            folder, name = folder.parent, f"{folder.name}.{name}"
    if not name or name.startswith("."):
        raise InvalidArgument(f"{name!r} is not a module; write it as app.jobs or app/jobs.py")
    sys.path[:0] = [str(folder), str(Path.cwd())]
    django_hooks.set_up()
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # one of the module's own imports
        raise InvalidArgument(f"there is no module {name!r} in {folder}, or installed") from None
    origin = getattr(module, "__file__", None)
    if path and path.is_file() and not (origin and path.samefile(origin)):
        raise InvalidArgument(
            f"cannot import {path}: the name {name!r} is taken by {origin or 'Python'}. "
            "Rename the file, or put it in a package."
        )
    return module


def _abandon_stuck_threads() -> None:
    """Python would wait for them at exit, though their attempts have moved to other workers."""
    for thread in threading.enumerate():
        if thread.name.startswith("perdure-") and not thread.daemon:
            thread.join(0.5)
            if thread.is_alive():
                log.warning("an activity's thread did not stop; exiting without it")
                sys.stdout.flush()
                os._exit(0)
