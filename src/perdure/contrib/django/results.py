"""An activity's state, as Django's `TaskResult`."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
from django.conf import settings
from django.utils import timezone

import perdure
from perdure.contrib.django.framework import base

_CLASS_PATH = re.compile(r"[\w.<>]+\.\w+(?=:|$)")
Status = base.TaskResultStatus


@dataclass(frozen=True)
class Call:
    """The activity's one argument."""

    args: list[Any]
    kwargs: dict[str, Any]
    priority: int
    run_after: datetime | None
    enqueued_at: datetime


def ready(task: Any, id: str, call: Call) -> Any:
    return base.TaskResult(
        task=task,
        id=id,
        status=Status.READY,
        enqueued_at=local(call.enqueued_at),
        started_at=None,
        finished_at=None,
        last_attempted_at=None,
        args=call.args,
        kwargs=call.kwargs,
        backend=task.backend,
        errors=[],
        worker_ids=[],
    )


def as_called(task: Any, call: Call, queue: str) -> Any:
    return task.using(priority=call.priority, run_after=call.run_after, queue_name=queue)


def stored(task: Any, handle: perdure.SyncHandle[Any], found: perdure.Description) -> Any:
    call = msgspec.convert(found.arguments["call"], Call)
    result = ready(as_called(task, call, found.queue), found.id, call)
    # The activity may have gone on since it was described.
    attempts = [one for one in handle.attempts() if found.started_at or one.number < found.attempt]
    attempts = [one for one in attempts if one.number <= found.attempt]
    workers = {one.number: one.worker for one in attempts}
    result.worker_ids.extend(workers.get(n + 1, "") for n in range(max(workers, default=0)))
    result.errors.extend(_error(one.error, one.traceback) for one in attempts if one.error)
    if attempts:
        first, last = attempts[0].started_at, attempts[-1].started_at
        change(result, started_at=local(first), last_attempted_at=local(last))
    if found.closed_at is None:
        is_waiting = found.state in ("scheduled", "paused")
        return change(result, status=Status.READY if is_waiting else Status.RUNNING)
    change(result, finished_at=local(found.closed_at))
    try:
        return change(result, status=Status.SUCCESSFUL, _return_value=handle.result())
    except perdure.ExecutionError as error:
        if not (attempts and attempts[-1].error):  # it was stopped, or never began
            path = f"perdure.{type(error).__name__}"
            result.errors.append(base.TaskError(exception_class_path=path, traceback=str(error)))
        return change(result, status=Status.FAILED)


def _error(text: str, traceback: str) -> Any:
    """A task's own error begins with its class's path. Others are the engine's, as of a timeout."""
    path = found[0] if (found := _CLASS_PATH.match(text)) else "perdure.ExecutionError"
    return base.TaskError(
        exception_class_path=path, traceback=f"{traceback}\n{text}\n".lstrip("\n")
    )


def change(result: Any, **fields: Any) -> Any:
    for name, value in fields.items():
        object.__setattr__(result, name, value)  # as Django's own backends do
    return result


def local(at: datetime) -> datetime:
    return at if settings.USE_TZ else timezone.make_naive(at)
