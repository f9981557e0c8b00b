"""What long-running commands have in common: logs, the event loop and stop signals."""

import asyncio
import gc
import logging
import signal
from collections.abc import Coroutine
from typing import Any

import uvloop

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def run(main: Coroutine[Any, Any, None]) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    gc.freeze()  # imported modules never become garbage, so collections can skip them
    gc.set_threshold(20_000)  # above what calls in flight hold, which is not garbage either
    uvloop.run(main)


def stop_signal() -> asyncio.Event:
    """Set by the first SIGINT or SIGTERM. A second one ends the process at once."""
    loop = asyncio.get_running_loop()
    stop = asyncio.Event()

    def on_signal() -> None:
        stop.set()
        for number in _STOP_SIGNALS:
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)

    for number in _STOP_SIGNALS:
        loop.add_signal_handler(number, on_signal)
    return stop
