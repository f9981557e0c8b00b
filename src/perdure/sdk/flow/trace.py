"""What a flow's run has done so far, for its page in the console."""

import functools
import linecache
import traceback
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

import msgspec

from perdure.sdk.converter import values
from perdure.sdk.errors import Fail, Failed, TimedOut
from perdure.sdk.flow.budget import Budget
from perdure.sdk.workflow.messages import Query
from perdure.sdk.workflow.run import current_run

P = ParamSpec("P")
R = TypeVar("R")

_LONGEST_MESSAGE = 1000

# What an expression raises on a value that it did not expect.
_MISTAKES = (LookupError, TypeError, ValueError, ArithmeticError, AttributeError, RecursionError)
CALL_FAILURES = (Failed, TimedOut)
FAILURES = (*CALL_FAILURES, Fail, *_MISTAKES)


@dataclass
class Visit:
    state: str = "done"  # or "waiting", "failed", "cancelled" or "handled"
    count: int = 0  # for a loop, of its passes
    open: int = 0
    value: str = ""  # the start of its JSON, or an error


class Trace:
    def __init__(self) -> None:
        self.visits: dict[str, Visit] = {}
        self.failed_line = 0
        self.budget = Budget(current_run("a flow"))

    def of(self, step: str) -> Visit:
        return self.visits.get(step) or self.visits.setdefault(step, Visit())

    def visit(self, step: str) -> Visit:
        self.budget.step()
        visit = self.of(step)
        visit.count += 1
        return visit

    def answer(self) -> dict[str, Any]:
        return {"steps": msgspec.to_builtins(self.visits), "failedLine": self.failed_line}


current: ContextVar[Trace] = ContextVar("perdure.flow")


def plain(value: R) -> R:
    """A flow's expressions work on JSON, whatever types its callers and activities have."""
    if isinstance(value, bytes):
        return value
    converted: R = msgspec.json.decode(values.as_json(value, "a value").data or b"null")
    return converted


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
            inputs: Any = map(plain, args), {name: plain(one) for name, one in kwargs.items()}
            return await function(*inputs[0], **inputs[1])
        except FAILURES as error:
            frames = traceback.walk_tb(error.__traceback__)
            own = [line for frame, line in frames if frame.f_globals is function.__globals__]
            trace.failed_line = own[-1] if own else 0
            if not isinstance(error, _MISTAKES):
                raise
            place = function.__code__.co_filename, trace.failed_line, function.__globals__
            why = describe(error)["message"][:_LONGEST_MESSAGE]
            message = f"{why}, in `{linecache.getline(*place).strip()}`"
            raise Fail(message, type=type(error).__name__) from error

    return run


def describe(error: Exception) -> dict[str, str]:
    message = getattr(error, "message", None) or str(error)
    if isinstance(error, KeyError):
        message = f"there is no field {message}"
    return {"type": getattr(error, "type", None) or type(error).__name__, "message": message}
