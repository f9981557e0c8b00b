"""Servers in other processes, on loopback. Standard library only."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

HOST = "127.0.0.1"
START_SECONDS = 90
STOP_SECONDS = 10


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def serving(
    command: Sequence[object],
    port: int,
    *,
    env: Mapping[str, str] | None = None,
    cwd: os.PathLike[str] | None = None,
) -> Iterator[int]:
    """Run a server for the length of the block. Yields its process id once `port` accepts."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        server = subprocess.Popen(
            words, stdout=log, stderr=log, env={**os.environ, **(env or {})}, cwd=cwd
        )
        try:
            deadline = time.monotonic() + START_SECONDS
            while not accepts(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{' '.join(words)} did not start:\n{log.read()}")
                time.sleep(0.02)
            yield server.pid
        finally:
            # On SIGTERM, PostgreSQL would wait for its clients to leave.
            server.send_signal(signal.SIGINT)
            try:
                server.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                server.kill()
                server.wait()


def until_succeeds(probe: Sequence[str | os.PathLike[str]]) -> None:
    """Repeat a command, for a server that opens its port before it can answer."""
    deadline = time.monotonic() + START_SECONDS
    while (answer := subprocess.run(probe, capture_output=True, text=True)).returncode:
        if time.monotonic() > deadline:
            raise RuntimeError(f"{probe[0]} keeps failing: {answer.stdout}{answer.stderr}")
        time.sleep(0.1)
