"""Catches a workflow that reads the clock, draws a global random number or does I/O.

Most such calls go through a module's function, which `swaps` replaces with a checking one. Methods
in C, such as `datetime.now`, cannot be replaced, so a profile function watches for those. That
makes workflow code slower, so it watches a workflow's first turns, and every turn of a workflow
whose code refers to such a method. Nothing here is a sandbox: it finds slips.
"""

import asyncio
import builtins
import functools
import importlib.util
import io
import os
import random
import socket
import subprocess
import sys
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date, datetime
from types import FrameType
from typing import Any, NamedTuple

from perdure.sdk.event_loop import sites
from perdure.sdk.event_loop.loop import MOVE_IT, running
from perdure.sdk.workflow import portable, references, swaps, unawaited


class _Slip(NamedTuple):
    what: str
    advice: str


_CLOCK = _Slip("the clock was read", "It gives another time on replay; use perdure.now().")
_SLEEP = _Slip("time.sleep() was called", "Write: await perdure.sleep(...)")
_CHANCE = _Slip(
    "a random value was drawn",
    "It gives another value on replay; use perdure.random() or perdure.uuid().",
)
_ORDER = _Slip(
    "asyncio.as_completed() was called", "Its order changes on replay; use perdure.as_completed()."
)
_IO = _Slip("there was I/O", MOVE_IT)
# Some private names exist only in some versions of Python.
_FUNCTIONS: list[tuple[object, str, _Slip]] = [
    (time, "time time_ns monotonic monotonic_ns perf_counter perf_counter_ns", _CLOCK),
    (time, "sleep", _SLEEP),
    (os, "urandom", _CHANCE),
    (random, "random getrandbits _urandom", _CHANCE),
    (random._inst, "random getrandbits", _CHANCE),
    (asyncio, "as_completed", _ORDER),
    (builtins, "open input", _IO),
    (io, "open", _IO),
    (os, "open listdir scandir remove unlink rename replace mkdir rmdir truncate", _IO),
    (os, "system fork posix_spawn", _IO),
    (subprocess, "_fork_exec", _IO),
    (threading, "_start_new_thread _start_joinable_thread", _IO),
    (socket, "getaddrinfo gethostbyname", _IO),
]
_METHODS: dict[str, tuple[type, _Slip]] = {
    **dict.fromkeys(("now", "utcnow"), (datetime, _CLOCK)),
    "today": (date, _CLOCK),
    **dict.fromkeys(("connect", "connect_ex", "bind", "sendall", "sendto"), (socket.socket, _IO)),
}
# What these do on a workflow's stack has no bearing on its course.
_BYSTANDERS = frozenset(
    {"logging", "structlog", "loguru", "warnings", "traceback", "linecache", "importlib"}
    | {"zoneinfo", "weakref", "bdb", "pdb", "_pydevd_bundle", "coverage", "hypothesis"}
)
WATCHED_TURNS = 200

_is_unchecked = ContextVar("perdure.unchecked", default=False)
_trusted = ContextVar("perdure.trusted", default=frozenset[str]())


@contextmanager
def unchecked(*packages: str) -> Iterator[None]:
    """Allows the clock, randomness and I/O, for what cannot change the workflow's course.

    Given packages, it allows them only to those, and not to the application's code that they call.
    """
    variable: ContextVar[Any] = _trusted if packages else _is_unchecked
    token = variable.set(_trusted.get().union(packages) if packages else True)
    try:
        yield
    finally:
        variable.reset(token)


class Watch:
    """Decides which turns of one workflow function run under the profile function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        refers = any(_is_watched(*pair) for pair in references.attributes(function))
        self.turns_left = float("inf") if refers else WATCHED_TURNS

    def begin_turn(self) -> bool:
        if sys.getprofile() is not None:  # the application's profiler
            return False
        self.turns_left -= 1
        sys.setprofile(self._on_event)
        return True

    def _on_event(self, frame: FrameType, event: str, called: Any) -> None:
        if event == "c_call" and (name := called.__name__) in _METHODS:
            # A method that was stored beforehand, as a field's default factory is, does not count.
            is_named = name in frame.f_code.co_names
            if is_named and _is_watched(called.__self__, name):
                turns, self.turns_left = self.turns_left, float("inf")  # so that retries see it too
                _check(_METHODS[name][1])
                self.turns_left = turns


_watches: "weakref.WeakKeyDictionary[Callable[..., Any], Watch]" = weakref.WeakKeyDictionary()
_preparing = threading.Lock()


def watch_for(function: Callable[..., Any]) -> Watch:
    with _preparing:
        if (watch := _watches.get(function)) is None:
            _add_swaps()
            swaps.find_aliases()
            watch = _watches[function] = Watch(function)
    return watch


def _is_watched(owner: object, name: str) -> bool:
    kind = owner if isinstance(owner, type) else type(owner)
    return name in _METHODS and issubclass(kind, _METHODS[name][0])


def _check(slip: _Slip) -> None:
    if (loop := running()) is None or _is_unchecked.get():
        return
    trusted = _trusted.get()
    for frame in sites.workflow_frames(sys._getframe(1)):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package in _BYSTANDERS or package in trusted or frame.f_code.co_name == "__del__":
            return
        if package != "perdure" and not frame.f_code.co_filename.startswith(sites.LIBRARIES):
            trusted = frozenset()
    loop.refuse(*slip)


def _checking(slip: _Slip, original: Any) -> Any:
    @functools.wraps(original)
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        _check(slip)
        return original(*args, **kwargs)

    return stand_in


@functools.cache
def _add_swaps() -> None:
    functions = _FUNCTIONS
    if importlib.util.find_spec("_sqlite3"):  # Python can be built without it
        functions = [*functions, (importlib.import_module("sqlite3"), "connect", _IO)]
    for owner, names, slip in functions:
        for name in names.split():
            if hasattr(owner, name):
                swaps.add(owner, name, functools.partial(_checking, slip))
    portable.add_swaps()
    swaps.add(warnings, unawaited.HOOK, unawaited.blocking)
