"""Enqueues tasks, and reads their results."""

import contextlib
import functools
import os
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlencode

from django.core.exceptions import ImproperlyConfigured
from django.db import connections, transaction
from django.utils import timezone
from django.utils.module_loading import autodiscover_modules

import perdure
from perdure.contrib.django import results
from perdure.contrib.django.framework import backends, exceptions, normalize_json, signals

_OPTIONS = ("url", "namespace", "database", "tasks")
_EVERY_TASK = "*"
_NOT_OF_TASKS = ("name", "queue", "id", "if_exists", "delay", "priority", "executor", "local")
# Django knows no timeout, and a lost worker is noticed without one.
_LONGEST_ATTEMPT = 24 * 3600
_AFTER_A_CRASH = perdure.Retry(non_retryable=["TemporalTimeout:StartToClose"])
_LEAST_OF_LEVELS = (50, 1, 0, -49, -100)  # Django's priorities that have Perdure's, from 1 to 5

# By backend and module path. Django keeps no list, but shows its backend each task that is made.
defined: dict[str, dict[str, Any]] = {}


class Backend(backends.BaseTaskBackend):  # type: ignore[misc]
    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        for name in self.options.keys() - _OPTIONS:
            raise ImproperlyConfigured(
                f"TASKS[{alias!r}] has no option {name!r}; it takes {', '.join(_OPTIONS)}"
            )
        for options in self.options.get("tasks", {}).values():
            for name in options.keys() & {*_NOT_OF_TASKS, "debounce", "schedule"}:
                raise ImproperlyConfigured(f"TASKS[{alias!r}] cannot give a task {name!r}")
            perdure.remote("task").options(**options)
        self.namespace: str = self.options.get("namespace", "default")
        self._database: str = self.options.get("database", "default")

    @property
    def url(self) -> str:
        if given := self.options.get("url") or os.environ.get("PERDURE_URL"):
            return os.fspath(given)
        if (connection := connections[self._database]).vendor != "postgresql":
            raise ImproperlyConfigured(
                f"say where tasks are kept, as in TASKS[{self.alias!r}]['OPTIONS'] = "
                "{'url': BASE_DIR / 'perdure.db'}, or set PERDURE_URL"
            )
        given = connection.get_connection_params()
        texts = {name: value for name, value in given.items() if isinstance(value, str | int)}
        texts.pop("prepare_threshold", None)  # which is psycopg's, and not libpq's
        name = quote(str(texts.pop("dbname", "")))
        return f"postgresql:///{name}?{urlencode(texts, quote_via=quote)}"

    @property
    def client(self) -> perdure.SyncClient:
        return _client(self.url, self.namespace)

    def options_of(self, task: Any) -> dict[str, Any]:
        each: Mapping[str, Any] = self.options.get("tasks", {})
        own = {**each.get(_EVERY_TASK, {}), **each.get(task.module_path, {})}
        return {"start_to_close": _LONGEST_ATTEMPT, **own}

    def validate_task(self, task: Any) -> None:
        super().validate_task(task)
        defined.setdefault(self.alias, {}).setdefault(task.module_path, task)

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        self.validate_task(task)
        now, id = datetime.now(UTC), uuid.uuid4().hex
        call = results.Call(
            normalize_json(args), normalize_json(kwargs), task.priority, task.run_after, now
        )
        after = task.run_after
        if after is not None and timezone.is_naive(after):
            after = timezone.make_aware(after)
        options = {k: v for k, v in self.options_of(task).items() if k != "limit"}  # workers add it
        options.setdefault("retry", _AFTER_A_CRASH)
        function = perdure.remote(task.module_path, parameters=["call"]).options(
            **options,
            id=id,
            queue=task.queue_name,
            priority=next(
                n for n, least in enumerate(_LEAST_OF_LEVELS, 1) if task.priority >= least
            ),
            delay=after - now if after is not None and after > now else None,
        )
        client, connection = self.client, connections[self._database]
        if connection.in_atomic_block and _is_shared(client, self._database):
            handle = client.within(connection).start(function, call)
            # So that any process finds its result as soon as the transaction has ended.
            transaction.on_commit(lambda: handle.describe(), using=self._database, robust=True)
        else:
            client.start(function, call)
        result = results.ready(task, id, call)
        signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Any:
        try:
            handle = self.client.handle(str(result_id), kind="activity")
            description = handle.describe()
        except (perdure.NotFound, perdure.InvalidArgument):
            raise exceptions.TaskResultDoesNotExist(result_id) from None
        if (task := find_task(self.alias, description.type)) is None:
            raise exceptions.TaskResultDoesNotExist(result_id)
        return results.stored(task, handle, description)


def find_task(alias: str, path: str) -> Any:
    """A stored name never causes an import."""
    if path not in defined.get(alias, {}):
        autodiscover_modules("tasks")
    tasks = (known[path] for known in (defined.get(alias, {}), *defined.values()) if path in known)
    return (task := next(tasks, None)) and task.using(backend=alias)


@functools.cache
def _client(url: str, namespace: str) -> perdure.SyncClient:
    """Django makes a backend for each thread."""
    return perdure.connect_sync(url, namespace=namespace)


@functools.cache
def _is_shared(client: perdure.SyncClient, database: str) -> bool:
    """Whether Perdure lives in that database. A start that is rolled back shows it."""
    if connections[database].vendor != "postgresql":
        return False
    with (
        contextlib.suppress(perdure.InvalidArgument, perdure.WrongState),
        transaction.atomic(database),
    ):
        client.within(connections[database]).start(perdure.remote("probe"))
        transaction.set_rollback(True, database)
        return True
    return False
