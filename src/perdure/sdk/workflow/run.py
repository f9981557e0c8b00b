"""One run of a workflow function, held in memory between its workflow tasks."""

import asyncio
import random
import sys
import threading
from collections import deque
from collections.abc import Callable, Container
from contextlib import suppress
from contextvars import Context
from typing import Any, TypeVar

from temporalio.api.command.v1 import Command
from temporalio.api.history.v1 import HistoryEvent

from perdure.core.time import SECOND, Instant
from perdure.core.workflow.compact import Event
from perdure.sdk.durations import to_span
from perdure.sdk.functions import Workflow
from perdure.sdk.workflow import endings, guard, sites, swaps, watchdog
from perdure.sdk.workflow.calls import Call
from perdure.sdk.workflow.generators import Generators
from perdure.sdk.workflow.inbox import Inbox
from perdure.sdk.workflow.loop import Callback, Loop
from perdure.sdk.workflow.markers import LocalCall
from perdure.sdk.workflow.outbox import Outbox
from perdure.sdk.workflow.rules import BATCHED_HERE, Rules
from perdure.sdk.workflow.steps import Step, Timer

T = TypeVar("T")

STUCK_AFTER_SECONDS = 2
_UNWINDING_ROUNDS = 50
_DEFAULT_TASK_SECONDS = 10
# Their cycles would keep a run's values in memory, and cost a short run a tenth of its time.
_POINTING_BACK = ("loop", "inbox", "outbox", "calls", "closing", "generators", "_main")


