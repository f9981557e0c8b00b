"""Tasks as a worker's activities."""

import inspect
import os
import socket
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import connections
from django.utils import timezone

import perdure
from perdure.contrib.django import results
from perdure.contrib.django.backend import Backend, defined
from perdure.contrib.django.framework import base, normalize_json, signals
from perdure.contrib.django.results import Call, Status


class Tasks(perdure.Bundle):
    """All that have been imported. `using` can send any task to any queue."""

    def __init__(self, backend: Backend, queues: Sequence[str] = ()) -> None:
        self._backend, self._queues = backend, queues

    def functions(self) -> Iterable[perdure.Function[..., Any]]:
        backend = self._backend
        every = {path: task for known in list(defined.values()) for path, task in known.items()}
        own = defined.get(backend.alias, {})
        for path in backend.options.get("tasks", {}).keys() - every.keys() - {"*"}:
            raise perdure.InvalidArgument(f"TASKS has options for {path}, which is not a task")
        queues = self._queues or backend.queues or {task.queue_name for task in own.values()}
        for queue in sorted(queues):
            for task in every.values():
                yield _activity(backend, task, queue)


def _activity(backend: Backend, task: Any, queue: str) -> perdure.Function[..., Any]:
    def run(call: Call) -> Any:
        attempt = _Attempt(backend, task, call)
        try:
            value = task.func(*attempt.args, **attempt.result.kwargs)
        except (Exception, SystemExit) as error:
            raise attempt.failed(error) from None
        return attempt.returned(value)

    async def run_async(call: Call) -> Any:
        # As for a request under ASGI: the ORM gets a thread, whose connections end with the task.
        async with ThreadSensitiveContext():
            try:
                attempt = await sync_to_async(_Attempt)(backend, task, call)
                try:
                    value = await task.func(*attempt.args, **attempt.result.kwargs)
                except (Exception, SystemExit) as error:
                    raise await sync_to_async(attempt.failed)(error) from None
                return await sync_to_async(attempt.returned)(value)
            finally:
                await sync_to_async(connections.close_all)()

    function = run_async if inspect.iscoroutinefunction(task.func) else run
    function.__module__ = task.func.__module__  # so that the worker's build covers the task's code
    options = backend.options_of(task)
    if limits := options.get("limit"):
        listed = [limits] if isinstance(limits, perdure.Limit) else limits
        options["limit"] = [_of_call(limit) for limit in listed]
    return perdure.activity(function, name=task.module_path, queue=queue, **options)


def _of_call(limit: perdure.Limit) -> perdure.Limit:
    """To the user, a limit's key and cost are functions of the task's own arguments."""

    def spread(function: Any) -> Any:
        return function and (lambda call: function(*call.args, **call.kwargs))

    return replace(limit, key=spread(limit.key), cost=spread(limit.cost))


class _Attempt:
    """Keeps a `TaskResult` up to date, for the task's context and for Django's signals."""

    def __init__(self, backend: Backend, task: Any, call: Call) -> None:
        self._backend, self._info = backend, perdure.context().info
        self._retry: perdure.Retry | None = backend.options_of(task).get("retry")
        if self._info.attempt > 1:
            self.result = backend.get_result(self._info.id)
        else:
            task = results.as_called(task.using(backend=backend.alias), call, self._info.queue)
            now = timezone.now()
            self.result = results.ready(task, self._info.id, call)
            self.result.worker_ids.append(f"{os.getpid()}@{socket.gethostname()}")
            results.change(
                self.result, status=Status.RUNNING, started_at=now, last_attempted_at=now
            )
        context = [base.TaskContext(task_result=self.result)] if task.takes_context else []
        self.args = [*context, *self.result.args]
        signals.task_started.send(type(backend), task_result=self.result)

    def returned(self, value: Any) -> Any:
        try:
            value = normalize_json(value)
        except (TypeError, ValueError) as error:
            self._retry = None  # or its effects would be repeated
            raise self.failed(error) from None
        self._finish(Status.SUCCESSFUL, _return_value=value)
        return value

    def failed(self, error: BaseException) -> perdure.Fail:
        path = f"{type(error).__module__}.{type(error).__qualname__}"
        text = "".join(traceback.format_exception(error))
        self.result.errors.append(base.TaskError(exception_class_path=path, traceback=text))
        own = (
            error
            if isinstance(error, perdure.Fail)
            else perdure.Fail("", retry=self._is_retried(error))
        )
        most = (self._retry or perdure.Retry()).max_attempts
        if not own.retry or self._info.attempt == most:
            self._finish(Status.FAILED)
        return perdure.Fail(
            str(error),
            type=path,
            retry=own.retry,
            retry_after=own.retry_after,
            details=own.details,
            hold_limit=own.hold_limit,
        ).with_traceback(error.__traceback__)

    def _is_retried(self, error: BaseException) -> bool:
        """Django retries nothing, so only a task that has been given `retry` is."""
        if self._retry is None:
            return False
        names = {getattr(kind, "__name__", kind) for kind in self._retry.non_retryable}
        return names.isdisjoint(kind.__name__ for kind in type(error).__mro__)

    def _finish(self, status: Any, **more: Any) -> None:
        if perdure.context().stop_reason:  # it has timed out, so this is not its outcome
            return
        results.change(self.result, status=status, finished_at=timezone.now(), **more)
        # A receiver's error must not have finished work done again. Django logs it.
        signals.task_finished.send_robust(type(self._backend), task_result=self.result)
