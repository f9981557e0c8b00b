"""`--cores`: the command runs several times over, since one Python process uses one core."""

import os
import signal
import subprocess
import sys
import threading
import time

from perdure.core.errors import InvalidArgument

_NUMBER = "PERDURE_CORE_NUMBER"
_MOST = 256
_LOOK_SECONDS = 0.1


def number() -> int | None:
    """From 0, if this process is one of several. It then stops when their parent has gone."""
    given = os.environ.pop(_NUMBER, None)
    if given is not None:
        threading.Thread(target=_follow_parent, args=[os.dup(0)], daemon=True).start()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return None if given is None else int(given)


def _follow_parent(pipe: int) -> None:
    os.read(pipe, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def check(count: int, db: str) -> None:
    if not 1 <= count <= _MOST:
        raise InvalidArgument(f"--cores takes a number from 1 to {_MOST}, not {count}")
    if count > 1 and db == ":memory:":
        raise InvalidArgument("processes cannot share a database in memory; drop --cores")


def supervise(count: int) -> None:
    """If one ends, all are stopped, so that whatever restarts this command sees it."""
    children: list[subprocess.Popen[bytes]] = []
    is_stopping, status = False, 0

    def stop(*_: object) -> None:
        nonlocal is_stopping
        is_stopping = True
        for child in children:
            child.terminate()

    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, stop)
    for core in range(count):
        if not is_stopping:
            # In a group of its own, or a terminal's Ctrl-C would reach it twice.
            child = subprocess.Popen(
                [sys.executable, *sys.orig_argv[1:]],
                stdin=subprocess.PIPE,
                env={**os.environ, _NUMBER: str(core)},
                process_group=0,
            )
            children.append(child)
    while children:
        time.sleep(_LOOK_SECONDS)
        for child in [child for child in children if child.poll() is not None]:
            children.remove(child)
            status = status or (
                128 - child.returncode if child.returncode < 0 else child.returncode
            )
            if not is_stopping:
                stop()
    sys.exit(status)


def own_port(port: int, core: int | None) -> int:
    """Each process counts its own metrics, so each needs a port of its own for them."""
    return port and port + (core or 0)
