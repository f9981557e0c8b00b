"""Lists and counts."""

import struct
from dataclasses import replace

from temporalio.api.activity.v1 import ActivityExecutionListInfo
from temporalio.api.common.v1 import ActivityType, Payload, SearchAttributes
from temporalio.api.enums.v1 import ActivityExecutionStatus, IndexedValueType
from temporalio.api.workflowservice import v1 as api

from perdure import query
from perdure.core import limits
from perdure.core.activity.state import Activity
from perdure.core.errors import InvalidArgument
from perdure.core.search_attributes import TYPE_NAMES
from perdure.core.time import NEVER, Instant, duration, timestamp
from perdure.engine import Listed, Read, Reader
from perdure.protocol import messages
from perdure.service import diagnosis, lookup
from perdure.service.methods import serves

_FIELDS = {
    name: query.Field(name, kind)
    for kind, names in {
        "Keyword": ("ActivityId", "RunId", "ActivityType", "TaskQueue", "ExecutionStatus"),
        "Datetime": ("StartTime", "ExecutionTime", "CloseTime"),
        "Duration": ("ExecutionDuration",),
        "Int": ("StateTransitionCount",),
    }.items()
    for name in names
}
_TYPE_NUMBERS = {name: IndexedValueType.ValueType(n) for n, name in TYPE_NAMES.items()}
SYSTEM_ATTRIBUTES = {
    name: _TYPE_NUMBERS.get(field.type, _TYPE_NUMBERS["Int"]) for name, field in _FIELDS.items()
}
_STATUS_NAMES = {
    number: name.removeprefix("ACTIVITY_EXECUTION_STATUS_").title().replace("_", "")
    for name, number in ActivityExecutionStatus.items()
}
_STATUS_NUMBERS = {name: number for number, name in _STATUS_NAMES.items()}
_PAGE_TOKEN = struct.Struct(">qqq")


def page_size(asked: int) -> int:
    return asked if 0 < asked < limits.PAGE_SIZE else limits.PAGE_SIZE


@serves(api.ListActivityExecutionsRequest)
def list_activities(request: api.ListActivityExecutionsRequest) -> Read:
    def run(reader: Reader, _: Instant) -> api.ListActivityExecutionsResponse:
        rows, token = _page(
            reader, request.namespace, request.query, request.next_page_token, request.page_size
        )
        return api.ListActivityExecutionsResponse(
            executions=map(_list_info, rows), next_page_token=token
        )

    return Read(run)


@serves(messages.ListExecutions)
def list_executions(request: messages.ListExecutions) -> Read:
    def run(reader: Reader, now: Instant) -> messages.Executions:
        rows, token = _page(
            reader, request.namespace, request.filter, request.page_token, request.page_size
        )
        waits = diagnosis.in_reader(reader, now)
        entries = [
            messages.Execution(
                "activity",
                row.id,
                row.run_id,
                row.type,
                row.queue,
                _STATUS_NAMES[ActivityExecutionStatus.ValueType(row.status)],
                row.created_at,
                row.closed_at % NEVER,
                row.record and waits.of(row.record),
            )
            for row in rows
        ]
        return messages.Executions(entries, token)

    return Read(run)


@serves(api.CountActivityExecutionsRequest)
def count_activities(request: api.CountActivityExecutionsRequest) -> Read:
    def run(reader: Reader, _: Instant) -> api.CountActivityExecutionsResponse:
        checked = _filter(reader, request.namespace, request.query)
        if checked.group_by and checked.group_by.name != "ExecutionStatus":
            raise InvalidArgument("invalid query: counts can be grouped only by ExecutionStatus")
        counts = reader.count_by_status(Activity, request.namespace, checked.where)
        reply = api.CountActivityExecutionsResponse(count=sum(counts.values()))
        for status, count in counts.items() if checked.group_by else ():
            label = Payload(
                metadata={"encoding": b"json/plain", "type": b"Keyword"},
                data=f'"{_STATUS_NAMES[ActivityExecutionStatus.ValueType(status)]}"'.encode(),
            )
            reply.groups.add(group_values=[label], count=count)
        return reply

    return Read(run)


def _page(
    reader: Reader, namespace: str, text: str, token: bytes, asked_size: int
) -> tuple[list[Listed], bytes]:
    checked = _filter(reader, namespace, text)
    if checked.group_by:
        raise InvalidArgument("invalid query: GROUP BY applies to counts, not to lists")
    if token and len(token) != _PAGE_TOKEN.size:
        raise InvalidArgument("malformed page token")
    size = page_size(asked_size)
    after = _PAGE_TOKEN.unpack(token) if token else None
    rows = reader.page(Activity, namespace, checked.where, after, size + 1)
    return rows[:size], _PAGE_TOKEN.pack(*rows[size - 1][:3]) if len(rows) > size else b""


def _filter(reader: Reader, namespace: str, text: str) -> query.Filter:
    custom = lookup.read_namespace(reader, namespace).search_attributes
    if not text.strip():
        return query.Filter()
    from perdure.query.parser import parse  # its grammar library is slow to import

    fields = {name: query.Field(name, TYPE_NAMES[n], custom=True) for name, n in custom.items()}
    try:
        parsed = parse(text, _FIELDS | fields)
    except query.FilterError as error:
        raise InvalidArgument(f"invalid query: {error}") from None
    return replace(parsed, where=parsed.where and _number_statuses(parsed.where))


def _number_statuses(node: query.Node) -> query.Node:
    """Statuses are stored as numbers. An unknown name matches nothing, as in Temporal."""
    match node:
        case query.Not(operand):
            return query.Not(_number_statuses(operand))
        case query.All(operands) | query.Any(operands):
            return type(node)(tuple(map(_number_statuses, operands)))
    if node.field.name != "ExecutionStatus":
        return node
    if node.operator not in ("=", "!=", "in", "is_null"):
        raise InvalidArgument("invalid query: ExecutionStatus takes only =, != and IN")
    return replace(node, values=tuple(_STATUS_NUMBERS.get(str(name), 0) for name in node.values))


def _list_info(row: Listed) -> ActivityExecutionListInfo:
    closed_at = row.closed_at % NEVER
    attributes = row.record.search_attributes if row.record else b""
    return ActivityExecutionListInfo(
        activity_id=row.id,
        run_id=row.run_id,
        activity_type=ActivityType(name=row.type),
        task_queue=row.queue,
        status=ActivityExecutionStatus.ValueType(row.status),
        schedule_time=timestamp(row.created_at),
        execution_time=timestamp(row.begins_at),
        close_time=timestamp(closed_at),
        execution_duration=duration(closed_at - row.created_at) if closed_at else None,
        state_transition_count=row.transitions if closed_at else 0,
        state_size_bytes=row.size,
        search_attributes=SearchAttributes.FromString(attributes) if attributes else None,
    )
