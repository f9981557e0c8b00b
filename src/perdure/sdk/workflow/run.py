"""One run of a workflow function, held in memory between its workflow tasks."""

import asyncio
import logging
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import Any, TypeVar, cast

from temporalio.api.common.v1 import Payloads
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.query.v1 import WorkflowQuery, WorkflowQueryResult

from perdure.sdk.definitions import carrying
from perdure.sdk.definitions.functions import Workflow
from perdure.sdk.errors import BadValue
from perdure.sdk.event_loop.loop import Loop
from perdure.sdk.event_loop.rules import BATCHED_HERE, Rules
from perdure.sdk.workflow import endings, guard, swaps, watchdog
from perdure.sdk.workflow.generators import Generators
from perdure.sdk.workflow.inbox import Inbox, failed_query
from perdure.sdk.workflow.state import RunState

log = logging.getLogger("perdure.workflow")

T = TypeVar("T")

STUCK_AFTER_SECONDS = 2
_UNWINDING_ROUNDS = 50
# Their cycles would keep a run's values in memory, and cost a short run a tenth of its time.
_POINTING_BACK = (
    "loop",
    "inbox",
    "outbox",
    "calls",
    "closing",
    "generators",
    "changed_maps",
    "_main",
)


class Run(RunState):
    _main: "asyncio.Task[None]"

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
        super().__init__(workflow, namespace, id, run_id, old_rules)
        self.inbox = Inbox(self)
        self.generators = Generators(self)
        self._stuck_after = stuck_after
        assert workflow.function is not None
        self._watch = guard.watch_for(workflow.function)

    def begin(self, event: HistoryEvent) -> None:
        self.first_event = event
        started = event.workflow_execution_started_event_attributes
        self.seed = started.original_execution_run_id or self.run_id
        self.inbox.take_over(started.header)
        self.variables, self.carried = Context(), carrying.carried_in(started.header)
        if self.carried is not None:
            self.variables.run(self.carry.restore, self.carried)
        self._main = self.loop.create_task(self._call(started.input), context=self.variables.copy())

    async def _call(self, input: Payloads) -> None:
        workflow, generators = self.workflow, self.generators
        assert workflow.function is not None
        try:
            args, kwargs = workflow.signature.decode(input.SerializeToString())
        except BadValue as error:  # the caller's mistake, which no redeploy would mend
            return endings.fail(self, error)
        try:
            try:
                result = await workflow.function(*args, **kwargs)
            finally:
                self.is_ending = True
                if generators.begun and self.rules is Rules.ORDERED and not self.loop.is_unwinding:
                    await generators.close_all()
            endings.complete(self, workflow.signature.encode_result(result))
            if unread := self.inbox.unread():
                log.warning("%s returned with unread signals: %s", self.id, ", ".join(unread))
        except BaseException as error:
            await endings.end_by(self, error)

    def answer(self, query: WorkflowQuery) -> WorkflowQueryResult:
        try:
            return self.variables.copy().run(self.enter, self.inbox.answer, query)
        except Exception as error:
            self.loop.bug = None  # it changed nothing, so it fails alone
            return failed_query(error)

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


def current_run(what: str, advice: str = "") -> Run:
    loop = asyncio._get_running_loop()
    if type(loop) is not Loop:
        raise RuntimeError(f"{what} works only inside a workflow. {advice}".strip())
    return cast(Run, loop.run)
