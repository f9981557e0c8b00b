"""Rewrites the histories of formats 1 and 2, which held Temporal's messages, in compact form.

Rows are read by position here, as those releases wrote them, so that no other code need know them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from temporalio.api.history.v1 import ActivityTaskScheduledEventAttributes, History

from perdure.core import compression
from perdure.core.workflow import compact
from perdure.core.workflow.compact import Event

Query = Callable[[str, Sequence[Any]], list[tuple[Any, ...]]]

_RUN_ID, _QUEUE, _TASK_TIMEOUT, _TAIL = 3, 7, 12, 18  # of a workflow's fields
_KEPT_FIELDS = 57
_PAGE_ROWS = 50
_DAMAGE = (msgspec.DecodeError, DecodeError, TypeError, LookupError)  # such a row stays as it is
_decode, _encode = msgspec.msgpack.decode, msgspec.msgpack.encode


class _Stride(msgspec.Struct, array_like=True):
    """Format 2's one row for the six events between two activities."""

    id: str
    run_id: str
    started_at: int
    result: bytes
    woken_at: int
    answered_at: int
    worker: str
    sticky: str
    pickup: int
    history_bytes: int
    next_id: str
    scheduled: bytes
    input: bytes
    reasons_to_continue: tuple[int, ...] = ()


def rewrite_histories(query: Query) -> None:
    for key, state in _pages(query, "workflows", "key", "TRUE"):
        with suppress(*_DAMAGE):
            workflow = _decode(state)[:_KEPT_FIELDS]
            if len(workflow) > _TAIL and workflow[_TAIL]:
                workflow[_TAIL] = compact.encode(_events(workflow[_TAIL]))
            query("UPDATE workflows SET state = ?1 WHERE key = ?2", (_encode(workflow), key))
            _rewrite_chunks(query, key, workflow)


def _rewrite_chunks(query: Query, key: int, workflow: list[Any]) -> None:
    update = "UPDATE history SET state = ?1 WHERE workflow = ?2 AND last_id = ?3"
    for last_id, state in _pages(query, "history", "last_id", "workflow = ?2", key):
        with suppress(*_DAMAGE):
            chunk_key, first_id, old = _decode(state)
            events = _events(old) if type(old) is bytes else _of_stride(workflow, first_id, old)
            chunk = chunk_key, first_id, compression.compress(compact.encode(events))
            query(update, (_encode(chunk), key, last_id))


def _pages(query: Query, table: str, key: str, where: str, *values: Any) -> Iterator[Any]:
    select = f"SELECT {key}, state FROM {table} WHERE {key} > ?1 AND {where} ORDER BY {key}"
    after = 0
    while True:
        yield from (rows := query(f"{select} LIMIT {_PAGE_ROWS}", (after, *values)))
        if len(rows) < _PAGE_ROWS:
            return
        after = rows[-1][0]


def _events(history: bytes) -> list[Event]:
    return [compact.from_proto(event) for event in History.FromString(history).events]


def _of_stride(workflow: list[Any], id: int, fields: list[Any]) -> list[Event]:
    old = msgspec.convert(fields, _Stride)
    worker, woken, answered = old.worker, old.woken_at, old.answered_at
    request_id = f"{workflow[_RUN_ID][:24]}{old.pickup:012x}"
    type = ActivityTaskScheduledEventAttributes.FromString(old.scheduled).activity_type.name
    told = old.history_bytes, old.reasons_to_continue
    return [
        compact.ActivityStarted(id, old.started_at, id - 1, worker, old.run_id, 1),
        compact.ActivityCompleted(id + 1, woken, id - 1, id, worker, old.result),
        compact.TaskScheduled(
            id + 2, woken, workflow[_QUEUE], old.sticky, workflow[_TASK_TIMEOUT], 1
        ),
        compact.TaskStarted(id + 3, woken, id + 2, worker, request_id, *told),
        compact.TaskCompleted(id + 4, answered, id + 2, id + 3, worker),
        compact.ActivityScheduled(
            id + 5, answered, old.next_id, type, id + 4, old.scheduled, old.input
        ),
    ]
