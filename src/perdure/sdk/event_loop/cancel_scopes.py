"""Makes anyio's cancel scopes fit for replay. Nothing here imports anyio.

A scope cancels its tasks in the order of their addresses, so their wake-ups are held and sorted.
It then polls them with `call_soon` until they end, which would keep the workflow from ever waiting
for history. So polls run only as long as something else does.
"""

from asyncio import Future
from collections import deque
from collections.abc import Callable
from typing import Any

from perdure.sdk.event_loop.callbacks import Callback


def is_scope_cancel(message: object) -> bool:
    return isinstance(message, str) and message.startswith("Cancelled via cancel scope")


def is_poll(function: object) -> bool:
    return getattr(function, "__qualname__", "") == "CancelScope._deliver_cancellation"


class CancelScopes:
    def __init__(self, ready: "deque[Callback]", call_soon: Callable[..., object]) -> None:
        self._ready = ready
        self._call_soon = call_soon
        self._polls: list[Callback] = []
        self._held: list[tuple[int, list[Callback]]] = []
        self._is_due = False
        self.unwinding: list[Future[Any]] = []  # a task, for each cancel that no scope has caught

    def is_cancelling(self) -> bool:
        """Another cancel would now be taken for the scope's own, and be caught with it."""
        self.unwinding = [task for task in self.unwinding if not task.done()]
        return bool(self.unwinding)

    def hold_wake_ups(self, task_number: int, ready_before: int) -> None:
        """Of a task that has just been cancelled."""
        added = [self._ready.pop() for _ in range(len(self._ready) - ready_before)]
        if added:
            self._held.append((task_number, added[::-1]))

    def add_poll(self, poll: "Callback") -> None:
        self._polls.append(poll)
        self.resume()

    def resume(self) -> None:
        if not self._is_due and (self._polls or self._held):
            self._is_due = True
            self._call_soon(self._pass)

    def _pass(self) -> None:
        self._release()
        polls, self._polls = self._polls, []
        for poll in polls:
            poll.run()
        self._release()
        self._is_due = False
        if self._ready:
            self.resume()

    def _release(self) -> None:
        for _, wake_ups in sorted(self._held, key=lambda held: held[0]):
            self._ready.extend(wake_ups)
        self._held.clear()
