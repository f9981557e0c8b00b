"""What a workflow asks for. A step is a command, then an event, and then perhaps an outcome."""

import asyncio
from typing import Any, ClassVar, Protocol

from temporalio.api.command.v1 import Command
from temporalio.api.common.v1 import Payloads
from temporalio.api.enums.v1 import CommandType, EventType

from perdure.core.time import Span, duration
from perdure.core.workflow.commands.forms import AnyCommand, OtherCommand
from perdure.core.workflow.compact import Event, attributes_of
from perdure.sdk.errors import ExecutionError
from perdure.sdk.event_loop.callbacks import Callback
from perdure.sdk.event_loop.loop import Loop
from perdure.sdk.event_loop.sites import Site


class Sender(Protocol):
    def add(self, step: "Step") -> None: ...

    def forget(self, step: "Step") -> None: ...


class Owner(Protocol):
    """What a step needs of its run."""

    loop: Loop

    @property
    def outbox(self) -> Sender: ...

    def next_id(self) -> str: ...


class Step:
    """On its own, a command whose event is all that there is to it."""

    lane: ClassVar[str] = ""  # the server limits how many steps of a lane are open
    event_type = 0
    event_id = 0
    size = 0  # of its payloads
    site: Site = None
    message: Any = None  # an update's, which goes beside the command
    is_sent = False
    is_over = False
    result: Payloads | None = None
    error: ExecutionError | None = None
    _waiters: "list[asyncio.Future[None]] | None" = None

    def __init__(self, run: Owner, command: Command, event_type: int, label: str) -> None:
        self.run = run
        self.command = command
        self.event_type = event_type
        self._label = label

    def label(self) -> str:
        return self._label

    def is_void(self) -> bool:
        """Whether the command has lost its point before it was sent."""
        return self.is_over

    def as_command(self) -> AnyCommand:
        return OtherCommand(self.command)

    def matches(self, event: Event) -> bool:
        """Given an event of the right type."""
        return True

    def ended(self, kind: Any = asyncio.Future) -> "asyncio.Future[None]":
        """A future for each waiter, so that cancelling one leaves the others."""
        waiter: asyncio.Future[None] = kind(loop=self.run.loop)
        if self.is_over:
            waiter.set_result(None)
        elif self._waiters is None:
            self._waiters = [waiter]
        else:
            self._waiters.append(waiter)
        return waiter

    def end(self, result: Payloads | None = None, error: ExecutionError | None = None) -> None:
        self.is_over, self.result, self.error = True, result, error
        self.run.outbox.forget(self)
        waiters, self._waiters = self._waiters, None
        for waiter in waiters or ():
            if not waiter.done():
                waiter.set_result(None)

    def cancel(self) -> None:
        pass


class Cancellation(Step):
    target: Step

    @classmethod
    def send(cls, target: Step, command: Command, event_type: int) -> None:
        step = cls(target.run, command, event_type, f"cancels what it began ({target.label()})")
        step.target = target
        target.run.outbox.add(step)

    def is_void(self) -> bool:
        return self.target.is_over


class Timer(Step):
    lane = "timer"
    event_type = EventType.EVENT_TYPE_TIMER_STARTED

    def __init__(self, run: Owner, span: Span, callback: Callback) -> None:
        self.run = run
        self._callback = callback
        self._id = run.next_id()
        self.command = Command(command_type=CommandType.COMMAND_TYPE_START_TIMER)
        attributes = self.command.start_timer_command_attributes
        attributes.timer_id = self._id
        attributes.start_to_fire_timeout.CopyFrom(duration(span))

    def label(self) -> str:
        return "starts a timer"

    def matches(self, event: Event) -> bool:
        self._id = attributes_of(event).timer_id
        return True

    def fire(self) -> None:
        self.end()
        self.run.loop.ready.append(self._callback)

    def cancel(self) -> None:
        if self.is_over:
            return
        if not self.is_sent:
            self.end()
        elif self._id:
            command = Command(command_type=CommandType.COMMAND_TYPE_CANCEL_TIMER)
            command.cancel_timer_command_attributes.timer_id, self._id = self._id, ""
            Cancellation.send(self, command, EventType.EVENT_TYPE_TIMER_CANCELED)


class Notice(Step):
    """A signal or a request to cancel, for another workflow."""

    lane = "notice"
    signal = ""

    def matches(self, event: Event) -> bool:
        return bool(getattr(attributes_of(event), "signal_name", "") == self.signal)