class Run:
    first_event: HistoryEvent
    seed: str
    last_id = 0  # of the events that it has been given
    # Of the latest workflow task: the event that started it, and what that tells the code.
    task_id = 0
    task_time: Instant = 0
    is_told_to_continue = False
    has_asked = False  # for either of those
    engine_time: Instant = 0  # as of its last reply
    value_bytes = 0  # of all that it has been given, and may still hold
    trace_header: Any = None
    is_replaying = False
    has_old_tasks = False
    is_read_only = False
    cancel_requested = False
    is_cancel_due = False
    is_ending = False  # its function has returned or raised
    recorded_patches: Container[int] = ()  # by the task that is being replayed
    closing: Step | None = None
    _main: "asyncio.Task[None]"
    _random: random.Random | None = None
    _last_id = 0

    def __init__(
        self,
        workflow: Workflow[..., Any],
        namespace: str,
        id: str,
        run_id: str,
        stuck_after: float | None = STUCK_AFTER_SECONDS,
        old_rules: Rules = BATCHED_HERE,
    ) -> None:
        """`old_rules` are for the tasks that name none."""
        self.rules = self.old_rules = old_rules
        self.workflow = workflow
        self.namespace = namespace
        self.id = id
        self.run_id = run_id
        self.loop = Loop(self)  # type: ignore[abstract]
        self.outbox = Outbox()
        self.inbox = Inbox(self)
        self.generators = Generators(self)
        self.news: list[Event] = []  # which its next task is to see
        self.new_flags: list[int] = []
        self.calls: dict[Call, None] = {}  # those not over, in order
        self.local_calls: dict[str, LocalCall] = {}
        self.local_news: deque[LocalCall] = deque()  # to begin or to cancel
        self.conditions: dict[asyncio.Future[None], Callable[[], object]] = {}
        self.patches: dict[str, bool] = {}
        # Patches and acceptances, which replay reads from history and does not compare.
        self.notes: list[Command] = []
        self._stuck_after = stuck_after
        assert workflow.function is not None
        self._watch = guard.watch_for(workflow.function)

    def begin(self, event: HistoryEvent) -> None:
        self.first_event = event
        started = event.workflow_execution_started_event_attributes
        self.seed = started.original_execution_run_id or self.run_id
        self.inbox.take_over(started.header)
        self._main = self.loop.create_task(endings.main(self, started.input), context=Context())

    def request_cancel(self) -> None:
        self.cancel_requested = True
        if self.rules is Rules.ORDERED:
            self.is_cancel_due = True
        else:
            self.loop.call_soon(self._main.cancel)

    def _deliver_cancel(self) -> None:
        """It waits for the steps that clean up after an earlier one, or after a cancel scope."""
        if self.loop.scopes is not None and self.loop.scopes.is_cancelling():
            return
        if not self.is_ending and not any(call.is_clean_up for call in self.calls):
            self.is_cancel_due = False
            self._main.cancel()

    def task_timeout(self) -> float:
        started = self.first_event.workflow_execution_started_event_attributes
        return started.workflow_task_timeout.ToTimedelta().total_seconds() or _DEFAULT_TASK_SECONDS

    def reseed(self, seed: str) -> None:
        self.seed = seed
        if self._random is not None:
            self._random.seed(seed)

    def random(self) -> random.Random:
        self.check_writable()
        self._random = self._random or random.Random(self.seed)
        return self._random

    def now(self) -> Instant:
        self.has_asked = True
        return self.task_time

    def should_continue_as_new(self) -> bool:
        self.has_asked = True
        return self.is_told_to_continue

    def elapsed(self) -> float:
        (seconds, micros), began = divmod(self.now(), SECOND), self.first_event.event_time
        return seconds - began.seconds + (micros * 1000 - began.nanos) / 1e9

    def may_be_of_another_python(self) -> bool:
        """Whether a replay that has failed is worth another, by the other old rules."""
        return self.has_old_tasks and self.old_rules is BATCHED_HERE

    def is_closed(self) -> bool:
        return self.closing is not None and self.closing.is_sent

    def check_writable(self) -> None:
        if self.is_read_only:
            raise RuntimeError("a query or a validator can only read the workflow's state")

    def next_id(self) -> str:
        self.check_writable()
        self._last_id += 1
        return str(self._last_id)

    def start_timer(self, seconds: float, callback: Callback) -> Timer:
        timer = Timer(self, to_span(seconds, "the delay") or 1, callback)
        if self.is_replaying:
            timer.site = sites.caller()
        self.outbox.add(timer)
        return timer

    def settle(self) -> None:
        """Run until everything waits. Call it through `enter`."""
        loop = self.loop
        loop.turns += 1
        if loop.scopes is not None and loop.ready:
            loop.scopes.resume()
        while (loop.ready or self.is_cancel_due) and loop.bug is None:
            loop.drain()
            for waiter, condition in self.conditions.items():
                # One at a time, since the task that wakes may undo the next one's condition.
                if not waiter.done() and condition():
                    waiter.set_result(None)
                    break
            if self.is_cancel_due and not loop.ready:
                self._deliver_cancel()
                if not loop.ready:
                    break
        while loop.failed_tasks:
            endings.task_failed(self, loop.failed_tasks.pop(0))

    def settle_and_tidy(self) -> None:
        """In a live task. It also closes the generators that the workflow has dropped."""
        self.settle()
        while self.generators.due and self.closing is None and self.generators.close_dropped():
            self.settle()

    def enter(self, work: Callable[..., T], *args: Any) -> T:
        """Run workflow code on this thread. Raises the workflow's bug, if it shows one."""
        loop, outer, thread = self.loop, asyncio._get_running_loop(), threading.get_ident()
        outer_task = asyncio.current_task(outer) if outer else None
        if outer and outer_task:
            asyncio._leave_task(outer, outer_task)
        is_watched = self._watch.turns_left > 0 and self._watch.begin_turn()
        swaps.engage()
        asyncio._set_running_loop(loop)
        hooks, generators = sys.get_asyncgen_hooks(), self.generators
        sys.set_asyncgen_hooks(generators.on_first_iteration, generators.on_dropped)
        try:
            if self._stuck_after is not None:
                watchdog.watched[thread] = loop, self._stuck_after
            result = work(*args)
        except watchdog.Interrupt:
            pass
        finally:
            watchdog.watched.pop(thread, None)
            sys.set_asyncgen_hooks(*hooks)
            asyncio._set_running_loop(outer)
            swaps.release()
            if is_watched:
                sys.setprofile(None)
            if outer and outer_task:
                asyncio._enter_task(outer, outer_task)
        if loop.bug is not None:
            raise loop.bug
        return result

    def discard(self) -> None:
        """Unwind its tasks now. Left to the collector, they could do so inside another run."""
        self.is_replaying = self.loop.is_unwinding = True
        if self.loop.tasks or self.generators.begun:
            self.loop.bug = None
            with suppress(Exception):
                self.enter(self._unwind)
        if not self.loop.tasks:  # so nothing can use these
            for name in _POINTING_BACK:
                vars(self).pop(name, None)

    def _unwind(self) -> None:
        loop = self.loop
        for _ in range(_UNWINDING_ROUNDS):
            for task in list(loop.tasks):
                task._log_destroy_pending = False  # type: ignore[attr-defined]
                task.cancel()
            loop.drain()
            if not loop.tasks and not self.generators.discard():
                return
        for task in list(loop.tasks):
            with suppress(Exception):
                task.get_coro().close()
