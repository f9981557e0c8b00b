"""What lists and counts of activities and of workflows have in common: fields, filters, pages."""

import struct
from dataclasses import dataclass, replace
from typing import Any

from temporalio.api.enums.v1 import IndexedValueType

from perdure import query
from perdure.core import limits
from perdure.core.activity import state as activity
from perdure.core.errors import InvalidArgument
from perdure.core.nexus import state as nexus
from perdure.core.record import Record
from perdure.core.search_attributes import TYPE_NAMES
from perdure.core.workflow import state as workflow
from perdure.core.workflow.starting import PREDEFINED_ATTRIBUTES
from perdure.core.workflow.system_attributes import READ_ONLY
from perdure.engine import Listed, Reader
from perdure.protocol.messages import Kind
from perdure.service import lookup

_PAGE_TOKEN = struct.Struct(">qqq")
_STATUSES = sorted(
    {*activity.STATUS_NAMES.values(), *workflow.STATUS_NAMES.values()} - {"Unspecified"}
)


def _fields(keywords: str, numbers: str = "") -> dict[str, query.Field]:
    by_type = {
        "Keyword": f"{keywords} RunId TaskQueue ExecutionStatus ErrorGroup",
        "Datetime": "StartTime ExecutionTime CloseTime",
        "Duration": "ExecutionDuration",
        "Int": f"{numbers} StateTransitionCount",
    }
    return {name: query.Field(name, kind) for kind in by_type for name in by_type[kind].split()}


def _custom(attributes: dict[str, int]) -> dict[str, query.Field]:
    return {name: query.Field(name, TYPE_NAMES[n], custom=True) for name, n in attributes.items()}


@dataclass(frozen=True)
class Listing:
    kind: Any
    record: type[Record]
    fields: dict[str, query.Field]
    statuses: dict[int, str]

    def filter(
        self, reader: Reader, namespace: str, text: str, strict: bool = False
    ) -> query.Filter:
        custom = lookup.read_namespace(reader, namespace).search_attributes
        if not text.strip():
            return query.Filter()
        from perdure.query.parser import parse  # its grammar library is slow to import

        try:
            parsed = parse(text, self.fields | _custom(custom))
        except query.FilterError as error:
            raise InvalidArgument(f"invalid query: {error}") from None
        if parsed.group_by and parsed.group_by.name != "ExecutionStatus":
            raise InvalidArgument("invalid query: counts can be grouped only by ExecutionStatus")
        return replace(parsed, where=parsed.where and self._number_statuses(parsed.where, strict))

    def _number_statuses(self, node: query.Node, strict: bool) -> query.Node:
        """Statuses are stored as numbers. In Temporal's API an unknown name matches nothing."""
        match node:
            case query.Not(operand):
                return query.Not(self._number_statuses(operand, strict))
            case query.All(operands) | query.Any(operands):
                return type(node)(tuple(self._number_statuses(one, strict) for one in operands))
        if node.field.name != "ExecutionStatus":
            return node
        if node.operator not in ("=", "!=", "in", "is_null"):
            raise InvalidArgument("invalid query: ExecutionStatus takes only =, != and IN")
        if strict and (unknown := [name for name in node.values if name not in _STATUSES]):
            known = ", ".join(_STATUSES)
            raise InvalidArgument(f"invalid query: unknown status {unknown[0]!r:.100}; use {known}")
        numbers = {name: number for number, name in self.statuses.items()}
        return replace(node, values=tuple(numbers.get(str(name), 0) for name in node.values))

    def counts(self, reader: Reader, namespace: str, checked: query.Filter) -> dict[str, int]:
        counts = reader.count_by_status(self.record, namespace, checked.where)
        return {self.statuses[status]: count for status, count in counts.items()}


ACTIVITIES = Listing(
    "activity",
    activity.Activity,
    _fields("ActivityId ActivityType")
    | {query.IN_WORKFLOW.name: query.IN_WORKFLOW}
    | _custom(PREDEFINED_ATTRIBUTES),
    activity.STATUS_NAMES,
)
WORKFLOWS = Listing(
    "workflow",
    workflow.Workflow,
    _fields(
        "OnBuild WorkflowId WorkflowType ParentWorkflowId ParentRunId RootWorkflowId RootRunId",
        "HistoryLength HistorySizeBytes",
    )
    | _custom(PREDEFINED_ATTRIBUTES | READ_ONLY),
    workflow.STATUS_NAMES,
)
OPERATIONS = Listing(
    "operation",
    nexus.Operation,
    {
        name: field
        for name, field in _fields("OperationId Endpoint Service Operation RequestId").items()
        if name not in ("TaskQueue", "ErrorGroup")
    },
    nexus.STATUS_NAMES,
)
_TYPE_NUMBERS = {name: IndexedValueType.ValueType(n) for n, name in TYPE_NAMES.items()}
SYSTEM_ATTRIBUTES = {
    name: _TYPE_NUMBERS.get(field.type, _TYPE_NUMBERS["Int"])
    for name, field in (ACTIVITIES.fields | WORKFLOWS.fields).items()
}

Search = tuple[Listing, query.Filter]


def searches(
    reader: Reader, namespace: str, text: str, kind: Kind | None, strict: bool = True
) -> list[Search]:
    """Without a kind, one for each kind that the filter fits."""
    found, refusals = [], []
    for listing in (ACTIVITIES, WORKFLOWS):
        if kind in (None, listing.kind):
            try:
                found.append((listing, listing.filter(reader, namespace, text, strict)))
            except InvalidArgument as refusal:
                refusals.append(refusal)
    if not found:
        raise refusals[-1 if "workflow" in text.lower() else 0]
    return found


def page_size(asked: int) -> int:
    return asked if 0 < asked < limits.PAGE_SIZE else limits.PAGE_SIZE


def page(
    reader: Reader, namespace: str, wanted: list[Search], token: bytes, asked_size: int
) -> tuple[list[tuple[Listing, Listed]], bytes]:
    if any(checked.group_by for _, checked in wanted):
        raise InvalidArgument("invalid query: GROUP BY applies to counts, not to lists")
    if token and len(token) != _PAGE_TOKEN.size:
        raise InvalidArgument("malformed page token")
    size = page_size(asked_size)
    after = _PAGE_TOKEN.unpack(token) if token else None
    rows = [
        (listing, row)
        for listing, checked in wanted
        for row in reader.page(listing.record, namespace, checked.where, after, size + 1)
    ]
    rows.sort(key=lambda entry: entry[1][:3], reverse=True)
    return rows[:size], _PAGE_TOKEN.pack(*rows[size - 1][1][:3]) if len(rows) > size else b""
