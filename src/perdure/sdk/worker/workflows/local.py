"""Runs a workflow's local activities on the worker's event loop, with retries and timeouts."""

import asyncio
import contextvars
import functools
import inspect
import time
from collections import deque
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import Any

from temporalio.api.common.v1 import Payload, Payloads
from temporalio.api.failure.v1 import Failure

from perdure.core import failures
from perdure.core.activity.state import ActivityInput, Owner
from perdure.core.retry import RetryStop
from perdure.core.stream.state import LOGS, Write
from perdure.core.time import NEVER, SECOND, Instant, read_span
from perdure.protocol.messages import Task
from perdure.sdk import activity_context
from perdure.sdk.activity_context import Context
from perdure.sdk.definitions.functions import Activity, Function
from perdure.sdk.errors import Fail
from perdure.sdk.telemetry import outcomes, tracing
from perdure.sdk.worker import endings, logs, namesakes
from perdure.sdk.worker.catalogue import AnyActivity
from perdure.sdk.worker.surroundings import Surroundings
from perdure.sdk.workflow import log_records
from perdure.sdk.workflow.markers import LocalCall, LocalOutcome
from perdure.sdk.workflow.run import Run

# Other commands wait this long for local activities, before the task is completed without them.
_PATIENCE_SECONDS = 0.05
_UNKNOWN = "UnknownActivity"


class Bench:
    """What the local activities of a queue's workflows share."""

    def __init__(
        self,
        queues: dict[str, dict[str, AnyActivity]],
        size: int,
        threads: int,
        surroundings: Surroundings,
    ) -> None:
        self.surroundings = surroundings
        self._queues = queues
        self.threads = ThreadPoolExecutor(threads, "perdure-local")
        self.slots = asyncio.Semaphore(size)
        self.free_threads = asyncio.Semaphore(threads)

    def find(self, function: Function[..., Any]) -> AnyActivity:
        """A `remote` name, or a method without its instance, is looked up in the worker."""
        name, own_queue = function.name, self._queues.get(function.scheduling.queue, {})
        named = [known[name] for known in self._queues.values() if name in known]
        found = [one for one in named if namesakes.stands_for(one, function)]
        if own_queue.get(name) in found:
            found = [own_queue[name]]
        if found and found[0].given.get("is_replacement"):  # under perdure.testing
            return found[0]
        if isinstance(function, Activity) and not function.needs_instance:
            return function
        if not found:
            raise Fail(f"this worker has no activity {name!r} to run locally", type=_UNKNOWN)
        if any(one.function != found[0].function for one in found):
            why = "on several queues; choose one with .options(queue=...)"
            raise Fail(f"this worker has an activity {name!r} {why}", type=_UNKNOWN, retry=False)
        if found[0].given.get("limit"):
            raise Fail(f"{name} has a limit, so it cannot run locally", retry=False)
        return found[0]

    def needs_thread(self, function: Function[..., Any]) -> bool:
        with suppress(Fail):  # the attempt reports it
            return not self.find(function).is_async
        return False


