"""An event loop with no clock, threads or I/O: the same inputs give the same order."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextvars import Context, copy_context
from typing import TYPE_CHECKING, Any, NoReturn

from perdure.sdk.errors import NonDeterministic
from perdure.sdk.workflow import sites

if TYPE_CHECKING:
    from perdure.sdk.workflow.run import Run
    from perdure.sdk.workflow.steps import Step

log = logging.getLogger("perdure.workflow")


class Callback:
    """Stands in for asyncio's Handle and TimerHandle."""

    __slots__ = ("args", "context", "function", "timer")

    def __init__(self, function: Callable[..., object], args: Any, context: Context | None) -> None:
        self.function: Callable[..., object] | None = function
        self.args = args
        self.context = copy_context() if context is None else context
        self.timer: Step | None = None

    def cancel(self) -> None:
        self.function = None
        if self.timer is not None:
            self.timer.cancel()

    def cancelled(self) -> bool:
        return self.function is None


class Task(asyncio.Task[Any]):
    """Hashed by number and not by address, since TaskGroup and asyncio.wait keep tasks in sets."""

    number: int

    def __hash__(self) -> int:
        return self.number


class Loop(asyncio.AbstractEventLoop):
    def __init__(self, run: "Run") -> None:
        self.run = run
        self.ready: deque[Callback] = deque()
        self.tasks: dict[Task, None] = {}
        self.failed_tasks: list[Task] = []
        self.bug: BaseException | None = None
        self._created = 0

    def drain(self) -> None:
        ready = self.ready
        while ready and self.bug is None:
            callback = ready.popleft()
            if callback.function is not None:
                callback.context.run(callback.function, *callback.args)

    def block(self, bug: BaseException) -> NoReturn:
        """Noted as well as raised, so that no `except` in the workflow can hide it."""
        self.bug = self.bug or bug
        raise bug

    def refuse(self, what: str, advice: str) -> NoReturn:
        self.block(NonDeterministic(f"{what} in a workflow{sites.at(sites.caller())}. {advice}"))

    def call_soon(self, callback: Any, *args: Any, context: Context | None = None) -> Any:  # type: ignore[override]
        self.ready.append(handle := Callback(callback, args, context))
        return handle

    def call_later(  # type: ignore[override]
        self, delay: float, callback: Any, *args: Any, context: Context | None = None
    ) -> Any:
        if delay <= 0:
            return self.call_soon(callback, *args, context=context)
        handle = Callback(callback, args, context)
        handle.timer = self.run.start_timer(delay, handle)
        return handle

    def call_at(  # type: ignore[override]
        self, when: float, callback: Any, *args: Any, context: Context | None = None
    ) -> Any:
        return self.call_later(when - self.time(), callback, *args, context=context)

    def time(self) -> float:
        return self.run.elapsed()

    def create_future(self) -> "asyncio.Future[Any]":
        return asyncio.Future(loop=self)

    def create_task(self, coro: Any, **keywords: Any) -> Any:
        task = Task.__new__(Task)
        task.number = self._created = self._created + 1
        Task.__init__(task, coro, loop=self, **keywords)
        self.tasks[task] = None
        task.add_done_callback(self._on_task_done)
        return task

    def _on_task_done(self, task: Task) -> None:
        del self.tasks[task]
        if task._exception is not None:
            self.failed_tasks.append(task)

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        if not self.run.is_replaying:
            message = context["message"]
            log.error("in %s: %s", self.run.id, message, exc_info=context.get("exception"))

    def _refuse_io(self, *args: Any, **kwargs: Any) -> Any:
        self.refuse("asyncio was asked for a thread, a process or the network", MOVE_IT)

    def call_soon_threadsafe(self, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        # Not raised, since the caller is some other thread, and is not at fault.
        self.bug = self.bug or NonDeterministic(f"a thread woke the workflow. {MOVE_IT}")

    _no_io: Any = _refuse_io
    run_in_executor = getaddrinfo = getnameinfo = _no_io
    create_connection = create_unix_connection = create_server = create_datagram_endpoint = _no_io
    sock_connect = add_reader = add_writer = subprocess_exec = subprocess_shell = _no_io


MOVE_IT = "It would happen again on every replay, so move it into an activity."


def running() -> Loop | None:
    loop = asyncio._get_running_loop()
    return loop if type(loop) is Loop else None


def refuse_client() -> None:
    if (loop := running()) is not None:
        advice = "Use perdure.run, perdure.start or perdure.external, or an activity."
        loop.refuse("a client was used", advice)


def current_run(what: str, advice: str = "") -> "Run":
    loop = asyncio._get_running_loop()
    if type(loop) is not Loop:
        raise RuntimeError(f"{what} works only inside a workflow. {advice}".strip())
    return loop.run
