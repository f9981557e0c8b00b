"""What long-running commands have in common: logs, the event loop and stop signals."""

import asyncio
import gc
import itertools
import logging
import resource
import signal
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import uvloop

from perdure.core.errors import EngineStopped, Unavailable
from perdure.protocol.calls import Transport
from perdure.runtime import health

log = logging.getLogger("perdure")

_RETRY_SECONDS = 0.5
_TRIES_BETWEEN_WARNINGS = 60
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
stop_pipes: list[int] = []  # the end of one asks this process to stop


def run(main: Coroutine[Any, Any, None]) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    gc.freeze()  # imported modules never become garbage, so collections can skip them
    gc.set_threshold(20_000)  # above what calls in flight hold, which is not garbage either
    uvloop.run(main)


async def wait_until_up(transport: Transport, stop: asyncio.Event) -> bool:
    """Open it, however long its server or database takes to come up. False if stopped first."""
    for tries in itertools.count():
        try:
            await asyncio.to_thread(transport.open)
            break
        except Unavailable as error:
            if not tries % _TRIES_BETWEEN_WARNINGS:
                log.warning("%s; waiting for it", error)
        if await _is_set_soon(stop):
            return False
    return True


async def wait_until_stopped(transport: Transport, stop: asyncio.Event) -> None:
    """Raises if the engine stops for good, so that the process ends and can be restarted."""
    while not await _is_set_soon(stop):
        if isinstance(trouble := health.trouble(transport), EngineStopped):
            raise trouble


async def _is_set_soon(event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), _RETRY_SECONDS)
    return event.is_set()


def allow_many_files() -> None:
    """The usual 1,024 are too few for a server's connections."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS refuses to lift it altogether
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def stop_signal() -> asyncio.Event:
    """Set by the first SIGINT or SIGTERM. A second one ends the process at once."""
    loop = asyncio.get_running_loop()
    stop = asyncio.Event()

    def on_signal() -> None:
        stop.set()
        for number in _STOP_SIGNALS:
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)

    def on_closed(pipe: int) -> None:
        loop.remove_reader(pipe)
        stop.set()

    for number in _STOP_SIGNALS:
        loop.add_signal_handler(number, on_signal)
    for pipe in stop_pipes:
        loop.add_reader(pipe, on_closed, pipe)
    return stop
