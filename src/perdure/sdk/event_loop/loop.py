"""An event loop with no clock, threads or I/O: the same inputs give the same order."""

import asyncio
import logging
from collections import deque
from contextvars import Context
from typing import Any, NoReturn, Protocol

from perdure.sdk.errors import NonDeterministic
from perdure.sdk.event_loop import cancel_scopes, sites
from perdure.sdk.event_loop.callbacks import Callback, Timer
from perdure.sdk.event_loop.rules import Rules

log = logging.getLogger("perdure.workflow")


class Host(Protocol):
    """The run that a loop belongs to."""

    id: str
    rules: Rules
    is_replaying: bool

    def elapsed(self) -> float: ...

    def task_timeout(self) -> float: ...

    def start_timer(self, seconds: float, callback: Callback) -> Timer: ...


class Task(asyncio.Task[Any]):
    """Hashed by number and not by address, since TaskGroup and asyncio.wait keep tasks in sets."""

    number: int

    def __hash__(self) -> int:
        return self.number

    def cancel(self, msg: Any = None) -> bool:
        if not cancel_scopes.is_scope_cancel(msg):
            return super().cancel(msg)
        loop: Any = self.get_loop()
        loop.scopes = loop.scopes or cancel_scopes.CancelScopes(loop.ready, loop.call_soon)
        ready_before, is_cancelled = len(loop.ready), super().cancel(msg)
        loop.scopes.hold_wake_ups(self.number, ready_before)
        loop.scopes.unwinding.append(self)
        loop.scopes.resume()
        return is_cancelled

    def uncancel(self) -> int:
        loop: Any = self.get_loop()
        if loop.scopes is not None and self in loop.scopes.unwinding:
            loop.scopes.unwinding.remove(self)
        return super().uncancel()


class Stopping(asyncio.Future[None]):
    """A wait for work that has been told to stop. The waiter is about to raise `CancelledError`,
    so a further cancel joins that one, and does not let the waiter overtake the work."""

    def cancel(self, msg: Any = None) -> bool:
        loop: Any = self.get_loop()
        return super().cancel(msg) if loop.is_unwinding else not self.done()


class Loop(asyncio.AbstractEventLoop):
    scopes: cancel_scopes.CancelScopes | None = None
    is_unwinding = False
    turns = 0  # how often history has woken it
    _handler: Any = None

    def __init__(self, run: Host) -> None:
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
        handle = Callback(callback, args, context)
        if self.scopes is not None and cancel_scopes.is_poll(callback):
            self.scopes.add_poll(handle)
        else:
            self.ready.append(handle)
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
        handle = self.call_later(when - self.time(), callback, *args, context=context)
        handle.due = when
        return handle

    def time(self) -> float:
        return self.run.elapsed()

    def create_future(self) -> "asyncio.Future[Any]":
        return asyncio.Future(loop=self)

    def next_number(self) -> int:
        self._created += 1
        return self._created

    def create_task(self, coro: Any, **keywords: Any) -> Any:
        keywords.pop("eager_start", None)  # only some versions of Python could
        task = Task.__new__(Task)
        task.number = self.next_number()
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

    def get_task_factory(self) -> None:
        return None

    def set_task_factory(self, factory: Any) -> None:
        if factory is not None:
            self.refuse("a task factory was set", "Replay needs the workflow's own tasks.")

    def get_exception_handler(self) -> Any:
        return self._handler

    def set_exception_handler(self, handler: Any) -> None:
        self._handler = handler

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        if self._handler is None:
            self.default_exception_handler(context)
        else:
            self._handler(self, context)

    def default_exception_handler(self, context: dict[str, Any]) -> None:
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
