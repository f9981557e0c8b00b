"""Signals, queries and updates: typed objects that a workflow and its callers share."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, Generic, Self, TypeVar

from temporalio.api.common.v1 import Payloads

from perdure.sdk.converter import values
from perdure.sdk.definitions.messages import Message, SignalDefinition
from perdure.sdk.durations import Duration
from perdure.sdk.errors import BadValue, Unreadable
from perdure.sdk.event_loop.rules import Rules
from perdure.sdk.workflow.run import Run, current_run
from perdure.sdk.workflow.waiting import until

T = TypeVar("T")
In = TypeVar("In")
Out = TypeVar("Out")


class Signal(SignalDefinition[T]):
    """Signals of one name wait in order until the workflow receives them."""

    async def receive(self, timeout: Duration | None = None) -> T:
        """The next one. Raises `TimeoutError` if none comes in time."""
        run = current_run("Signal.receive()")
        waiting, coming = run.inbox.ask_for(self.name), run.inbox.coming
        if timeout is not None and self.name in coming:  # it has arrived, so it is in time
            await until(lambda: self._is_ready(run) or self.name not in coming)
        if not self._is_ready(run):
            await until(lambda: self._is_ready(run), timeout)
        value: T = self._input.decode(values.first(waiting.popleft().input))
        return value

    def _is_ready(self, run: Run) -> bool:
        if run.closing is not None and run.rules is Rules.ORDERED:
            return False  # the run's outcome is settled, so it would be lost
        waiting = run.inbox.signals[self.name]
        while waiting:
            try:
                self._input.decode(values.first(waiting[0].input))
            except Unreadable:
                return False  # it has blocked the run
            except BadValue as error:  # or any sender could block the run for good
                run.inbox.drop_first(self.name, str(error))
            else:
                return True
        return False

    def pending(self) -> int:
        """How many have arrived and not been received."""
        inbox = current_run("Signal.pending()").inbox
        return len(inbox.signals[self.name]) + inbox.coming.get(self.name, 0)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        return await self.receive()


class Query(Message, Generic[T]):
    def handle(self, handler: Callable[..., T]) -> None:
        """Answer with this from now on. It may take arguments, and must change nothing."""
        _check_plain(handler, "a query's handler")
        current_run("Query.handle()").inbox.queries[self.name] = handler


class Update(Message, Generic[In, Out]):
    def handle(
        self,
        handler: Callable[[In], Awaitable[Out]] | Callable[[In], Out],
        *,
        validate: Callable[[In], object] | None = None,
    ) -> None:
        """An exception from `validate` refuses the update, which then leaves no trace."""
        _check_plain(validate, "a validator")
        handlers = current_run("Update.handle()").inbox.updates
        handlers[self.name] = self._arguments, handler, validate

    def _arguments(self, input: Payloads) -> list[Any]:
        return [self._input.decode(values.first(input))]


def _check_plain(function: object, what: str) -> None:
    if inspect.iscoroutinefunction(function):
        raise TypeError(f"{what} cannot wait for anything, so define it without `async`")
