"""Starting work within the application's transaction, by one INSERT on its own connection."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, Protocol, TypeVar, cast

from perdure.core import limits
from perdure.core.errors import InvalidArgument, NotFound, PermissionDenied, WrongState
from perdure.protocol import inbox
from perdure.sdk.client import drivers
from perdure.sdk.client.connection import Connection
from perdure.sdk.client.handle import Handle
from perdure.sdk.definitions.functions import Function

P = ParamSpec("P")
R = TypeVar("R")

_NO_SUCH_TABLE = ("42P01", "3F000")
_NOT_ALLOWED = "42501"


class Starter(Protocol):
    """The client."""

    _connection: Connection

    def _prepare(
        self, verb: str, function: Function[..., R], args: Any, kwargs: Any
    ) -> tuple[Any, Handle[R]]: ...


class Transaction:
    """What `client.within(connection)` gives."""

    def __init__(self, client: Starter, connection: Any) -> None:
        self._client = client
        self._driver = drivers.driver_for(connection)
        if not self._driver.is_async:
            raise TypeError(
                "this connection blocks, so use it with perdure.connect_sync(...).within(...); "
                "in an async Django view, do that inside sync_to_async"
            )

    async def start(
        self, function: Function[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> Handle[R]:
        """It starts once the transaction commits, and never otherwise. Use the handle after."""
        insert = Insert(self._client, function, args, kwargs)
        while True:
            statement = await insert.next_try()
            with insert.explaining():
                if await self._driver.execute(*statement):
                    return insert.handle


class Insert:
    """It inserts nothing on another server than Perdure's, where the row would never be read."""

    def __init__(
        self, client: Starter, function: Function[..., Any], args: Any, kwargs: Any
    ) -> None:
        self._connection = client._connection
        self._request, self.handle = client._prepare("start", function, args, kwargs)
        self._name = function.name
        self._tried: inbox.InboxAddress | None = None
        limits.check_name("id", self.handle.id)
        self.handle._connection = cast(
            Connection, _AfterInbox(self._connection, self._request.request_id)
        )

    async def next_try(self) -> tuple[str, list[Any]]:
        connection = self._connection
        request = await connection.encoded(self._request)
        if connection.inbox is None or self._tried:  # PostgreSQL may have restarted
            connection.inbox = await connection.call(inbox.FindInbox(connection.namespace))
        address = connection.inbox
        assert address is not None
        if address == self._tried:
            raise self._elsewhere()
        self._tried = address
        method = type(request).__name__.removesuffix("Request")
        texts = [request.request_id, connection.namespace, self.handle.id, self._name, method]
        sql = (
            f'INSERT INTO "{address.schema}".inbox'
            " (request_id, namespace, id, type, method, request)"
            f" SELECT {'CAST({} AS text), ' * len(texts)}CAST({{}} AS bytea)"
            f" WHERE {inbox.WHEREABOUTS} = {{}}"
        )
        return sql, [*texts, request.SerializeToString(), address.whereabouts]

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            assert self._tried is not None
            state, schema = drivers.sql_state(error), self._tried.schema
            if state in _NO_SUCH_TABLE:
                raise self._elsewhere() from error
            if state == _NOT_ALLOWED:
                raise PermissionDenied(
                    "this connection's role may not start work. As Perdure's role, run: "
                    f"GRANT USAGE ON SCHEMA {schema} TO role; "
                    f"GRANT INSERT ON {schema}.inbox TO role"
                ) from error
            raise

    def _elsewhere(self) -> InvalidArgument:
        assert self._tried is not None
        name = self._tried.whereabouts.rpartition(" since ")[0]
        return InvalidArgument(
            f"this connection is not to Perdure's database ({name!r}, on its primary server), "
            f"so {self._name} cannot be part of its transaction"
        )


class _AfterInbox:
    """A connection that lets a start leave the inbox before it asks about the execution."""

    def __init__(self, connection: Connection, request_id: str) -> None:
        self._connection = connection
        self._question: inbox.ListInbox | None = inbox.ListInbox(connection.namespace, request_id)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._connection, name)

    async def call(self, *args: Any, **kwargs: Any) -> Any:
        if (question := self._question) is None:
            return await self._connection.call(*args, **kwargs)
        while entries := (await self._connection.call(question)).entries:
            if (entry := entries[0]).reason is not None:
                raise WrongState(
                    f"{entry.type} (id {entry.id}) could not start: {entry.reason}. "
                    "It is kept in the inbox; see perdure inbox list"
                )
            await asyncio.sleep(0.005)
        try:
            reply = await self._connection.call(*args, **kwargs)
        except NotFound as error:
            error.add_note("Its transaction has not committed yet, or was rolled back.")
            raise
        self._question = None
        return reply
