"""A worker's workflow tasks: bring the run up to date, let it go on, and report.

When an activity ends on the worker that holds its run, the run goes on at once, ahead of the
engine. The result is committed with the commands that follow from it, and no step begins before.
"""

import asyncio
import difflib
import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from temporalio.api.common.v1 import Payloads

from perdure.core.errors import InvalidArgument, Refusal
from perdure.core.failures import headline
from perdure.core.time import SECOND
from perdure.core.workflow.commands.forms import Completion
from perdure.core.workflow.compact import Event
from perdure.protocol.builds import Decline
from perdure.protocol.messages import Task
from perdure.protocol.workflows import Advance, Advanced, StepResult, WorkflowTask
from perdure.sdk.client import history
from perdure.sdk.client.connection import Connection
from perdure.sdk.converter import failures
from perdure.sdk.definitions.functions import Workflow
from perdure.sdk.errors import NonDeterministic, Stuck, for_logs
from perdure.sdk.event_loop.rules import BATCHED_ELSEWHERE, BATCHED_HERE, ORDERED_FLAG, Rules
from perdure.sdk.telemetry import outcomes, tracing
from perdure.sdk.worker.catalogue import AnyActivity
from perdure.sdk.worker.surroundings import Surroundings
from perdure.sdk.worker.workflows.cache import RunCache
from perdure.sdk.worker.workflows.local import Bench, LocalActivities
from perdure.sdk.workflow import playback, reports
from perdure.sdk.workflow.calls import InputNeeded
from perdure.sdk.workflow.run import Run

log = logging.getLogger("perdure.worker")

_STICKY_TIMEOUT = 5 * SECOND  # how long a task waits for this worker, before any may take it
_TASKS_BETWEEN_PAUSES = 100  # of a replay, so that the application's loop gets its turns
_FEWEST_CAUTIOUS_STEPS = 50
_MOST_RESULTS = 200
_MOST_RESULT_BYTES = 4 * 1024 * 1024


class _Result(NamedTuple):
    task: Task
    value: Payloads
    began: int  # by the monotonic clock, in nanoseconds
    is_taken: "asyncio.Future[bool] | None"


class _Mail:
    """What waits for a run while it is being served."""

    __slots__ = ("is_quick", "results", "tasks")

    def __init__(self) -> None:
        self.tasks: deque[WorkflowTask] = deque()
        self.results: list[_Result] = []
        self.is_quick = False  # it is only waiting for the engine, so results may wait for it

    def turn_away(self) -> None:
        """Their attempts report them in the ordinary way."""
        _tell(self.results, False)
        self.results = []


def _tell(results: list[_Result], is_taken: bool) -> None:
    for result in results:
        if result.is_taken is not None and not result.is_taken.done():
            result.is_taken.set_result(is_taken)


def _end_trial(task: WorkflowTask, run: Run) -> None:
    if run.is_on_trial and task.dropped is not None:
        run.inbox.check_dropped(task.dropped)
    run.is_on_trial = False


@dataclass(frozen=True)
class Settings:
    identity: str
    build: str
    cache: int | None
    concurrency: int
    threads: int
    stuck_after: float | None
    on_bug: Callable[[str, Exception], object] | None
    activities: dict[str, dict[str, AnyActivity]]  # by queue, for local calls by name
    surroundings: Surroundings


