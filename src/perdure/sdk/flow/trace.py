"""What a flow's run has done so far, for the designer, and what it may still spend."""

import functools
import linecache
import traceback
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

from perdure.sdk.errors import Fail, Failed, TimedOut
from perdure.sdk.workflow.loop import current_run
from perdure.sdk.workflow.messages import Query

P = ParamSpec("P")
R = TypeVar("R")

# Between two waits. They are counted, not timed, so that a replay stops at the same point.
MOST_STEPS = 50_000
MOST_BYTES = 256 * 1024 * 1024

# What an expression raises on a value that it did not expect.
_MISTAKES = (LookupError, TypeError, ValueError, ArithmeticError, AttributeError, RecursionError)
CALL_FAILURES = (Failed, TimedOut)
FAILURES = (*CALL_FAILURES, Fail, *_MISTAKES)


@dataclass
class Visit:
    state: str = "done"  # or "waiting", "failed", "cancelled" or "handled"
    count: int = 0
    open: int = 0
    value: str = ""  # the start of its JSON, or an error


class Trace:
    def __init__(self) -> None:
        self.visits: dict[str, Visit] = {}
        self.failed_line = 0
        self._run = current_run("a flow")
        self._task = self._steps = self._bytes = 0

    def visit(self, step: str) -> Visit:
        self.spend(0)
        visit = self.visits.get(step) or self.visits.setdefault(step, Visit())
        visit.count += 1
        return visit

    def spend(self, size: int) -> None:
        if self._task != self._run.task_id:
            self._task, self._steps, self._bytes = self._run.task_id, 0, 0
        self._steps += not size
        self._bytes += size
        if self._steps > MOST_STEPS or self._bytes > MOST_BYTES:
            raise Fail(
                f"the flow took {MOST_STEPS:,} steps, or made {MOST_BYTES >> 20} MiB of values, "
                "without waiting for anything; end its loop, or move the work into an activity",
                type="FlowTooBusy",
            )

    def answer(self) -> dict[str, Any]:
        return {"steps": self.visits, "failedLine": self.failed_line}


current: ContextVar[Trace] = ContextVar("perdure.flow")


def traced(
    function: Callable[P, Coroutine[Any, Any, R]],
) -> Callable[P, Coroutine[Any, Any, R]]:
    """Answers the query `flow`. A mistake in an expression fails the run, where other workflows
    would wait for a redeploy: a published version never changes."""

    @functools.wraps(function)
    async def run(*args: P.args, **kwargs: P.kwargs) -> R:
        current.set(trace := Trace())
        Query[Any]("flow").handle(trace.answer)
        try:
            return await function(*args, **kwargs)
        except FAILURES as error:
            frames = traceback.walk_tb(error.__traceback__)
            own = [line for frame, line in frames if frame.f_globals is function.__globals__]
            trace.failed_line = own[-1] if own else 0
            if not isinstance(error, _MISTAKES):
                raise
            place = function.__code__.co_filename, trace.failed_line, function.__globals__
            message = f"{describe(error)['message']}, in `{linecache.getline(*place).strip()}`"
            raise Fail(message, type=type(error).__name__) from error

    return run


def describe(error: Exception) -> dict[str, str]:
    message = getattr(error, "message", None) or str(error)
    if isinstance(error, KeyError):
        message = f"there is no field {message}"
    return {"type": getattr(error, "type", None) or type(error).__name__, "message": message}
