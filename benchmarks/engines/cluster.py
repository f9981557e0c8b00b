"""Starts the engines, and reads what they and the database have used."""

import itertools
import json
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import psutil
import psycopg

import perdure
from benchmarks.measure import cpu_seconds
from benchmarks.processes import HOST, free_port, serving

_THROTTLE_STEP = 0.004
_schemas = (f"trial{number}" for number in itertools.count())


@dataclass(frozen=True)
class Load:
    """Each engine's."""

    work: str
    callers: int = 32
    waiting: int = 0
    per_second: float = 0
    share: float = 0  # of a core
    delay: float = 0  # seconds added to each round trip
    on_sqlite: bool = False


class Cluster:
    def __init__(self, url: str, pid: int, log: Path) -> None:
        self.url, self._pid, self._log = url, pid, log
        self.sql = psycopg.connect(url, autocommit=True).execute
        self.sql("CREATE EXTENSION pg_stat_statements")

    @contextmanager
    def running(self, count: int, load: Load) -> Iterator[str]:
        """Yields the URL of their schema."""
        self.schema, self._share, url = next(_schemas), load.share, self.url
        with ExitStack() as stack:
            if load.delay:
                port, target = free_port(), urlsplit(url).port
                relay = [sys.executable, "-m", "benchmarks.engines.delay", port, target, load.delay]
                stack.enter_context(serving(relay, port))
                url = url.replace(f"{HOST}:{target}", f"{HOST}:{port}")
            url += f"?schema={self.schema}"
            if load.on_sqlite:
                url = f"{stack.enter_context(TemporaryDirectory())}/perdure.db"
            with perdure.connect_sync(url):
                pass
            given = json.dumps([url, load.work, load.callers, load.waiting, load.per_second])
            command = [sys.executable, "-m", "benchmarks.engines.engine", given]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            self._engines = [subprocess.Popen(command, **pipes) for _ in range(count)]
            for engine in self._engines:
                stack.enter_context(engine)
                stack.callback(engine.kill)
            self._done()
            yield url
        self.sql(f"DROP SCHEMA IF EXISTS {self.schema} CASCADE")

    def _done(self) -> int:
        for engine in self._engines:
            print(file=engine.stdin, flush=True)
        return sum(int(engine.stdout.readline()) for engine in self._engines)

    def _totals(self) -> dict[str, float]:
        counts = "SELECT pg_current_wal_lsn() - '0/0', sum(calls) FROM pg_stat_statements"
        wal, statements = self.sql(counts).fetchone()
        return {
            "done": self._done(),
            "seconds": time.monotonic(),
            "engines_ms": sum(cpu_seconds(engine.pid) for engine in self._engines) * 1000,
            "database_ms": cpu_seconds(self._pid) * 1000,
            "wal_bytes": float(wal),
            "statements": float(statements),
        }

    def measure(self, seconds: float) -> dict[str, float]:
        """The rate, the cost of each call, and the errors that PostgreSQL has logged."""
        before = self._totals()
        self._throttle(seconds) if self._share else time.sleep(seconds)
        used = {name: total - before[name] for name, total in self._totals().items()}
        done, spent = used.pop("done") or 1, used.pop("seconds")
        return {"per_second": done / spent} | {name: cost / done for name, cost in used.items()}

    def errors(self) -> int:
        return self._log.read_text().count("ERROR:")

    def _throttle(self, seconds: float) -> None:
        """Stops each engine while it has had more than its share, as a container's quota does."""
        processes, began = (
            [psutil.Process(engine.pid) for engine in self._engines],
            time.monotonic(),
        )
        used = [sum(process.cpu_times()[:2]) for process in processes]
        while (passed := time.monotonic() - began) < seconds:
            for process, before in zip(processes, used, strict=True):
                is_over = sum(process.cpu_times()[:2]) - before > passed * self._share
                process.send_signal(signal.SIGSTOP if is_over else signal.SIGCONT)
            time.sleep(_THROTTLE_STEP)
        for process in processes:
            process.resume()
