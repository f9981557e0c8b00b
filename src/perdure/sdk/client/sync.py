"""The same client without `await`, for Django, Flask and scripts."""

import builtins
import functools
import os
import weakref
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from contextvars import ContextVar
from itertools import chain
from types import TracebackType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from perdure.core.namespace import DEFAULT_NAMESPACE
from perdure.protocol.messages import Kind
from perdure.runtime import Tls
from perdure.sdk.client import background, drivers
from perdure.sdk.client.client import Client, connect
from perdure.sdk.client.codec import Codec
from perdure.sdk.client.completion import Completion
from perdure.sdk.client.handle import Handle
from perdure.sdk.client.schedule_handle import ScheduleHandle
from perdure.sdk.client.schedule_views import ScheduleSummary
from perdure.sdk.client.streams import Chunk, LogLine
from perdure.sdk.client.transactions import Insert
from perdure.sdk.client.views import Description, Summary
from perdure.sdk.definitions import items as given_items
from perdure.sdk.definitions.functions import Function
from perdure.sdk.definitions.items import Item
from perdure.sdk.definitions.schedule import Schedule
from perdure.sdk.durations import Duration
from perdure.sdk.workflow.messages import Query, Signal, Update
from perdure.sdk.workflow.streams import Stream

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
Out = TypeVar("Out")


def connect_sync(
    url: str | os.PathLike[str] | None = None,
    *,
    namespace: str = DEFAULT_NAMESPACE,
    retry_for: Duration = 60,
    api_key: str | None = None,
    tls: Tls | None = None,
    codec: Codec | str | None = None,
    carry: Iterable[ContextVar[Any]] = (),
) -> "SyncClient":
    """Like `connect`. It opens at first use, and can be shared by threads and across a fork."""
    return SyncClient(
        connect(
            url,
            namespace=namespace,
            retry_for=retry_for,
            api_key=api_key,
            tls=tls,
            codec=codec,
            carry=carry,
        )
    )


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate[Any, P], R]:
    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return background.wait_for(method(self._async, *args, **kwargs))

    return call


def _iterate(source: AsyncIterator[R], at_a_time: int) -> Iterator[R]:
    async def take() -> list[R]:
        taken: list[R] = []
        async for item in source:
            taken.append(item)
            if len(taken) == at_a_time:
                break
        return taken

    while items := background.wait_for(take()):
        yield from items


class SyncCompletion:
    def __init__(self, completion: Completion) -> None:
        self._async = completion
        self.token = completion.token

    complete = _blocking(Completion.complete)
    fail = _blocking(Completion.fail)
    cancelled = _blocking(Completion.cancelled)
    heartbeat = _blocking(Completion.heartbeat)


class SyncHandle(Generic[R]):
    def __init__(self, handle: Handle[R]) -> None:
        self._async = handle
        self.id = handle.id

    @property
    def run_id(self) -> str | None:
        return self._async.run_id

    def result(self, timeout: Duration | None = None) -> R:
        return background.wait_for(self._async.result(timeout))

    def watch(self) -> Iterator[Description]:
        return _iterate(self._async.watch(), at_a_time=1)

    def stream(self, stream: Stream[T], /, *, after: int | None = None) -> Iterator[Chunk[T]]:
        return chain.from_iterable(_iterate(self._async._stream(stream, after), at_a_time=1))

    def logs(self) -> list[LogLine]:
        """The lines so far."""
        return background.wait_for(self._async.logs()._so_far())

    describe = _blocking(Handle.describe)
    attempts = _blocking(Handle.attempts)
    cancel = _blocking(Handle.cancel)
    terminate = _blocking(Handle.terminate)
    pause = _blocking(Handle.pause)
    unpause = _blocking(Handle.unpause)
    move = _blocking(Handle.move)
    reset = _blocking(Handle.reset)
    resume = _blocking(Handle.resume)
    update_options = _blocking(Handle.update_options)
    delete = _blocking(Handle.delete)
    history = _blocking(Handle.history)

    @overload
    def signal(self, signal: Signal[None], /) -> None: ...
    @overload
    def signal(self, signal: Signal[T], value: T, /) -> None: ...
    def signal(self, signal: Signal[Any], value: Any = None, /) -> None:
        background.wait_for(self._async.signal(signal, value))

    def query(self, query: Query[T], /, *args: Any) -> T:
        return background.wait_for(self._async.query(query, *args))

    def update(self, update: Update[T, Out], value: T, /, *, id: str | None = None) -> Out:
        return background.wait_for(self._async.update(update, value, id=id))

    def activity(self, id: str, *, returns: Any = Any) -> "SyncHandle[Any]":
        return SyncHandle(self._async.activity(id, returns=returns))