class LocalActivities:
    def __init__(self, run: Run, bench: Bench) -> None:
        self._run = run
        self._bench = bench
        self._running: dict[LocalCall, asyncio.Task[LocalOutcome]] = {}
        self._ended: deque[LocalCall] = deque()
        self._has_ended = asyncio.Event()
        self._is_interrupted = False
        self.may_begin = True

    def __bool__(self) -> bool:
        return bool(self._running) and not self._is_interrupted

    async def advance(self, began: float) -> None:
        """Feed outcomes to the run, until none is due or the workflow task should be completed."""
        run, loop = self._run, asyncio.get_running_loop()
        deadline = began + run.task_timeout() / 2
        while run.closing is None and not self._is_interrupted:
            self._follow_news()
            if run.outbox.queued or run.inbox.messages:
                deadline = min(deadline, loop.time() + _PATIENCE_SECONDS)
            if self._running and not self._ended:
                self._has_ended.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        await self._has_ended.wait()
            if not (self._ended and self._record(self._ended[0])) or loop.time() >= deadline:
                return

    def _follow_news(self) -> None:
        news = self._run.local_news
        while news:
            call = news.popleft()
            if call not in self._running and not call.is_over and self.may_begin:
                task = self._running[call] = asyncio.create_task(self._attempts(call))
                task.add_done_callback(lambda _, call=call: self._note_end(call))  # type: ignore[misc]
            if call.is_cancelling and call in self._running:
                self._running[call].cancel()

    def _note_end(self, call: LocalCall) -> None:
        self._ended.append(call)
        self._has_ended.set()

    def _record(self, call: LocalCall) -> bool:
        run, task = self._run, self._running[call]
        outcome = LocalOutcome(failures.canceled(b"", ""), 1) if task.cancelled() else task.result()
        # Its marker must go in the task that sees its outcome, or replay would see it later.
        if not run.outbox.has_room_for(call.size + outcome.value.ByteSize()):
            return False
        del self._running[self._ended.popleft()]
        call.record(outcome)
        run.enter(run.settle_and_tidy)
        return True

    def interrupt(self) -> None:
        """Let the workflow task end now. Those still running will begin again elsewhere."""
        self._is_interrupted = True
        self._has_ended.set()

    def close(self) -> None:
        for task in self._running.values():
            task.cancel()

    async def _attempts(self, call: LocalCall) -> LocalOutcome:
        run, options, began = self._run, call.function.scheduling, _now()
        deadline = began + options.schedule_to_close if options.schedule_to_close else NEVER
        owner = Owner(0, run.id, run.run_id, run.workflow.name)
        header = call.header.SerializeToString() if call.header else b""
        if spans := tracing.spans():
            header += spans.header_within(run).SerializeToString()
        input, key = (
            ActivityInput(call.input.SerializeToString(), header),
            f"{run.run_id}/{call.number}",
        )
        attempt, progress = 0, b""
        while True:
            attempt += 1
            async with self._turn(call) as threads:
                name, now = call.function.name, _now()
                task = Task(
                    b"local", name, call.id, key, attempt, options, input, began, now, now, progress
                )
                task.workflow = owner
                context = _LocalContext(task, run.namespace, call, self._bench.surroundings)
                context.threads = threads
                span = spans and spans.begin_attempt(task)
                value = await self._attempt(call, context, deadline)
                context.finish()
                if spans and span:
                    spans.end(span, value)
            if isinstance(value, Payloads):
                return LocalOutcome(value, attempt)
            if context._reported is not None:
                progress = context._reported.SerializeToString()
            asked = read_span(value.application_failure_info.next_retry_delay, "retry_after")
            delay = asked or options.retry.delay_after(attempt)
            stop = options.retry.refuses(value, attempt)
            if _now() >= deadline or (not stop and _now() + delay >= deadline):
                stop = RetryStop.DEADLINE
            id = f"{call.id} of {run.id}"
            outcomes.note_failure("activity", name, id, attempt, value, is_final=bool(stop))
            if stop or call.is_cancelling:
                return LocalOutcome(value, attempt, stop)
            await asyncio.sleep(delay / SECOND)
            if threads:  # one that timed out may still run
                left = None if deadline == NEVER else (deadline - _now()) / SECOND
                if (await asyncio.wait(threads, timeout=left))[1]:
                    timeout = failures.timeout(failures.SCHEDULE_TO_CLOSE)
                    return LocalOutcome(timeout, attempt, RetryStop.DEADLINE)

    @asynccontextmanager
    async def _turn(self, call: LocalCall) -> AsyncIterator[list["asyncio.Future[Any]"]]:
        """An attempt begins once it can run. Its thread, if it lists one, holds the slot."""
        bench, threads = self._bench, list["asyncio.Future[Any]"]()
        with ExitStack() as held:
            for room in [bench.free_threads] * bench.needs_thread(call.function) + [bench.slots]:
                await room.acquire()
                held.callback(room.release)
            try:
                yield threads
            finally:
                if threads and not threads[0].done():
                    later = held.pop_all()
                    threads[0].add_done_callback(lambda _: later.close())

    async def _attempt(
        self, call: LocalCall, context: "_LocalContext", deadline: int
    ) -> Payloads | Failure:
        left, limit = deadline - _now(), call.function.scheduling.start_to_close or NEVER
        activity_context.current.set(context)
        this = asyncio.current_task()
        log_records.engage()
        try:
            async with asyncio.timeout(min(left, limit) / SECOND) as timeout:
                activity = self._bench.find(call.function)
                work = functools.partial(self._call, activity, context)
                value = await self._bench.surroundings.around(activity, context, work)
                ending = endings.returned(context, activity.signature, value)
        except BaseException as error:
            if endings.ends_the_program(error, this):
                raise
            if timeout.expired():
                context._stop("ended")
                kind = failures.SCHEDULE_TO_CLOSE if left < limit else failures.START_TO_CLOSE
                return failures.timeout(kind)
            if this and this.cancelling():
                context._stop("cancel")
                raise asyncio.CancelledError from None
            ending = endings.raised(context, error)
        finally:
            log_records.release()
        assert ending is not None
        return ending

    async def _call(self, activity: AnyActivity, context: "_LocalContext") -> Any:
        args, kwargs = activity.signature.decode(context._task.input.payloads)
        if activity.is_async:
            return await activity.function(*args, **kwargs)
        call = (contextvars.copy_context(), activity.function, args, kwargs)
        loop = asyncio.get_running_loop()
        context.threads.append(
            loop.run_in_executor(self._bench.threads, endings.call_in_thread, *call)
        )
        value, error = await asyncio.shield(context.threads[0])
        if error is not None:
            raise error
        return await value if inspect.iscoroutine(value) else value


class _LocalContext(Context):
    threads: list["asyncio.Future[Any]"]

    def __init__(
        self, task: Task, namespace: str, call: LocalCall, surroundings: Surroundings
    ) -> None:
        super().__init__(task, namespace)
        self._call, self._surroundings = call, surroundings
        self._chunks: dict[str, list[Payload]] = {}
        self._log_bound = logs.Bound(functools.partial(self._send_chunk, LOGS))

    def _send_chunk(self, stream: str, value: Payload) -> None:
        self._chunks.setdefault(stream, []).append(value)

    def _send_log(self, level: int, line: Payload) -> None:
        if self._surroundings.keeps(level):
            self._log_bound.add(line)

    def finish(self) -> None:
        """What a thread that has timed out writes later is left out."""
        self._log_bound.flush()
        task, chunks, self._chunks = self._task, self._chunks, {}
        for stream, values in chunks.copy().items():
            self._call.writes.append(Write(stream, values[:], task.attempt, (task.type, task.id)))

    def complete_later(self, hold_slot: bool = False) -> Any:
        raise RuntimeError("a local activity cannot complete later; remove local=True")


def _now() -> Instant:
    return time.time_ns() // 1000
