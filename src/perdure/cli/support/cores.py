"""`--cores`: the command runs several times over, since one Python process uses one core."""

import logging
import os
import signal
import subprocess
import sys
import time

from perdure.cli.support import process
from perdure.core.errors import InvalidArgument

log = logging.getLogger("perdure")

_NUMBER = "PERDURE_CORE_NUMBER"
_MOST = 256
_LOOK_SECONDS = 0.1


def number() -> int | None:
    """From 0, if this process is one of several."""
    given = os.environ.pop(_NUMBER, None)
    if given is not None:
        process.stop_pipes.append(os.dup(0))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return None if given is None else int(given)


def check(count: int, db: str) -> None:
    if not 1 <= count <= _MOST:
        raise InvalidArgument(f"--cores takes a number from 1 to {_MOST}, not {count}")
    if count > 1 and db == ":memory:":
        raise InvalidArgument("processes cannot share a database in memory; drop --cores")


def supervise(count: int) -> None:
    """If one ends, all are stopped, so that whatever restarts this command sees it.

    They stop when their standard input closes. That happens too if this process is killed, and it
    does not count as a second signal where each of them has been sent one.
    """
    signals: list[int] = []
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, lambda number, _: signals.append(number))
    children, status = [_start(core) for core in range(count)], 0
    while children:
        time.sleep(_LOOK_SECONDS)
        for child in [child for child in children if child.poll() is not None]:
            children.remove(child)
            code = 128 - child.returncode if child.returncode < 0 else child.returncode
            if not (signals or status):
                log.error(
                    "process %d has ended with status %d; stopping the others", child.pid, code
                )
            status = status or code or int(not signals)
        for child in children if signals or status else ():
            assert child.stdin is not None
            child.stdin.close()
            if len(signals) > 1:
                child.kill()
    sys.exit(status)


def _start(core: int) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, *sys.orig_argv[1:]],
        stdin=subprocess.PIPE,
        env=os.environ | {_NUMBER: str(core)},
    )


def own_port(port: int, core: int | None) -> int:
    """Each process counts its own metrics, so each needs a port of its own for them."""
    return port and port + (core or 0)
