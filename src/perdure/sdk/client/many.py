"""Starting many executions. All are encoded first, so that a bad item starts none."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeAlias

from temporalio.api.common.v1 import Header, Payloads

from perdure.core.errors import AlreadyExists, Refusal
from perdure.protocol import messages
from perdure.sdk.client import starting
from perdure.sdk.client.connection import Connection, unique_id
from perdure.sdk.client.handle import Handle
from perdure.sdk.definitions import items as given_items
from perdure.sdk.definitions import limit
from perdure.sdk.definitions.functions import Function
from perdure.sdk.definitions.items import Item

_GROUP_CALLS = 500  # about what the engine does in one turn
_GROUPS_AT_ONCE = 3  # so that the client, the engine and the database work side by side
_GROUP_BYTES = 4 * 1024 * 1024

Prepare: TypeAlias = Callable[[str, Function[..., Any], Any, Any], tuple[Any, Handle[Any]]]
Start: TypeAlias = Callable[[Function[..., Any], Any, Handle[Any]], Awaitable[None]]


class _Group:
    """Items that are sent together: activities in one request, and the others beside it."""

    def __init__(self, namespace: str) -> None:
        self.request = messages.StartActivities(namespace, [], [])
        self.members: list[tuple[Function[..., Any], Handle[Any]]] = []
        self.others: list[tuple[Function[..., Any], Any, Handle[Any]]] = []
        self.shapes: dict[Any, int] = {}
        self.size = 0


class Many:
    def __init__(self, connection: Connection, prepare: Prepare, start: Start) -> None:
        self._connection, self._prepare, self._start = connection, prepare, start
        self._groups: deque[_Group] = deque()
        self._handles: list[Handle[Any]] = []
        self._taken: list[AlreadyExists] = []

    async def start(
        self, function: Function[..., Any], items: Iterable[Any], header: Header
    ) -> list[Handle[Any]]:
        """`header` is for every activity."""
        self._header = header
        for place, item in enumerate(given_items.listed("start_many", function, items)):
            if not place % _GROUP_CALLS or self._groups[-1].size > _GROUP_BYTES:
                self._groups.append(_Group(self._connection.namespace))
                await asyncio.sleep(0)
            try:
                if type(item) is Item:
                    self._add(item.function_for(function), item.args, item.kwargs)
                else:
                    self._add(function, (item,), {})
            except Exception as error:
                error.add_note(f"This is item {place:,}, counted from 0. None has been started.")
                raise
        await self._send_all()
        return self._handles

    def _add(self, function: Function[..., Any], args: Any, kwargs: Any) -> None:
        group, given = self._groups[-1], function.given
        if function.kind == "workflow" or "debounce" in given:
            request, handle = self._prepare("start_many", function, args, kwargs)
            group.others.append((function, request, handle))
            group.size += request.ByteSize()
        else:
            one = messages.OneStart(
                self._shape_of(group, function), unique_id(), b"", given.get("id") or ""
            )
            group.size += function.signature.encode(input := Payloads(), args, kwargs)
            one.input = input.SerializeToString()
            if given.get("limit"):
                one.header = limit.header(given, *function.signature.with_defaults(args, kwargs))
            handle = Handle(
                self._connection,
                one.id or one.request_id,
                None,
                function.signature.result,
                "activity",
            )
            group.request.calls.append(one)
            group.members.append((function, handle))
        self._handles.append(handle)

    def _shape_of(self, group: _Group, function: Function[..., Any]) -> int:
        if group.members and group.members[-1][0] is function:
            return group.request.calls[-1].shape
        shape = starting.activity_shape(self._connection.namespace, function)
        if self._header.fields:
            shape.header.MergeFrom(self._header)
        place = group.shapes.setdefault(shape.SerializeToString(), len(group.shapes))
        if place == len(group.request.shapes):
            group.request.shapes.append(shape)
        return place

    async def _send_all(self) -> None:
        sent, under_way = 0, deque[tuple[int, asyncio.Task[None]]]()
        try:
            while self._groups or under_way:
                while self._groups and len(under_way) < _GROUPS_AT_ONCE:
                    group = self._groups.popleft()
                    count = len(group.members) + len(group.others)
                    under_way.append((count, asyncio.create_task(self._send(group))))
                await under_way[0][1]
                sent += under_way.popleft()[0]
        except Refusal as refusal:
            refusal.add_note(
                f"The first {sent:,} items have started, and some later ones may have. With ids "
                "and if_exists, it is safe to send them all again."
            )
            raise
        finally:
            for _, task in under_way:
                task.cancel()
                task.add_done_callback(lambda task: task.cancelled() or task.exception())
        if self._taken:
            self._taken[0].add_note(
                f"{len(self._taken):,} of {sent:,} items have an id that is in use. The others "
                'have started. To get those runs\' handles, pass the option if_exists="attach".'
            )
            raise self._taken[0]

    async def _send(self, group: _Group) -> None:
        if group.members:
            reply: messages.StartedActivities = await self._connection.call(group.request)
            for (_, handle), run_id in zip(group.members, reply.run_ids, strict=True):
                handle.run_id = run_id
            for place, why in reply.refused.items():
                if group.members[place][0].given.get("if_exists", "fail") == "fail":
                    self._taken.append(AlreadyExists(why))
        starts = (self._start(*other) for other in group.others)
        for error in await asyncio.gather(*starts, return_exceptions=True):
            if isinstance(error, AlreadyExists):
                self._taken.append(error)
            elif error is not None:
                raise error
