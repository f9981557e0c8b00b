"""A worker's workflow tasks: bring the run up to date, let it go on, and report."""

import asyncio
import contextvars
import difflib
import logging
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from temporalio.api.enums.v1 import TaskQueueKind
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice import v1 as api
from temporalio.api.workflowservice.v1 import PollWorkflowTaskQueueResponse as Task

from perdure.core.errors import InvalidArgument, Refusal
from perdure.core.failures import headline
from perdure.sdk import failures, outcomes, tracing
from perdure.sdk.connection import Connection
from perdure.sdk.errors import NonDeterministic, Stuck, for_logs
from perdure.sdk.functions import Workflow
from perdure.sdk.worker.catalogue import AnyActivity
from perdure.sdk.workflow import history, playback, reports
from perdure.sdk.workflow.local import Bench, LocalActivities
from perdure.sdk.workflow.rules import BATCHED_ELSEWHERE, BATCHED_HERE, ORDERED_FLAG, Rules
from perdure.sdk.workflow.run import Run

log = logging.getLogger("perdure.worker")

_STICKY_SECONDS = 5  # how long a task waits for this worker, before any may take it
_TASKS_BETWEEN_PAUSES = 100  # of a replay, so that the application's loop gets its turns


@dataclass(frozen=True)
class Settings:
    identity: str
    cache: int
    concurrency: int
    threads: int
    stuck_after: float | None
    on_bug: Callable[[str, Exception], object] | None
    activities: dict[str, dict[str, AnyActivity]]  # by queue, for local calls by name