class SyncScheduleHandle:
    def __init__(self, handle: ScheduleHandle) -> None:
        self._async = handle
        self.id = handle.id

    describe = _blocking(ScheduleHandle.describe)
    times = _blocking(ScheduleHandle.times)
    pause = _blocking(ScheduleHandle.pause)
    unpause = _blocking(ScheduleHandle.unpause)
    trigger = _blocking(ScheduleHandle.trigger)
    backfill = _blocking(ScheduleHandle.backfill)
    delete = _blocking(ScheduleHandle.delete)


class SyncTransaction:
    def __init__(self, client: Client, connection: Any) -> None:
        self._client = client
        self._driver = drivers.driver_for(connection)
        if self._driver.is_async:
            raise TypeError("this connection is async, so use it with perdure.connect(...)")

    def start(
        self, function: Function[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> SyncHandle[R]:
        """It starts once the transaction commits, and never otherwise. Use the handle after."""
        insert = Insert(self._client, function, args, kwargs)
        while True:
            statement = background.wait_for(insert.next_try())
            with insert.explaining():
                if self._driver.execute(*statement):
                    return SyncHandle(insert.handle)


class SyncClient:
    def __init__(self, client: Client) -> None:
        self._async = client
        self.namespace = client.namespace
        # Handles and completions share the connection, so it lives as long as any of them.
        close = client._connection.transport.close
        weakref.finalize(client._connection, background.call_beside_loop, close)

    def __enter__(self) -> Self:
        background.wait_for(self._async.__aenter__())
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        background.call_beside_loop(self._async._connection.close)

    def run(self, function: Function[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return background.wait_for(self._async.run(function, *args, **kwargs))

    def start(
        self, function: Function[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> SyncHandle[R]:
        return SyncHandle(background.wait_for(self._async.start(function, *args, **kwargs)))

    @overload
    def start_many(
        self, function: Function[[T], R], items: Iterable[T], /
    ) -> builtins.list[SyncHandle[R]]: ...
    @overload
    def start_many(
        self, function: Function[..., R], items: Iterable[Item], /
    ) -> builtins.list[SyncHandle[R]]: ...
    def start_many(
        self, function: Function[..., R], items: Iterable[Any], /
    ) -> builtins.list[SyncHandle[R]]:
        listed = given_items.listed("start_many", function, items)  # here, as a query set needs
        return [
            SyncHandle(one) for one in background.wait_for(self._async.start_many(function, listed))
        ]

    def within(self, connection: Any) -> SyncTransaction:
        """For starts that are part of a transaction of psycopg, SQLAlchemy or Django."""
        return SyncTransaction(self._async, connection)

    @overload
    def handle(
        self, id: str, *, run_id: str | None = None, kind: Kind | None = None, returns: type[R]
    ) -> SyncHandle[R]: ...
    @overload
    def handle(
        self, id: str, *, run_id: str | None = None, kind: Kind | None = None, returns: Any = Any
    ) -> SyncHandle[Any]: ...
    def handle(
        self, id: str, *, run_id: str | None = None, kind: Kind | None = None, returns: Any = Any
    ) -> SyncHandle[Any]:
        return SyncHandle(self._async.handle(id, run_id=run_id, kind=kind, returns=returns))

    def completion(
        self,
        token: bytes | str | None = None,
        *,
        id: str | None = None,
        workflow_id: str | None = None,
    ) -> SyncCompletion:
        return SyncCompletion(self._async.completion(token, id=id, workflow_id=workflow_id))

    def schedule(
        self, when: Schedule, function: Function[P, Any], /, *args: P.args, **kwargs: P.kwargs
    ) -> SyncScheduleHandle:
        defined = self._async.schedule(when, function, *args, **kwargs)
        return SyncScheduleHandle(background.wait_for(defined))

    def schedule_handle(self, id: str) -> SyncScheduleHandle:
        return SyncScheduleHandle(self._async.schedule_handle(id))

    def schedules(self, filter: str = "") -> Iterator[ScheduleSummary]:
        return _iterate(self._async.schedules(filter), at_a_time=1000)

    def list(self, filter: str = "", *, kind: Kind | None = None) -> Iterator[Summary]:
        return _iterate(self._async.list(filter, kind=kind), at_a_time=1000)

    count = _blocking(Client.count)
    resume = _blocking(Client.resume)
    workers = _blocking(Client.workers)
    builds = _blocking(Client.builds)
    promote_build = _blocking(Client.promote_build)
    prefer_newest_build = _blocking(Client.prefer_newest_build)
    wait_for_build = _blocking(Client.wait_for_build)
    limits = _blocking(Client.limits)
    set_limit = _blocking(Client.set_limit)
    clear_limit = _blocking(Client.clear_limit)
    limit_queue = _blocking(Client.limit_queue)
    set_retention = _blocking(Client.set_retention)
    add_search_attribute = _blocking(Client.add_search_attribute)
    create_namespace = _blocking(Client.create_namespace)
