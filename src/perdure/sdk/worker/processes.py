"""Processes for activities that hold the GIL, or that must be killable."""

import functools
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from multiprocessing.connection import Connection as Pipe
from multiprocessing.process import BaseProcess
from typing import Any

from temporalio.api.common.v1 import Header, Payload, Payloads
from temporalio.api.failure.v1 import Failure

from perdure.sdk.activity_context import Context
from perdure.sdk.client.connection import Connection
from perdure.sdk.errors import Fail, Stopped, StopReason
from perdure.sdk.telemetry import metrics
from perdure.sdk.worker import child, endings
from perdure.sdk.worker.catalogue import AnyActivity
from perdure.sdk.worker.surroundings import Surroundings

_CLEAN_UP_SECONDS = 2
_LIFE_CHECK_SECONDS = 0.5


class Process:
    """Runs one attempt at a time. It starts at first use, and again after it dies."""

    def __init__(self, connection: Connection, surroundings: Surroundings) -> None:
        url, level = connection.transport.url, surroundings.log_level
        self._where = url, connection.namespace, connection.has_codec, level
        self._carry = surroundings.carry
        self._child: BaseProcess | None = None
        self._pipe: Pipe | None = None
        self._running: Context | None = None
        self._lock = threading.RLock()

    def run(self, activity: AnyActivity, attempt: Context) -> Payloads:
        """Blocks a thread, so that heartbeats pass even while the event loop is busy."""
        attempt._raise_if_stopped()
        pipe = self._started()
        function, homes = activity.function, list(map(_home, self._carry.variables.values()))
        self._carry.add_to(carried := Header())
        about = attempt._task, homes, carried.SerializeToString()
        try:
            with self._lock:
                attempt._raise_if_stopped()
                self._running = attempt
                child.send(pipe, child.Run(function.__module__, function.__name__, *about))
            return self._listen(pipe, attempt)
        except (EOFError, OSError):
            exit_code = self._bury()
            attempt._raise_if_stopped()
            raise Fail(_how_it_died(exit_code), type="ProcessDied") from None
        finally:
            self._running = None

    def _started(self) -> Pipe:
        if self._pipe is None or self._child is None or not self._child.is_alive():
            spawning = multiprocessing.get_context("spawn")
            self._pipe, theirs = spawning.Pipe()
            self._child = spawning.Process(target=child.main, args=(theirs, *self._where))
            self._child.start()
            theirs.close()
        return self._pipe

    def _listen(self, pipe: Pipe, attempt: Context) -> Payloads:
        while True:
            # The pipe outlives the process if something that it started has inherited it.
            while not pipe.poll(_LIFE_CHECK_SECONDS):
                if self._child is None or not self._child.is_alive():
                    raise EOFError
            match child.receive(pipe):
                case child.Heartbeat(details):
                    attempt._reported = Payloads.FromString(details)
                    attempt._send_heartbeat(attempt._reported)
                case child.Metric(kind, name, value, tags):
                    with suppress(ValueError):  # the child's own registry has raised it there
                        metrics.record(kind, name, value, tags)
                case child.Wrote(stream, value):
                    with suppress(Fail):  # the attempt fails with that when it ends
                        attempt._send_chunk(stream, Payload.FromString(value))
                case child.Logged(level, line):
                    attempt._send_log(level, Payload.FromString(line))
                case child.Spent(limit, cost):
                    attempt._spend(limit, cost)
                case child.Held(span):
                    attempt._hold_limits(span)
                case child.End(result, failure, completes_later, holds_slot, raised):
                    attempt.completes_later, attempt.holds_slot = completes_later, holds_slot
                    if failure is not None:
                        raise endings.as_exception(Failure.FromString(failure), *raised)
                    if result is None:
                        raise Stopped(attempt.stop_reason or "shutdown")
                    return Payloads.FromString(result)

    def stop(self, attempt: Context, reason: StopReason) -> None:
        """Interrupt the function, and kill the process if that is not enough."""

        def if_still_running(action: Callable[[], object]) -> None:
            with self._lock, suppress(OSError):
                if self._running is attempt:
                    action()

        def interrupt_then_kill() -> None:
            if (pipe := self._pipe) is not None:
                if_still_running(lambda: child.send(pipe, child.Stop(reason)))
            time.sleep(_CLEAN_UP_SECONDS)
            if_still_running(self.kill)

        threading.Thread(target=interrupt_then_kill, daemon=True).start()

    def _bury(self) -> int | None:
        """End what a dying process leaves behind, which would run alongside the next attempt."""
        if (process := self._child) is not None and process.pid is not None:
            process.join(_LIFE_CHECK_SECONDS)  # so that the exit code is its own
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        return self.kill()

    def kill(self) -> int | None:
        with self._lock:
            process = self._child
            if process is None or process.pid is None:
                return None
            if process.exitcode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # and whatever it started
                process.kill()
                process.join()
            return process.exitcode


@functools.cache
def _home(variable: ContextVar[Any]) -> tuple[str, str]:
    """A module that has it, and its name there. The one that defines it is listed first."""
    modules = sorted(
        sys.modules.copy().items(), key=lambda entry: entry[0] in ("__main__", "__mp_main__")
    )
    for module_name, module in modules:
        for name, value in getattr(module, "__dict__", {}).copy().items():
            if value is variable:
                return module_name, name
    raise Fail(
        f"the carried variable {variable.name} cannot follow an activity into its process, "
        "since it is not at the top level of a module",
        retry=False,
    )


def _how_it_died(exit_code: int | None) -> str:
    if exit_code is not None and exit_code < 0:
        return f"the activity's process was killed by {signal.Signals(-exit_code).name}"
    return (
        f"the activity's process exited with code {exit_code}. If it never began, see that the "
        'main script starts its worker under `if __name__ == "__main__":`'
    )


class Processes:
    def __init__(self, size: int, connection: Connection, surroundings: Surroundings) -> None:
        self._all = [Process(connection, surroundings) for _ in range(size)]
        self._idle = list(self._all)

    @property
    def free(self) -> int:
        return len(self._idle)

    def take(self) -> Process:
        return self._idle.pop()

    def give_back(self, process: Process) -> None:
        self._idle.append(process)

    def close(self) -> None:
        for process in self._all:
            process.kill()