class Server:
    """Serves one queue. A run's tasks go one at a time, and it leaves the cache meanwhile."""

    def __init__(
        self,
        connection: Connection,
        queue: str,
        sticky_queue: str,
        workflows: dict[str, Workflow[..., Any]],
        settings: Settings,
    ) -> None:
        self._connection = connection
        self._workflows = workflows
        self._settings = settings
        self._loop = asyncio.get_running_loop()
        self._variables = contextvars.copy_context()
        self._cache: OrderedDict[str, Run] = OrderedDict()
        self._waiting: dict[str, deque[Task]] = {}  # has an entry while a run is being served
        self._locals: dict[Run, LocalActivities] = {}
        self._bench = Bench(settings.activities, settings.concurrency, settings.threads)
        self.stuck_types: set[str] = set()
        self._is_stopping = False
        self.running: set[asyncio.Task[None]] = set()
        completion = api.RespondWorkflowTaskCompletedRequest(
            namespace=connection.namespace, identity=settings.identity
        )
        completion.sdk_metadata.lang_used_flags.append(ORDERED_FLAG)
        self._parting_completion = completion.SerializeToString()
        completion.return_new_workflow_task = True
        if settings.cache:
            sticky = completion.sticky_attributes
            sticky.schedule_to_start_timeout.seconds = _STICKY_SECONDS
            sticky.worker_task_queue.kind = TaskQueueKind.TASK_QUEUE_KIND_STICKY
            sticky.worker_task_queue.name, sticky.worker_task_queue.normal_name = (
                sticky_queue,
                queue,
            )
        self._completion = completion.SerializeToString()

    def take(self, task: Task) -> None:
        run_id = task.workflow_execution.run_id
        if run_id in self._waiting:
            self._waiting[run_id].append(task)
        else:
            self._waiting[run_id] = deque((task,))
            self._serve_soon(run_id)

    def lend(self, run_id: str, activity_id: str) -> Run | None:
        """The run, if that activity is all that it waits for. Its tasks wait for `take_back`."""
        run = self._cache.get(run_id)
        if run is None or run_id in self._waiting or self._is_stopping:
            return None
        if run.workflow.name in self.stuck_types or not playback.can_run_ahead(run, activity_id):
            return None
        self._waiting[run_id] = deque()
        return self._cache.pop(run_id)

    def take_back(self, run: Run, is_fit: bool) -> None:
        if is_fit:
            self._cache[run.run_id] = run
        else:
            self._discard(run)
        if self._waiting[run.run_id]:
            self._serve_soon(run.run_id)
        else:
            del self._waiting[run.run_id]

    def stop(self) -> None:
        self._is_stopping = True
        self._completion = self._parting_completion
        for local in self._locals.values():
            local.may_begin = False

    def interrupt(self) -> None:
        for local in self._locals.values():
            local.interrupt()

    def close(self) -> None:
        for task in self.running:
            task.cancel()
        while self._cache:
            self._discard(self._cache.popitem()[1])
        self._bench.threads.shutdown(wait=False)

    def _serve_soon(self, run_id: str) -> None:
        variables = self._variables.copy()  # local activities must not see the caller's
        self.running.add(self._loop.create_task(self._serve(run_id), context=variables))

    async def _serve(self, run_id: str) -> None:
        waiting, cache = self._waiting[run_id], self._cache
        run = cache.pop(run_id, None)
        try:
            while waiting:
                run = await self._serve_task(waiting.popleft(), run)
            if run is not None:
                cache[run_id] = run
                if len(cache) > self._settings.cache:
                    self._discard(cache.popitem(last=False)[1])
        finally:
            del self._waiting[run_id]
            self.running.discard(asyncio.current_task())

    async def _serve_task(
        self, task: Task, run: Run | None, first_error: Exception | None = None
    ) -> Run | None:
        """Gives the run back if it is fit to keep. `first_error` is from an earlier replay."""
        began, is_query, is_kept = self._loop.time(), task.HasField("query"), False
        previous = task.previous_started_event_id
        # A query can be overtaken by a step that ran ahead. The later state answers it as well.
        if run is not None and (run.task_id < previous if is_query else run.task_id != previous):
            self._discard(run)
            run = None
        try:
            if run is None:
                run = self._new_run(task, BATCHED_ELSEWHERE if first_error else BATCHED_HERE)
            if is_query:
                is_kept = await self._serve_query(task, run)
            else:
                await self._advance(task, run)
                if run.local_news or run.local_calls:
                    await self._local_activities(run).advance(began)
                is_kept = await self._complete(task, run)
        except asyncio.CancelledError:
            self._report_soon(task, RuntimeError("the worker stopped during the workflow task"))
            raise
        except Exception as error:
            if run and isinstance(error, NonDeterministic) and run.may_be_of_another_python():
                return await self._serve_task(task, None, error)
            await self._report_bug(task, first_error or error)
        finally:
            if run is not None and not is_kept:
                self._discard(run)
        return run if is_kept else None

    def _new_run(self, task: Task, old_rules: Rules) -> Run:
        name, execution = task.workflow_type.name, task.workflow_execution
        if name not in self._workflows:
            close = difflib.get_close_matches(name, self._workflows, n=1)
            advice = f"did you mean {close[0]!r}?" if close else f"it has {list(self._workflows)}"
            raise LookupError(f"this worker has no workflow {name!r}; {advice:.500}")
        address = self._connection.namespace, execution.workflow_id, execution.run_id
        return Run(self._workflows[name], *address, self._settings.stuck_after, old_rules)

    async def _advance(self, task: Task, run: Run) -> None:
        events: Sequence[HistoryEvent] = task.history.events
        if task.next_page_token or not events or events[0].event_id != run.task_id + 1:
            events = await history.for_task(self._connection, task, run.task_id)
        if self.stuck_types and run.workflow.name in self.stuck_types:
            # It has held up the application's loop once, and would again on each retry.
            await self._replay_aside(run, events)
            await asyncio.to_thread(playback.run_task, run, events[-1], task.messages)
            return
        for count, _ in enumerate(playback.catch_up(run, events), 1):
            if not count % _TASKS_BETWEEN_PAUSES:
                await asyncio.sleep(0)
        playback.run_task(run, events[-1], task.messages)

    async def _replay_aside(self, run: Run, events: Sequence[HistoryEvent]) -> None:
        await asyncio.to_thread(deque, playback.catch_up(run, events), 0)

    async def _serve_query(self, task: Task, run: Run) -> bool:
        was_cached = bool(run.task_id)
        if not was_cached:
            events = await history.for_task(self._connection, task, 0)
            await self._replay_aside(run, playback.completed_part(events))
        result = run.inbox.answer(task.query)
        with suppress(Refusal):  # the caller has gone
            await self._connection.call(reports.answer(self._connection.namespace, task, result))
        return was_cached

    def _local_activities(self, run: Run) -> LocalActivities:
        if run not in self._locals:
            self._locals[run] = LocalActivities(run, self._bench)
            self._locals[run].may_begin = not self._is_stopping
        return self._locals[run]

    async def _complete(self, task: Task, run: Run) -> bool:
        request = self.answer(run)
        request.task_token = task.task_token
        for id, query in task.queries.items():
            request.query_results[id].CopyFrom(run.inbox.answer(query))
        try:
            reply = await self._connection.call(request)
        except Refusal as refusal:
            # Otherwise the task has timed out, or news came as the run was about to close.
            if isinstance(refusal, InvalidArgument) and str(refusal) != "UnhandledCommand":
                raise
            return False
        return self.take_reply(run, reply)

    def answer(self, run: Run) -> api.RespondWorkflowTaskCompletedRequest:
        request = api.RespondWorkflowTaskCompletedRequest.FromString(self._completion)
        playback.fill(run, request)
        if spans := tracing.spans():
            spans.pass_on(run, request.commands)
        if run.outbox.is_cut_short or (run.local_calls and not run.is_closed()):
            request.force_create_new_workflow_task = True
            request.return_new_workflow_task |= bool(self._locals.get(run))
        return request

    def take_reply(self, run: Run, reply: api.RespondWorkflowTaskCompletedResponse) -> bool:
        """Gives whether the run is worth keeping."""
        if run.is_closed():
            outcomes.note_close(run.workflow.name, run.id, run.first_event, run.closing)
            if spans := tracing.spans():
                spans.note_close(run)
        run.task_id = reply.reset_history_event_id or run.task_id
        if reply.HasField("workflow_task"):
            self._waiting[run.run_id].append(reply.workflow_task)
            return bool(self._settings.cache or run.local_calls)
        return not (run.is_closed() or run.local_calls)

    async def _report_bug(self, task: Task, error: Exception) -> None:
        name, id = task.workflow_type.name, task.workflow_execution.workflow_id
        if isinstance(error, Stuck):
            self.stuck_types.add(name)
        failure = failures.to_failure(error)
        text = for_logs(failures.format_traceback(failure) or headline(failure))
        self._connection.warn((name, type(error)), "%s (id %s) is blocked: %s", name, id, text)
        with suppress(Refusal):  # the task times out instead
            await self._connection.call(self._failure_report(task, error))
        if self._settings.on_bug is not None:
            self._settings.on_bug(id, error)

    def _report_soon(self, task: Task, error: Exception) -> None:
        with suppress(Refusal):
            sent = self._connection.send(self._failure_report(task, error))
            sent.add_done_callback(lambda reply: reply.exception())

    def _failure_report(self, task: Task, error: Exception) -> Any:
        return reports.failure(self._connection.namespace, self._settings.identity, task, error)

    def _discard(self, run: Run) -> None:
        if (local := self._locals.pop(run, None)) is not None:
            local.close()
        run.discard()
