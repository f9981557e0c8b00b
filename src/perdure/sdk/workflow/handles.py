"""What a workflow holds of the work it started, and of other workflows."""

import asyncio
from collections.abc import Generator
from typing import Any, Generic, TypeVar, overload

from temporalio.api.command.v1 import Command
from temporalio.api.enums.v1 import CommandType, EventType

from perdure.core import limits
from perdure.sdk.event_loop import sites
from perdure.sdk.workflow.calls import CANCEL_INITIATED, Call, ChildCall, cancel_command
from perdure.sdk.workflow.messages import Signal
from perdure.sdk.workflow.run import current_run
from perdure.sdk.workflow.steps import Notice
from perdure.sdk.workflow.waiting import mute

R = TypeVar("R")
T = TypeVar("T")

_SIGNAL_INITIATED = EventType.EVENT_TYPE_SIGNAL_EXTERNAL_WORKFLOW_EXECUTION_INITIATED


class StepHandle(Generic[R]):
    """Awaiting it gives the result. As with a task, cancelling that wait cancels the step."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._watcher: asyncio.Future[R] | None = None

    @property
    def id(self) -> str:
        return self._call.id

    def __repr__(self) -> str:
        return f"<step {self._call.function.name} {self.id}>"

    def __await__(self) -> Generator[Any, None, R]:
        return self._call.outcome().__await__()

    async def result(self) -> R:
        return await self

    def done(self) -> bool:
        return self._call.is_over

    async def cancel(self) -> None:
        """Ask it to stop. Awaiting the handle then raises `Cancelled`, unless it finished first."""
        self._call.cancel()

    @overload
    async def signal(self, signal: Signal[None], /) -> None: ...
    @overload
    async def signal(self, signal: Signal[T], value: T, /) -> None: ...
    async def signal(self, signal: Signal[Any], value: Any = None, /) -> None:
        if not isinstance(self._call, ChildCall):
            raise TypeError(f"{self._call.function.name} is no workflow, and takes no signals")
        await External(self.id).signal(signal, value)

    def _watch(self) -> "asyncio.Future[R]":
        if self._watcher is None:
            self._watcher = asyncio.ensure_future(self._call.outcome())
            self._watcher.add_done_callback(mute)
        return self._watcher


class External:
    """Another workflow, by its id. Each method raises `Failed` if there is no such workflow."""

    def __init__(self, id: str) -> None:
        self.id = limits.check_name("the workflow's id", id)

    @overload
    async def signal(self, signal: Signal[None], /) -> None: ...
    @overload
    async def signal(self, signal: Signal[T], value: T, /) -> None: ...
    async def signal(self, signal: Signal[Any], value: Any = None, /) -> None:
        run = current_run("signal()")
        command = Command(command_type=CommandType.COMMAND_TYPE_SIGNAL_EXTERNAL_WORKFLOW_EXECUTION)
        target = command.signal_external_workflow_execution_command_attributes
        target.namespace, target.execution.workflow_id = run.namespace, self.id
        target.signal_name = Signal._checked(signal).name
        target.input.CopyFrom(signal._encode(value))
        notice = Notice(run, command, _SIGNAL_INITIATED, f"sends {signal.name} to {self.id}")
        notice.signal, notice.size = signal.name, target.input.ByteSize()
        await _deliver(notice)

    async def cancel(self) -> None:
        run = current_run("cancel()")
        command = cancel_command(run.namespace, self.id, is_child=False)
        await _deliver(Notice(run, command, CANCEL_INITIATED, f"cancels {self.id}"))


async def _deliver(notice: Notice) -> None:
    if notice.run.loop.run.is_replaying:
        notice.site = sites.caller()
    notice.run.outbox.add(notice)
    await notice.ended()
    if notice.error is not None:
        raise notice.error


def external(id: str) -> External:
    """Inside a workflow: another workflow, to signal or cancel."""
    return External(id)
