"""A real `perdure serve` process that a test can kill and start again."""

import subprocess
import sys
import time
from pathlib import Path
from typing import Self

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from benchmarks.processes import HOST, free_port

PATIENCE_SECONDS = 30
# By default gRPC waits a second or more after a refused connection.
QUICK_RECONNECT = [
    ("grpc.initial_reconnect_backoff_ms", 50),
    ("grpc.max_reconnect_backoff_ms", 100),
]


class ServerProcess:
    """Serves one database on loopback. Entering starts it, leaving stops it."""

    def __init__(self, db_path: Path | str, *options: str, http: bool = False) -> None:
        port = free_port()
        self.address = f"{HOST}:{port}"
        self._arguments = ["serve", "--db", str(db_path), "--port", str(port), *options]
        http_port = free_port() if http else "off"
        self.http_url = f"http://{HOST}:{http_port}" if http else None
        self._arguments += ["--http-port", str(http_port)]

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        return self._process.pid

    def start(self) -> None:
        """Returns once the server reports itself healthy."""
        self._process = subprocess.Popen([sys.executable, "-m", "perdure", *self._arguments])
        try:
            self._wait_until_serving()
        except BaseException:
            self.kill()
            raise

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def stop(self) -> int:
        """Sends SIGTERM and returns the exit status. A server that ignores it is an error."""
        self._process.terminate()
        return self.wait()

    def wait(self) -> int:
        try:
            return self._process.wait(PATIENCE_SECONDS)
        finally:
            self.kill()

    def _wait_until_serving(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        with grpc.insecure_channel(self.address, QUICK_RECONNECT) as channel:
            while not _is_serving(channel):
                if (status := self._process.poll()) is not None:
                    raise RuntimeError(f"perdure serve exited with status {status} while starting")
                if time.monotonic() > deadline:
                    raise TimeoutError(f"perdure serve was not healthy after {PATIENCE_SECONDS} s")
                time.sleep(0.02)


def _is_serving(channel: grpc.Channel) -> bool:
    try:
        reply = HealthStub(channel).Check(HealthCheckRequest(), timeout=1)
    except grpc.RpcError:
        return False
    return reply.status == HealthCheckResponse.SERVING
