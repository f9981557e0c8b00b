"""What Django's manual says of a backend. `test_django.py` runs this with Django set up."""

import asyncio
import contextlib
import subprocess
import sys
from datetime import timedelta

import django
import pytest
from django.db import connection, transaction
from django.utils import timezone

import perdure

django.setup()

from jobs.tasks import add, ask_database, divide, flaky, hang, heard  # noqa: E402

from perdure.contrib.django.framework import exceptions, signals, tasks  # noqa: E402

backend = tasks.default_task_backend


def ended(result):
    with contextlib.suppress(perdure.ExecutionError):
        backend.client.handle(result.id).result(timeout=30)
    result.refresh()
    assert result.is_finished and result.enqueued_at <= result.finished_at
    return result


def before_any_worker():
    told = []
    signals.task_enqueued.connect(lambda task_result, **_: told.append(task_result.id), weak=False)
    result = add.enqueue(1, b=2)
    assert told == [result.id]
    for each in (result, add.get_result(result.id)):
        assert (each.status, each.args, each.kwargs, each.attempts) == ("READY", [1], {"b": 2}, 0)
        assert (each.enqueued_at, each.started_at) == (result.enqueued_at, None)
    with pytest.raises(ValueError, match="not finished"):
        _ = result.return_value
    with pytest.raises(exceptions.TaskResultMismatch):
        divide.get_result(result.id)
    for id in ("unknown", "", "x" * 5000):
        with pytest.raises(exceptions.TaskResultDoesNotExist):
            add.get_result(id)
    with pytest.raises(TypeError):
        add.enqueue(timezone.now())
    return result


def outcomes(first):
    assert (ended(first).status, first.return_value, first.attempts) == ("SUCCESSFUL", 3, 1)
    assert first.started_at == first.last_attempted_at and not first.errors
    mailed = ended(add.using(queue_name="mail", priority=7).enqueue("é", "\0"))
    task = add.get_result(mailed.id).task
    assert (mailed.return_value, task.queue_name, task.priority) == ("é\0", "mail", 7)
    assert ended(asyncio.run(ask_database.aenqueue())).return_value == [7]

    failed = ended(divide.enqueue(0))
    [error] = failed.errors
    assert (failed.status, failed.attempts, error.exception_class) == (
        "FAILED",
        1,
        ZeroDivisionError,
    )
    assert "return 1 / by" in error.traceback
    assert ended(divide.enqueue(None)).errors[0].exception_class is TypeError

    assert (ended(timed_out := hang.enqueue()).status, timed_out.attempts) == ("FAILED", 1)

    retried = ended(flaky.enqueue(2))
    assert (retried.return_value, retried.attempts) == ([3, retried.id, 2], 3)
    assert [one.exception_class for one in retried.errors] == [ConnectionError] * 2
    assert ended(flaky.enqueue(-1)).attempts == 1

    told = ended(heard.enqueue()).return_value
    assert [one for one in told if one[0] in (failed.id, retried.id)] == [
        [failed.id, "FAILED"],
        [retried.id, "SUCCESSFUL"],
    ]


def delays():
    soon = timezone.now() + timedelta(seconds=0.2)
    assert ended(add.using(run_after=soon).enqueue(1)).started_at >= soon
    assert ended(add.using(run_after=soon - timedelta(days=1)).enqueue(1)).return_value == 1
    later = add.using(run_after=soon + timedelta(days=1)).enqueue(1)
    assert add.get_result(later.id).task.run_after == later.task.run_after
    backend.client.handle(later.id).cancel()
    assert ended(later).errors[0].exception_class is perdure.Cancelled


def transactions():
    with transaction.atomic():
        kept = add.enqueue(1)
        with contextlib.suppress(KeyError), transaction.atomic():
            undone = add.enqueue(2)
            raise KeyError
        connection.cursor().execute("SELECT 1")
    assert add.get_result(kept.id).args == [1] and ended(kept).return_value == 1
    if sys.argv[1] == "shared":
        with pytest.raises(exceptions.TaskResultDoesNotExist):
            undone.refresh()
    else:
        assert ended(undone).return_value == 2
    assert backend.client.count("ActivityType = 'probe'") == 0


first = before_any_worker()
ranked = {n: add.using(queue_name="ordered", priority=n).enqueue(n) for n in (-80, -1, 0, 1, 100)}
command = [sys.executable, "-m", "django", "perdure_worker", "--", "--concurrency", "1"]
with subprocess.Popen(command) as worker:
    try:
        outcomes(first)
        assert sorted(ranked, key=lambda n: ended(ranked[n]).started_at) == [100, 1, 0, -1, -80]
        delays()
        transactions()
    finally:
        worker.terminate()
assert worker.returncode == 0
