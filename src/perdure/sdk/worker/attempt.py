"""One attempt on a worker: run the function, then report how it ended."""

import asyncio
import contextvars
import difflib
import functools
import inspect
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
from temporalio.api.common.v1 import Payload, Payloads
from temporalio.api.failure.v1 import Failure
from temporalio.api.workflowservice import v1 as api

from perdure.core import declaring, limit_counters
from perdure.core.errors import NotFound, Refusal
from perdure.core.limit_counters import Asked
from perdure.core.stream.state import LOGS
from perdure.core.time import Instant, Span
from perdure.protocol import messages
from perdure.sdk import activity_context
from perdure.sdk.activity_context import Context
from perdure.sdk.client.completion import Completion
from perdure.sdk.client.sync import SyncCompletion
from perdure.sdk.converter.failures import to_failure
from perdure.sdk.definitions import limit
from perdure.sdk.errors import Fail, StopReason
from perdure.sdk.telemetry import outcomes, tracing
from perdure.sdk.worker import endings, logs
from perdure.sdk.worker.catalogue import AnyActivity
from perdure.sdk.worker.endings import Ending
from perdure.sdk.worker.executors import Executors
from perdure.sdk.worker.reporting import Reporter
from perdure.sdk.workflow import log_records

if TYPE_CHECKING:
    from perdure.sdk.worker.processes import Process

log = logging.getLogger("perdure.worker")

_STOP_FAILURES = {
    "pause": ("ActivityPause", "the activity was paused"),
    "reset": ("ActivityReset", "the activity was reset"),
    "shutdown": ("WorkerShutdown", "the worker stopped before the attempt finished"),
}


def _unmet_limits(activity: AnyActivity, task: messages.Task) -> list[Asked]:
    """Only this code can work out a limit's key, so a task that was started by name has none."""
    name, met = activity.name, {one.name for one in declaring.asked_in(task.input.header).asked}
    unmet = [one for one in limit.listed(activity.given) if one.named_for(name) not in met]
    if not unmet:
        return []
    args, kwargs = activity.signature.with_defaults(*activity.signature.decode(task.input.payloads))
    return limit_counters.read_header(msgspec.json.encode(limit.asked(name, unmet, args, kwargs)))


def _as_paused(failure: Failure) -> Failure:
    """Its clean-up has raised. Unless that is final, the pause is still what ended the attempt."""
    if failure.application_failure_info.non_retryable:
        return failure
    kind, message = _STOP_FAILURES["pause"]
    paused = to_failure(Fail(message, type=kind, retry_after=0))
    paused.cause.CopyFrom(failure)
    return paused


def needs_thread(activity: AnyActivity) -> bool:
    return not (activity.is_async or activity.given.get("executor"))


