"""Which table holds each kind of record, and the columns that it fills."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import msgspec

from perdure.core import search_attributes, trouble
from perdure.core.activity.state import STATUS, Activity, Attempt, LargeInput, Phase
from perdure.core.lease import Lease
from perdure.core.namespace import Namespace
from perdure.core.nexus.state import Delivery, Operation, Purpose
from perdure.core.queue import Queue
from perdure.core.record import Document, Part, Record
from perdure.core.stream.state import Piece
from perdure.core.time import NEVER, Instant
from perdure.core.workflow.state import Chunk, Query, Status, Workflow

Row: TypeAlias = tuple[Any, ...]
encode = msgspec.msgpack.Encoder().encode


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    key: tuple[str, ...]
    others: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class RecordTable(Table):
    record: type[Record]
    kind: int  # stored in the index tables; never reuse a number
    others: tuple[str, ...] = ("state",)
    key_row: Callable[[Any], Row] = lambda key: (key,)
    row: Callable[[Any], Row] | None = None  # where it has more than the key and the state
    # The columns to write for a change. Those of an index are left out if they are the same.
    changed: Callable[[Any, Any], tuple[str, ...]] = lambda before, after: ("state",)
    listed_whole: bool = False  # lists need the record even once it has closed
    open_statuses: frozenset[int] = frozenset()
    top_level: str = "TRUE"  # picks the rows that have ids of their own, and are listed
    decode: Callable[[bytes], Any] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "decode", msgspec.msgpack.Decoder(self.record).decode)


def _activity_row(activity: Activity) -> Row:
    attributes = activity.search_attributes
    failure = trouble.failure_of(activity) if activity.failures or activity.retry_stop else None
    return (
        activity.key,
        activity.namespace,
        activity.id,
        activity.generation,
        activity.owner.key if activity.owner else 0,
        activity.run_id,
        activity.type,
        activity.created_at,
        activity.closed_at or NEVER,
        STATUS[activity.phase],
        activity.options.queue,
        activity.first_due_at(),
        activity.version,
        _searchable(attributes) if attributes else None,
        None if failure is None else trouble.signature(failure),
        encode(activity),
    )


def _activity_changes(before: Activity, after: Activity) -> tuple[str, ...]:
    if before.run_id != after.run_id:  # a workflow's next step has taken over the row
        return _NAMED
    is_same = STATUS[before.phase] == STATUS[after.phase]
    return _CHANGING if is_same and before.options.queue == after.options.queue else _LISTED


def _workflow_row(workflow: Workflow) -> Row:
    attributes, parent = workflow.all_attributes(), workflow.parent
    is_blocked = workflow.task_failure and not workflow.closed_at
    root_id, root_run_id = workflow.root or (None, None)
    return (
        workflow.key,
        workflow.namespace,
        workflow.id,
        workflow.generation,
        workflow.run_id,
        workflow.type,
        workflow.created_at,
        root_id,
        root_run_id,
        workflow.closed_at or NEVER,
        int(workflow.status),
        workflow.queue,
        None if workflow.closed_at else workflow.build or None,
        parent and parent.id,
        parent and parent.run_id,
        workflow.next_event_id - 1,
        workflow.history_bytes,
        workflow.begins_at,
        workflow.version,
        _searchable(attributes) if attributes else None,
        trouble.signature(workflow.task_failure) if is_blocked else None,
        encode(workflow),
    )


def _workflow_changes(before: Workflow, after: Workflow) -> tuple[str, ...]:
    if before.status is not after.status:
        return _LISTED_OF_A_RUN
    return _OF_A_RUN if before.build == after.build else _OF_A_MOVED_RUN


def _operation_row(operation: Operation) -> Row:
    attributes = operation.search_attributes
    return (
        operation.key,
        operation.namespace,
        operation.id,
        operation.generation,
        operation.run_id,
        operation.type,
        operation.created_at,
        operation.owner.key if operation.owner else 0,
        operation.closed_at or operation.abandoned_at or NEVER,
        int(operation.status),
        operation.endpoint,
        operation.service,
        operation.request_id,
        operation.created_at,
        operation.version,
        _searchable(attributes) if attributes else None,
        encode(operation),
    )


def _delivery_row(delivery: Delivery) -> Row:
    first_run = delivery.subject if delivery.purpose is Purpose.CALLBACK else 0
    return delivery.key, first_run, delivery.run if delivery.is_over() else 0, encode(delivery)


# Attributes change far less often than the records that carry them.
_searchable = functools.lru_cache(maxsize=256)(search_attributes.searchable)

_FIXED = ("namespace", "id", "generation", "run_id", "type", "created_at")
_INDEXED = ("closed_at", "status", "queue")
_OF_WORKFLOWS = ("parent_id", "parent_run_id", "history_length", "history_bytes")
_CHANGING = ("begins_at", "transitions", "attributes", "trouble", "state")
_LISTED = _INDEXED + _CHANGING
_NAMED = _FIXED[1:] + _LISTED
_OF_A_RUN = _OF_WORKFLOWS + _CHANGING
_OF_A_MOVED_RUN = ("build", *_OF_A_RUN)
_LISTED_OF_A_RUN = _INDEXED + _OF_A_MOVED_RUN

_OF_OPERATIONS: tuple[str, ...] = (*_FIXED, "workflow", *_INDEXED, "service", "request_id")
_OF_OPERATIONS += ("begins_at", "transitions", "attributes", "state")

TIMERS = Table("timers", ("due_at", "key", "name"), ("kind",))
READY = Table(
    "ready",
    ("namespace", "queue", "type", "priority", "due_at", "key"),
    ("route", "since", "keeper"),
)
LEASED = Table("leased", ("lease", "key"), ("kind",))
_RECORD_TABLES = (
    RecordTable("namespaces", ("name",), record=Namespace, kind=1),
    RecordTable("queues", ("namespace", "name", "type"), record=Queue, kind=2, key_row=tuple),
    RecordTable("leases", ("key",), record=Lease, kind=3),
    RecordTable(
        "activities",
        ("key",),
        record=Activity,
        kind=4,
        others=(*_FIXED[:3], "workflow", *_FIXED[3:], *_LISTED),
        top_level="workflow = 0",
        open_statuses=frozenset({STATUS[Phase.SCHEDULED], STATUS[Phase.PAUSED]}),
        row=_activity_row,
        changed=_activity_changes,
    ),
    RecordTable("briefs", ("key",), record=LargeInput, kind=5, key_row=lambda key: key[1:]),
    RecordTable("attempts", ("activity", "number"), record=Attempt, kind=6, key_row=tuple),
    RecordTable(
        "workflows",
        ("key",),
        record=Workflow,
        kind=7,
        others=(*_FIXED, "root_id", "root_run_id", *_LISTED_OF_A_RUN),
        row=_workflow_row,
        changed=_workflow_changes,
        listed_whole=True,
        open_statuses=frozenset({Status.RUNNING, Status.PAUSED}),
    ),
    RecordTable("history", ("workflow", "last_id"), record=Chunk, kind=8, key_row=lambda k: k[1:]),
    RecordTable("queries", ("key",), record=Query, kind=9),
    RecordTable(
        "streams", ("run", "name", "first_offset"), record=Piece, kind=10, key_row=lambda k: k[1:]
    ),
    RecordTable(
        "operations",
        ("key",),
        record=Operation,
        kind=11,
        others=_OF_OPERATIONS,
        row=_operation_row,
        changed=lambda before, after: _OF_OPERATIONS,
        listed_whole=True,
        open_statuses=frozenset({Status.RUNNING}),
        top_level="workflow = 0",
    ),
    RecordTable(
        "deliveries",
        ("key",),
        record=Delivery,
        kind=12,
        others=("first_run", "run", "state"),
        row=_delivery_row,
        changed=lambda before, after: ("run", "state"),
    ),
)
RECORD_OF_KIND = {table.kind: table.record for table in _RECORD_TABLES}


class _TableOf(dict[type[Record], RecordTable]):
    def __missing__(self, record: type[Record]) -> RecordTable:
        name, scope = (
            ("parts", "workflow") if issubclass(record, Part) else ("documents", "namespace")
        )
        key = ("label", scope, "name")
        table = self[record] = RecordTable(name, key, record=record, kind=0, key_row=tuple)
        return table


TABLE_OF = _TableOf({table.record: table for table in _RECORD_TABLES})


def timer_key(due_at: Instant, key: Any) -> Row:
    return (due_at, key, b"") if type(key) is int else (due_at, 0, encode(key))


def read_timer(kind: int, key: int, name: bytes) -> tuple[type[Record], Any]:
    if not name:
        return RECORD_OF_KIND[kind], key
    whole_key = tuple(msgspec.msgpack.decode(name))
    return labelled(whole_key[0]), whole_key


@functools.cache
def labelled(label: str) -> type[Record]:
    kinds = (*Document.__subclasses__(), *Part.__subclasses__())
    return next(kind for kind in kinds if label == kind.LABEL)
