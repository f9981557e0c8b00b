"""Catches a workflow that reads the clock, draws a global random number or does I/O.

Functions are swapped for checking ones only while workflow code runs, and those let other threads
through. I/O is seen by an audit hook. Nothing here is a sandbox: it finds slips.
"""

import asyncio
import ctypes
import functools
import gc
import logging
import os
import random
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import Any

from perdure.sdk.workflow import sites, unawaited
from perdure.sdk.workflow.loop import MOVE_IT, running

_CLOCK = "It gives another time on replay; use perdure.now()."
_CHANCE = "It gives another value on replay; use perdure.random() or perdure.uuid()."
_CLOCKS = ("time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns")
_FUNCTIONS: list[tuple[Any, tuple[str, ...], str, str]] = [
    (time, _CLOCKS, "the clock was read", _CLOCK),
    (time, ("sleep",), "time.sleep() was called", "Write: await perdure.sleep(...)"),
    (os, ("urandom",), "a random value was drawn", _CHANCE),
    (random, ("random", "getrandbits", "_urandom"), "a random value was drawn", _CHANCE),
    (random._inst, ("random", "getrandbits"), "a random value was drawn", _CHANCE),
    (
        asyncio,
        ("as_completed",),
        "asyncio.as_completed() was called",
        "Its order changes on replay; use perdure.as_completed().",
    ),
]
_IO_EVENTS = frozenset(
    {"open", "builtins.input", "sqlite3.connect", "http.client.send", "subprocess.Popen"}
    | {f"socket.{name}" for name in ("connect", "bind", "sendto", "getaddrinfo", "gethostbyname")}
    | {f"os.{name}" for name in ("system", "fork", "posix_spawn", "listdir", "scandir")}
    | {f"os.{name}" for name in ("remove", "rename", "mkdir", "rmdir", "truncate")}
    | {"_thread.start_new_thread", "_thread.start_joinable_thread"}
)
# What these do on a workflow's stack has no bearing on its course.
_BYSTANDERS = frozenset(
    {"logging", "structlog", "loguru", "warnings", "traceback", "linecache", "importlib"}
    | {"zoneinfo", "weakref", "bdb", "pdb", "_pydevd_bundle", "coverage", "hypothesis"}
)

_is_unchecked = ContextVar("perdure.unchecked", default=False)
_swaps: list[tuple[dict[str, Any], str, Any, Any]] = []  # a name, its value, and that one's twin
_twins: dict[int, Any] = {}  # by the id of the original
_searched: set[str] = set()
_lock = threading.Lock()
_users = 0


@contextmanager
def unchecked() -> Iterator[None]:
    """Allows the clock, randomness and I/O, for what cannot change the workflow's course."""
    token = _is_unchecked.set(True)
    try:
        yield
    finally:
        _is_unchecked.reset(token)


def _check(what: str, advice: str) -> None:
    if (loop := running()) is None or _is_unchecked.get():
        return
    for frame in sites.workflow_frames(sys._getframe(1)):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package in _BYSTANDERS or frame.f_code.co_name == "__del__":
            return
    loop.refuse(what, advice)


def _checking(original: Any, what: str, advice: str) -> Any:
    @functools.wraps(original)
    def twin(*args: Any, **kwargs: Any) -> Any:
        _check(what, advice)
        return original(*args, **kwargs)

    return twin


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event in _IO_EVENTS:
        _check(f"there was I/O ({event})", MOVE_IT)


class _ClockMethod:
    """Outside a workflow, it gives datetime's own method."""

    def __init__(self, original: Any) -> None:
        self._bind = original.__get__

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        method = self._bind(instance, owner)
        return method if running() is None else _checking(method, "the clock was read", _CLOCK)


def _unless_replaying(handle: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(handle)
    def twin(logger: logging.Logger, record: logging.LogRecord) -> None:
        if (loop := running()) is None or not loop.run.is_replaying:
            handle(logger, record)

    return twin


def install() -> None:
    """Call it again to cover modules that were imported since."""
    with _lock:
        if not _swaps:
            _prepare()
        # `from time import time` makes a name that swapping the module's own would miss.
        for name, module in sys.modules.copy().items():
            if name not in _searched:
                _searched.add(name)
                _find_aliases(getattr(module, "__dict__", {}))


def _prepare() -> None:
    for owner, names, what, advice in _FUNCTIONS:
        for name in names:
            original = vars(owner)[name] = getattr(owner, name)
            _twins[id(original)] = twin = _checking(original, what, advice)
            _swaps.append((vars(owner), name, original, twin))
    warn = getattr(warnings, unawaited.HOOK)
    _swaps.append((vars(warnings), unawaited.HOOK, warn, unawaited.blocking(warn)))
    # datetime is written in C, and its attributes can be set only this way.
    [methods] = gc.get_referents(vars(datetime))
    methods.update({name: _ClockMethod(methods[name]) for name in ("now", "utcnow")})
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(datetime))
    logging.Logger.handle = _unless_replaying(logging.Logger.handle)  # type: ignore[method-assign]
    sys.addaudithook(_audit)


def _find_aliases(namespace: dict[str, Any]) -> None:
    if not (namespace.get("__file__") or "<").startswith(sites.LIBRARIES):
        for name, value in namespace.copy().items():
            if id(value) in _twins:
                _swaps.append((namespace, name, value, _twins[id(value)]))


def engage() -> None:
    global _users
    with _lock:
        _users += 1
        for namespace, name, original, twin in _swaps:
            if namespace.get(name) is original:  # and not a test's mock
                namespace[name] = twin


def release() -> None:
    global _users
    with _lock:
        _users -= 1
        if not _users:
            for namespace, name, original, twin in _swaps:
                if namespace.get(name) is twin:
                    namespace[name] = original