class Server:
    """Serves one queue. A run's tasks go one at a time, and it leaves the cache meanwhile."""

    def __init__(
        self,
        connection: Connection,
        sticky_queue: str,
        workflows: dict[str, Workflow[..., Any]],
        settings: Settings,
        lease: int,
    ) -> None:
        self._connection = connection
        self._workflows = workflows
        self._settings = settings
        self._lease = lease
        self._loop = asyncio.get_running_loop()
        self._variables = settings.surroundings.carry.cleared()
        self._cache = RunCache(settings.cache)
        self._mail: dict[str, _Mail] = {}  # has an entry while a run is being served
        self._locals: dict[Run, LocalActivities] = {}
        self._bench = Bench(
            settings.activities, settings.concurrency, settings.threads, settings.surroundings
        )
        self._stuck_types: set[str] = set()
        self._cautious_steps: dict[str, int] = {}  # how many more of a type do not run ahead
        self._is_stopping = False
        self.running: set[asyncio.Task[None]] = set()
        self.sticky_queue = sticky_queue
        self.on_room: Callable[[], None] | None = None

    def room(self, most: int) -> int:
        return self._cache.room(most, len(self._mail))

    def take(self, task: WorkflowTask) -> None:
        if task.run_id not in self._mail:
            self._mail[task.run_id] = _Mail()
            self._serve_soon(task.run_id, self._cache.take(task.run_id))
        self._mail[task.run_id].tasks.append(task)

    def holds(self, run_id: str) -> bool:
        return run_id in self._cache or run_id in self._mail

    async def take_result(self, run_id: str, task: Task, value: Payloads, began: int) -> bool:
        """If this gives False, the result must still be reported. A real task then follows."""
        if (mail := self._mail.get(run_id)) is not None:
            if not mail.is_quick:
                return False
            is_taken: asyncio.Future[bool] = self._loop.create_future()
            mail.results.append(_Result(task, value, began, is_taken))
            return await is_taken
        run = self._cache.take(run_id)
        assert run is not None
        mail = self._mail[run_id] = _Mail()
        mail.results.append(_Result(task, value, began, None))
        try:
            if len(run.calls) > 1:
                mail.is_quick = True
                await asyncio.sleep(0)  # for others that have ended at the same time
            held, run = run, None
            run, was_taken = await self._run_ahead(held, mail)
        finally:
            if mail.tasks or mail.results:
                self._serve_soon(run_id, run)
            else:
                self._put_back(run_id, run)
        return was_taken

    def stop(self) -> None:
        self._is_stopping = True
        for local in self._locals.values():
            local.may_begin = False

    def interrupt(self) -> None:
        for local in self._locals.values():
            local.interrupt()

    def close(self) -> None:
        for task in self.running:
            task.cancel()
        for run in self._cache.drain():
            self._discard(run)
        self._bench.threads.shutdown(wait=False)

    def _serve_soon(self, run_id: str, run: Run | None) -> None:
        variables = self._variables.copy()  # local activities must not see the caller's
        self.running.add(self._loop.create_task(self._serve(run_id, run), context=variables))

    async def _serve(self, run_id: str, run: Run | None) -> None:
        mail = self._mail[run_id]
        try:
            while mail.tasks or mail.results:
                held, run, mail.is_quick = run, None, False
                if mail.tasks or held is None:
                    mail.turn_away()
                    run = await self._serve_task(mail.tasks.popleft(), held) if mail.tasks else None
                else:
                    run, _ = await self._run_ahead(held, mail)
        finally:
            mail.turn_away()
            self._put_back(run_id, run)
            self.running.discard(asyncio.current_task(self._loop))

    def _put_back(self, run_id: str, run: Run | None) -> None:
        del self._mail[run_id]
        if run is not None:
            for evicted in self._cache.put(run) or ():
                self._discard(evicted)
        elif self.on_room is not None:
            self.on_room()

    def _may_run_ahead(self, run: Run, results: list[_Result]) -> bool:
        name, open = run.workflow.name, run.outbox.open
        if left := self._cautious_steps.get(name):
            self._cautious_steps[name] = left - 1
        if left or self._is_stopping or name in self._stuck_types:
            return False
        return playback.can_run_ahead(run) and all(one.task.event_id in open for one in results)

    async def _run_ahead(self, run: Run, mail: _Mail) -> tuple[Run | None, bool]:
        """Gives the run if it is fit to keep, and whether the engine has taken the first result."""
        if mail.tasks or not self._may_run_ahead(run, mail.results):
            mail.turn_away()
            return run, False
        steps, values, size = [], [], 0
        for one in mail.results[:_MOST_RESULTS]:
            if size < _MOST_RESULT_BYTES:
                steps.append(StepResult(one.task.token, one.value))
                values.append((one.task.event_id, encoded := one.value.SerializeToString()))
                size += len(encoded)
        results, mail.results = mail.results[: len(steps)], mail.results[len(steps) :]
        now = results[0].task.started_at + (time.monotonic_ns() - results[0].began) // 1000
        last_id, is_taken, is_kept, mail.is_quick = run.last_id, False, False, True
        try:
            playback.run_ahead(run, values, max(now, run.engine_time))
            told = (run.task_time, run.is_told_to_continue) if run.has_asked else None
            about = run.namespace, run.run_id, self._lease, self._completion(run)
            reply = await self._connection.send(
                Advance(*about, b"", last_id, steps, told), None, self._loop
            )
            is_taken = True
            is_kept = self._take_reply(run, reply)
        except Stuck:
            self._stuck_types.add(run.workflow.name)
        except Refusal:
            # The code has seen things in another order than history has them, and only a replay
            # undoes that. So many steps then wait for their tasks that replays stay a small share.
            self._cautious_steps[run.workflow.name] = max(last_id, _FEWEST_CAUTIOUS_STEPS)
        except Exception:
            log.debug("the real task will meet this again, and report it", exc_info=True)
        finally:
            _tell(results, is_taken)
            if not is_kept:
                self._discard(run)
        return run if is_kept else None, is_taken

    async def _serve_task(
        self,
        task: WorkflowTask,
        run: Run | None,
        first_error: Exception | None = None,
        with_inputs: bool = False,
    ) -> Run | None:
        """Gives the run back if it is fit to keep. `first_error` is from an earlier replay."""
        began, is_query, is_kept = self._loop.time(), task.query is not None, False
        previous = task.previous_started_id
        # A query can be overtaken by a step that ran ahead. The later state answers it as well.
        if run is not None and (run.task_id < previous if is_query else run.task_id != previous):
            self._discard(run)
            run = None
        try:
            if run is None:
                if task.type not in self._workflows:
                    await self._load(task.type)
                run = self._new_run(
                    task, BATCHED_ELSEWHERE if first_error else BATCHED_HERE, with_inputs
                )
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
        except InputNeeded:
            return await self._serve_task(task, None, first_error, True)
        except Exception as error:
            if run and isinstance(error, NonDeterministic) and run.may_be_of_another_python():
                return await self._serve_task(task, None, error, with_inputs)
            if not await self._hands_back(task, first_error or error):
                await self._report_bug(task, first_error or error)
        finally:
            if run is not None and not is_kept:
                self._discard(run)
        return run if is_kept else None

    async def _hands_back(self, task: WorkflowTask, error: Exception) -> bool:
        """Whether another build gets the task, on which this one has failed."""
        if task.query is not None or not task.previous_started_id or isinstance(error, Refusal):
            return False
        about = self._connection.namespace, task.token, self._settings.build
        try:
            reply = await self._connection.call(Decline(*about, failures.to_failure(error)))
        except Refusal:
            return False
        if reply.is_handed_back:
            log.debug("%s (id %s) stays with another build: %s", task.type, task.id, error)
        return bool(reply.is_handed_back)

    async def try_replay(self, task: WorkflowTask, with_inputs: bool = False) -> Exception | None:
        """What stops this code from replaying a run, if anything does."""
        await self._load(task.type)
        with_inputs |= self._connection.has_codec
        events = playback.completed_part(
            await history.for_task(self._connection, task, 0, with_inputs)
        )
        first_error = None
        for old_rules in (BATCHED_HERE, BATCHED_ELSEWHERE):
            run = self._new_run(task, old_rules, with_inputs)
            try:
                await self._replay_aside(run, events)
                playback.check_all_matched(run)
                _end_trial(task, run)
                error = None
            except Exception as raised:
                error = first_error = first_error or raised
            self._discard(run)  # but not when cancelled, since the thread is still in it
            if isinstance(error, InputNeeded):
                return await self.try_replay(task, True)
            if not (isinstance(error, NonDeterministic) and run.may_be_of_another_python()):
                break
        return error

    async def _load(self, type: str) -> None:
        """For workflows whose code is stored, and not given to the worker."""

    def _new_run(self, task: WorkflowTask, old_rules: Rules, with_inputs: bool) -> Run:
        name = task.type
        if name not in self._workflows:
            close = difflib.get_close_matches(name, self._workflows, n=1)
            advice = f"did you mean {close[0]!r}?" if close else f"it has {list(self._workflows)}"
            raise LookupError(f"this worker has no workflow {name!r}; {advice:.500}")
        address = self._connection.namespace, task.id, task.run_id
        run = Run(self._workflows[name], *address, self._settings.stuck_after, old_rules)
        run.is_on_trial = task.build not in ("", self._settings.build)
        run.reads_inputs = (
            with_inputs or self._connection.has_codec
        )  # a digest is of what is stored
        run.carry = self._settings.surroundings.carry
        return run

    async def _advance(self, task: WorkflowTask, run: Run) -> None:
        events = await history.for_task(self._connection, task, run.last_id, run.reads_inputs)
        if run.workflow.name in self._stuck_types:
            # It has held up the application's loop once, and would again on each retry.
            await self._replay_aside(run, events)
            _end_trial(task, run)
            await asyncio.to_thread(playback.run_task, run, events[-1], task.messages)
            return
        for count, _ in enumerate(playback.catch_up(run, events), 1):
            if not count % _TASKS_BETWEEN_PAUSES:
                await asyncio.sleep(0)
        _end_trial(task, run)
        playback.run_task(run, events[-1], task.messages)

    async def _replay_aside(self, run: Run, events: Sequence[Event]) -> None:
        await asyncio.to_thread(deque, playback.catch_up(run, events), 0)

    async def _serve_query(self, task: WorkflowTask, run: Run) -> bool:
        was_cached = bool(run.task_id)
        if not was_cached:
            events = await history.for_task(self._connection, task, 0, run.reads_inputs)
            await self._replay_aside(run, playback.completed_part(events))
        assert task.query is not None
        result = run.answer(task.query)
        with suppress(Refusal):  # the caller has gone
            await self._connection.call(reports.answer(self._connection.namespace, task, result))
        return was_cached

    def _local_activities(self, run: Run) -> LocalActivities:
        if run not in self._locals:
            self._locals[run] = LocalActivities(run, self._bench)
            self._locals[run].may_begin = not self._is_stopping
        return self._locals[run]

    async def _complete(self, task: WorkflowTask, run: Run) -> bool:
        completion = self._completion(run)
        for id, query in task.queries.items():
            completion.query_results[id] = run.answer(query)
        self._mail[run.run_id].is_quick = True
        try:
            request = Advance(run.namespace, run.run_id, self._lease, completion, task.token)
            reply = await self._connection.call(request)
        except Refusal as refusal:
            # Otherwise the task has timed out, or news came as the run was about to close.
            if isinstance(refusal, InvalidArgument) and str(refusal) != "UnhandledCommand":
                raise
            return False
        return self._take_reply(run, reply)

    def _completion(self, run: Run) -> Completion:
        stays = not self._is_stopping
        sticky = self.sticky_queue if stays and self._cache.is_enabled else ""
        completion = Completion(
            self._settings.identity, sticky, _STICKY_TIMEOUT, [], (ORDERED_FLAG,), stays
        )
        completion.build = self._settings.build
        completion.is_pinned = run.workflow.given.get("pinned", False)
        playback.fill(run, completion)
        if spans := tracing.spans():
            spans.pass_on(run, completion.commands)
        if run.outbox.is_cut_short or (run.local_calls and not run.is_closed()):
            completion.forces_next = True
            completion.takes_next |= bool(self._locals.get(run))
        return completion

    def _take_reply(self, run: Run, reply: Advanced) -> bool:
        """Gives whether the run is worth keeping."""
        if run.is_closed():
            outcomes.note_close(run.workflow.name, run.id, run.first_event, run.closing)
            if spans := tracing.spans():
                spans.note_close(run)
            return False
        run.task_id, run.last_id, run.engine_time = reply.task_id, reply.last_id, reply.now
        for event in reply.events:
            playback.apply(run, event)
        if reply.task is not None:
            self._mail[run.run_id].tasks.append(reply.task)
            return self._cache.is_enabled or bool(run.local_calls)
        return not run.local_calls

    async def _report_bug(self, task: WorkflowTask, error: Exception) -> None:
        name, id = task.type, task.id
        if isinstance(error, Stuck):
            self._stuck_types.add(name)
        failure = failures.to_failure(error)
        text = for_logs(failures.format_traceback(failure) or headline(failure))
        self._connection.warn((name, type(error)), "%s (id %s) is blocked: %s", name, id, text)
        with suppress(Refusal):  # the task times out instead
            await self._connection.call(self._failure_report(task, error))
        if self._settings.on_bug is not None:
            self._settings.on_bug(id, error)

    def _report_soon(self, task: WorkflowTask, error: Exception) -> None:
        with suppress(Refusal):
            sent = self._connection.send(self._failure_report(task, error))
            sent.add_done_callback(lambda reply: reply.exception())

    def _failure_report(self, task: WorkflowTask, error: Exception) -> Any:
        return reports.failure(self._connection.namespace, self._settings.identity, task, error)

    def _discard(self, run: Run) -> None:
        if (local := self._locals.pop(run, None)) is not None:
            local.close()
        run.discard()
