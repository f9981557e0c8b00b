"""Stops workflow code that runs on and on without waiting for anything."""

import ctypes
import os
import sys
import threading
from time import sleep

from perdure.sdk.errors import Stuck
from perdure.sdk.workflow import sites
from perdure.sdk.workflow.loop import Loop

# Counted in ticks, so that time for which the whole process was suspended is not held against it.
_TICK_SECONDS = 0.1
_SAMPLES = 100


class Interrupt(BaseException):
    """Raised in the stuck thread, from outside."""


# By thread. Each entry is a new tuple, so its identity tells one turn from the next.
watched: dict[int, tuple[Loop, float]] = {}
_started_in = 0


def start() -> None:
    global _started_in
    if _started_in != os.getpid():
        _started_in = os.getpid()
        threading.Thread(target=_watch, name="perdure-watchdog", daemon=True).start()


def _watch() -> None:
    seen: dict[int, tuple[object, int]] = {}
    while True:
        sleep(_TICK_SECONDS)
        before, seen = seen, {}
        for thread, turn in watched.copy().items():
            earlier, ticks = before.get(thread, (None, 0))
            ticks = ticks + 1 if earlier is turn else 0
            seen[thread] = turn, ticks
            if ticks * _TICK_SECONDS >= turn[1]:
                _stop(thread, turn)


def _stop(thread: int, turn: tuple[Loop, float]) -> None:
    """First ask the loop to stop. If it has not a tick later, it is inside one callback."""
    loop, limit = turn
    if not isinstance(loop.bug, Stuck):
        where = sites.at(_find_line(thread, turn))
        loop.bug = Stuck(
            f"the workflow ran for {limit:g} s without waiting for anything, and was stopped"
            f"{where}. Wait with `await perdure.until(...)`, and move long work into an activity."
        )
    elif watched.get(thread) is turn:
        interrupt = ctypes.py_object(Interrupt)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), interrupt)


def _find_line(thread: int, turn: object) -> sites.Site:
    """A loop around `sleep(0)` spends much of its time outside the workflow's own code."""
    for _ in range(_SAMPLES):
        frame = sys._current_frames().get(thread)
        if watched.get(thread) is not turn:
            break
        if site := sites.caller(frame):
            return site
        sleep(0.001)
    return None