class Attempt(Context):
    _coroutine_task: "asyncio.Task[None] | None" = None  # while user code runs in it
    _process: "Process | None" = None
    _has_slot = True
    _is_over = False  # the activity has moved on without this attempt's report
    _is_reported = False
    _reporter: Reporter | None = None
    _log_bound: logs.Bound | None = None
    _has_ended = False  # its function has
    _unmet: Sequence[Asked] = ()  # limits that its caller did not know of

    def __init__(self, task: messages.Task, executors: Executors) -> None:
        self._task = task
        self._executors = executors
        self._namespace = executors.lease.connection.namespace
        self._activity = executors.activities.get(task.type)
        self.has_thread = self._activity is not None and needs_thread(self._activity)
        if self._activity is not None and self._activity.given.get("executor") == "process":
            self._process = executors.processes.take()

    async def _run(self) -> None:
        activity_context.current.set(self)
        if spans := tracing.spans():
            span = spans.begin_attempt(self._task)
        began, this = time.monotonic_ns(), asyncio.current_task(self._executors.loop)
        log_records.engage()
        try:
            activity = self._activity or self._unknown()
            if "limit" in activity.given:
                self._unmet = _unmet_limits(activity, self._task)
            work = functools.partial(self._execute, activity)
            around = self._executors.surroundings.around
            ending = None if self._unmet else await around(activity, self, work)
        except BaseException as error:
            if endings.ends_the_program(error, this):
                raise
            ending = endings.raised(self, error)
        finally:
            log_records.release()
        self._coroutine_task, self._has_ended = None, True
        if self._reporter is not None:
            ending = await self._finish_reports(self._reporter, ending)
        if spans:
            spans.end(span, ending)
        if self._process is not None:
            self._executors.processes.give_back(self._process)
            self._process = None
        goes_on = self.completes_later and isinstance(ending, Payloads)
        is_settled, now = False, self._task.started_at + (time.monotonic_ns() - began) // 1000
        if type(ending) is Payloads and not goes_on:
            self._executors.heartbeats.forget(self._task.token)
        if not (goes_on and self.holds_slot):
            self._free_slot()
        if (owner := self._task.workflow) and type(ending) is Payloads:
            server = (
                None if goes_on or self.stop_reason else self._executors.server_of(owner.run_id)
            )
            if server is not None:
                is_settled = await server.take_result(owner.run_id, self._task, ending, began)
        if not is_settled:
            request = self._request(ending, now)
            is_settled = request is None or await self._report(request)
        self._is_reported = True
        # Otherwise it stays held, or the lease would hand it back as a task that never arrived.
        if self._is_over or (is_settled and not self._has_slot):
            self._let_go()

    async def _execute(self, activity: AnyActivity) -> Ending:
        self._raise_if_stopped()
        if self._process is not None:
            result: Payloads = await self._in_thread(self._process.run, [activity, self], {})
            return result
        args, kwargs = activity.signature.decode(self._task.input.payloads)
        if activity.is_async:
            value = activity.function(*args, **kwargs)
        else:
            value = await self._in_thread(activity.function, args, kwargs)
        # A plain function returns a coroutine when it is a decorator around an async one.
        if activity.is_async or inspect.iscoroutine(value):
            task = self._coroutine_task = asyncio.current_task(self._executors.loop)
            if task is not None and self.stop_reason is not None and not activity.is_async:
                self._coroutine_task = None
                task.cancel()
            try:
                value = await value
            finally:
                self._coroutine_task = None  # so that no stop interrupts middleware's clean-up
        return endings.returned(self, activity.signature, value)

    async def _finish_reports(self, reporter: Reporter, ending: Ending) -> Ending:
        if self._log_bound is not None:
            self._log_bound.flush()
        await reporter.finish()
        if reporter.refusal is not None and isinstance(ending, Payloads):
            return to_failure(reporter.failure())
        return ending

    async def _in_thread(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        variables = contextvars.copy_context()
        call = functools.partial(endings.call_in_thread, variables, function, args, kwargs)
        try:
            value, error = await self._executors.loop.run_in_executor(self._executors.threads, call)
        except asyncio.CancelledError:
            # The drain was cut short, and Python would wait for the thread at exit.
            self._stop(self.stop_reason or "shutdown")
            raise
        if isinstance(error, KeyboardInterrupt | GeneratorExit):
            raise RuntimeError(f"the activity raised {type(error).__name__}") from error
        if error is not None:
            raise error
        return value

    def _unknown(self) -> AnyActivity:
        name, known = self._task.type, self._executors.activities
        close = difflib.get_close_matches(name, known, n=1)
        advice = f"did you mean {close[0]!r}?" if close else f"it has {', '.join(known):.500}"
        raise Fail(f"this worker has no activity {name!r}; {advice}", type="UnknownActivity")

    def _request(self, ending: Ending, now: Instant) -> Any:
        namespace, token, identity = (
            self._namespace,
            self._task.token,
            self._executors.lease.identity,
        )
        if self._unmet:
            return messages.HandBack(namespace, token, list(self._unmet))
        if isinstance(ending, Payloads):
            if self.completes_later:
                return messages.LeaveLease(namespace, token)
            report = api.RespondActivityTaskCompletedRequest(
                namespace=namespace, task_token=token, identity=identity
            )
            report.result.CopyFrom(ending)
            return report
        sender: dict[str, Any] = {"namespace": namespace, "task_token": token, "identity": identity}
        if ending is not None and self.stop_reason == "pause":
            ending = _as_paused(ending)
        elif ending is not None:
            task, reason = self._task, self.stop_reason
            is_last = reason in (None, "shutdown") and outcomes.is_last_attempt(task, ending, now)
            is_final = is_last or reason == "cancel"
            outcomes.note_failure("activity", task.type, task.id, task.attempt, ending, is_final)
        elif self.stop_reason == "cancel":
            return api.RespondActivityTaskCanceledRequest(**sender, details=self._reported)
        elif self.stop_reason in _STOP_FAILURES:
            kind, message = _STOP_FAILURES[self.stop_reason]
            ending = to_failure(Fail(message, type=kind, retry_after=0))
        else:
            return None
        return api.RespondActivityTaskFailedRequest(
            **sender, failure=ending, last_heartbeat_details=self._reported
        )

    async def _report(self, request: Any) -> bool:
        try:
            await self._executors.lease.connection.call(request, persist=True)
        except NotFound:
            self._is_over = True
        except Refusal as refusal:
            log.error("cannot report on %s (id %s): %s", self._task.type, self._task.id, refusal)
            return False
        return True

    def _free_slot(self) -> None:
        if self._has_slot:
            self._has_slot = False
            self._executors.free_slot(self.has_thread)

    def _let_go(self) -> None:
        self._free_slot()
        lease, token = self._executors.lease, self._task.token
        if lease.held.pop(token, None) and self._is_over:
            with suppress(Refusal):  # the next renewal tells the engine too
                sent = lease.connection.send(messages.LetGo(self._namespace, lease.key, token))
                sent.add_done_callback(lambda reply: reply.cancelled() or reply.exception())

    def _raise_if_stopped(self) -> None:
        is_on_loop = self.stop_reason is not None and asyncio._get_running_loop() is not None
        if is_on_loop and asyncio.current_task() is self._coroutine_task:
            self._coroutine_task = None  # it knows now, so its clean-up is left alone
        super()._raise_if_stopped()

    def _stop(self, reason: StopReason) -> None:
        is_first = self.stop_reason is None
        super()._stop(reason)
        if is_first and (process := self._process) is not None:
            process.stop(self, reason)
        self._on_loop(self._after_stop, is_first, reason == "ended")

    def _after_stop(self, interrupt: bool, is_over: bool) -> None:
        # Only once, so that the function's clean-up is not interrupted in turn.
        if interrupt and self._coroutine_task is not None:
            self._coroutine_task.cancel()
        self._is_over |= is_over
        if self._is_over and self._is_reported:
            self._let_go()

    def _on_loop(self, callback: Any, *args: Any) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._executors.loop.call_soon_threadsafe(callback, *args)

    def _repeat_heartbeat(self) -> None:
        if self._task.options.heartbeat and not self.has_thread:
            self._send_heartbeat(
                self._reported or Payloads.FromString(self._task.heartbeat_details)
            )

    def _send_heartbeat(self, details: Payloads) -> None:
        self._executors.heartbeats.note(self._task.token, details, self._task.options.heartbeat)

    def _reporting(self) -> Reporter:
        """Made at first use, which can be on two threads at once."""
        if (reporter := self._reporter) is None:
            new = Reporter(self._executors.lease.connection, self._task.token, self._executors.loop)
            reporter = vars(self).setdefault("_reporter", new)
        return reporter

    def _send_chunk(self, stream: str, value: Payload) -> None:
        if self._has_ended:
            raise RuntimeError(
                f"{self._task.type} has ended, so it can no longer write to {stream!r}"
            )
        self._reporting().write(stream, value)

    def _send_log(self, level: int, line: Payload) -> None:
        if self._executors.surroundings.keeps(level) and not self._has_ended:
            if self._log_bound is None:
                reporter = self._reporting()
                self._log_bound = logs.Bound(functools.partial(reporter.write, LOGS), reporter.loop)
            self._log_bound.add(line)

    def _spend(self, limit: str, cost: int) -> None:
        self._reporting().spend(limit, cost)

    def _hold_limits(self, span: Span) -> None:
        self._reporting().hold(span)

    def _completion(self, blocking: bool) -> Any:
        completion = Completion(
            self._executors.lease.connection,
            self._task.token,
            on_use=lambda: self._on_loop(self._after_stop, False, True),
        )
        return SyncCompletion(completion) if blocking else completion
