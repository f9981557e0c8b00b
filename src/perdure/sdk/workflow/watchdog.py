"""Stops workflow code that runs on and on without waiting for anything, or that blocks.

What counts is the CPU time of the workflow's thread, so a busy or suspended machine stops nothing.
"""

import ctypes
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from perdure.sdk.errors import Stuck
from perdure.sdk.event_loop import sites
from perdure.sdk.event_loop.loop import Loop

_TICK_SECONDS = 0.1
_BLOCKED_SHARE = 0.01  # of a tick; a thread that gets less CPU than this is taken to be blocked
_BLOCKED_FACTOR = 5  # code may block for this many times its limit, or until its task times out
_SAMPLES = 100
# Ignored by default. With a handler, it breaks the main thread out of a wait in C.
_NUDGE = signal.SIGURG


class Interrupt(BaseException):
    """Raised in the stuck thread, from outside."""


# The loop that each thread is in, and its limit. Each entry is a new tuple.
watched: dict[int, tuple[Loop, float]] = {}


@dataclass
class _Turn:
    """A stretch of workflow code with no wait for history in it."""

    entry: tuple[Loop, float]
    number: int
    first_cpu: float
    cpu: float
    # Counted in ticks, so that time for which the whole process was suspended is left out.
    blocked_seconds: float = 0


class _Watchdog(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="perdure-watchdog", daemon=True)
        self.users = 0
        self.is_over = threading.Event()

    def run(self) -> None:
        turns: dict[int, _Turn] = {}
        while not self.is_over.wait(_TICK_SECONDS):
            turns = {id: _check(id, entry, turns.get(id)) for id, entry in watched.copy().items()}


_watchdogs: dict[int, _Watchdog] = {}  # by process, since a thread does not survive a fork
_lock = threading.Lock()


def start() -> None:
    """The thread runs until each call of this has had its `stop`."""
    with _lock:
        if (watchdog := _watchdogs.get(os.getpid())) is None:
            watchdog = _watchdogs[os.getpid()] = _Watchdog()
            watchdog.start()
        watchdog.users += 1
        _replace_handler(signal.SIG_DFL, _on_nudge)


def stop() -> None:
    with _lock:
        if (watchdog := _watchdogs.get(os.getpid())) is not None:
            watchdog.users -= 1
            if not watchdog.users:
                del _watchdogs[os.getpid()]
                watchdog.is_over.set()
                watchdog.join()
                _replace_handler(_on_nudge, signal.SIG_DFL)


def _replace_handler(old: object, new: "signal._HANDLER") -> None:
    if signal.getsignal(_NUDGE) is old:
        with suppress(ValueError):  # only the main thread may
            signal.signal(_NUDGE, new)


def _on_nudge(*_: object) -> None:
    """Running any Python code lets a pending `Interrupt` be raised."""


def _check(thread: int, entry: tuple[Loop, float], turn: _Turn | None) -> _Turn:
    (loop, limit), cpu = entry, _cpu_seconds(thread)
    if turn is None or turn.entry is not entry or turn.number != loop.turns:
        return _Turn(entry, loop.turns, cpu, cpu)
    if cpu - turn.cpu < _BLOCKED_SHARE * _TICK_SECONDS:
        turn.blocked_seconds += _TICK_SECONDS
    turn.cpu = cpu
    if cpu - turn.first_cpu >= limit:
        _stop(thread, entry, f"ran for {limit:g} s without waiting for anything")
    elif turn.blocked_seconds >= max(_BLOCKED_FACTOR * limit, loop.run.task_timeout()):
        _stop(thread, entry, f"blocked its thread for {turn.blocked_seconds:.0f} s")
    return turn


def _cpu_seconds(thread: int) -> float:
    """The thread's own on Linux, and elsewhere the process's."""
    ids = [one.native_id for one in threading.enumerate() if one.ident == thread]
    if sys.platform == "linux" and ids and ids[0]:
        # The kernel's id for that thread's clock. Unlike with pthread_getcpuclockid, a thread
        # that has ended gives an error and not a crash.
        with suppress(OSError):
            return time.clock_gettime(~ids[0] << 3 | 6)
    return time.process_time()


def _stop(thread: int, entry: tuple[Loop, float], what: str) -> None:
    """First ask the loop to stop. If it has not a tick later, it is inside one callback."""
    loop = entry[0]
    if not isinstance(loop.bug, Stuck):
        where = sites.at(_find_line(thread, entry))
        loop.bug = Stuck(
            f"the workflow {what}, and was stopped{where}. Wait with "
            "`await perdure.until(...)`, and move long work into an activity."
        )
    elif watched.get(thread) is entry:
        interrupt = ctypes.py_object(Interrupt)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), interrupt)
        if thread == threading.main_thread().ident and signal.getsignal(_NUDGE) is _on_nudge:
            os.kill(os.getpid(), _NUDGE)


def _find_line(thread: int, entry: object) -> sites.Site:
    """A loop around `sleep(0)` spends much of its time outside the workflow's own code."""
    for _ in range(_SAMPLES):
        frame = sys._current_frames().get(thread)
        if watched.get(thread) is not entry:
            break
        if site := sites.caller(frame):
            return site
        time.sleep(0.001)
    return None
