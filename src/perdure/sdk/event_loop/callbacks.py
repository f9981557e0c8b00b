"""A call that the loop is to make, now or when a timer fires."""

from collections.abc import Callable
from contextvars import Context, copy_context
from typing import Any, Protocol


class Timer(Protocol):
    def cancel(self) -> None: ...


class Callback:
    """Stands in for asyncio's Handle and TimerHandle."""

    __slots__ = ("args", "context", "due", "function", "timer")

    def __init__(self, function: Callable[..., object], args: Any, context: Context | None) -> None:
        self.function: Callable[..., object] | None = function
        self.args = args
        self.context = copy_context() if context is None else context
        self.timer: Timer | None = None
        self.due = 0.0

    def run(self) -> None:
        if self.function is not None:
            self.context.run(self.function, *self.args)

    def when(self) -> float:
        return self.due

    def cancel(self) -> None:
        self.function = None
        if self.timer is not None:
            self.timer.cancel()

    def cancelled(self) -> bool:
        return self.function is None
