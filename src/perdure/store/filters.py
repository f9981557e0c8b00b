"""A checked filter as an SQL condition. Every name and value of the user's is a parameter."""

from typing import Any

from perdure import query
from perdure.core import search_attributes
from perdure.core.time import NEVER
from perdure.store.database import Bind, Dialect
from perdure.store.tables import RecordTable

_COLUMNS = {
    "ActivityId": "id",
    "OperationId": "id",
    "Endpoint": "queue",
    "Service": "service",
    "Operation": "type",
    "RequestId": "request_id",
    "WorkflowId": "id",
    "WorkflowType": "type",
    "ParentWorkflowId": "parent_id",
    "ParentRunId": "parent_run_id",
    "RootWorkflowId": "coalesce(root_id, id)",
    "RootRunId": "coalesce(root_run_id, run_id)",
    "HistoryLength": "history_length",
    "HistorySizeBytes": "history_bytes",
    "RunId": "run_id",
    "ActivityType": "type",
    "TaskQueue": "queue",
    "ExecutionStatus": "status",
    "StartTime": "created_at",
    "ExecutionTime": "begins_at",
    "CloseTime": f"nullif(closed_at, {NEVER})",
    "ExecutionDuration": f"(nullif(closed_at, {NEVER}) - created_at)",
    "StateTransitionCount": "transitions",
    "OnBuild": "build",
    "ErrorGroup": "trouble",
    "InWorkflow": "(workflow > 0)",
}
STATUSES = range(1, 9)
_LAST_CHARACTER = "\U0010ffff"


def to_sql(node: query.Node | None, values: list[Any], dialect: Dialect) -> str:
    """Appends the condition's parameters to `values`."""
    match node:
        case None:
            return "TRUE"
        case query.Not(operand):
            return f"NOT ({to_sql(operand, values, dialect)})"
        case query.All(operands):
            return (
                "(" + " AND ".join(to_sql(operand, values, dialect) for operand in operands) + ")"
            )
        case query.Any(operands):
            return "(" + " OR ".join(to_sql(operand, values, dialect) for operand in operands) + ")"
    return _comparison(node, binder(values), dialect)


def names_ids(node: query.Node | None) -> bool:
    """Whether only the runs of a few given ids can match."""
    if isinstance(node, query.All):
        return any(map(names_ids, node.operands))
    return (
        isinstance(node, query.Comparison)
        and node.operator in ("=", "in")
        and _COLUMNS.get(node.field.name) == "id"
    )


def scope(table: RecordTable, node: query.Node | None) -> str:
    """The rows that a filter searches."""
    return f"workflow > 0 AND closed_at = {NEVER}" if query.wants_steps(node) else table.top_level


def possible_statuses(node: query.Node | None) -> set[Any]:
    """No run with another status can match."""
    match node:
        case query.All(operands):
            return set(STATUSES).intersection(*map(possible_statuses, operands))
        case query.Any(operands):
            return set().union(*map(possible_statuses, operands))
        case query.Comparison() if node.field.name == "ExecutionStatus":
            if node.operator in ("=", "in"):
                return set(STATUSES).intersection(node.values)
            if node.operator == "!=":
                return set(STATUSES).difference(node.values)
    return set(STATUSES)


def binder(values: list[Any]) -> Bind:
    def bind(value: object) -> str:
        values.append(value)
        return f"?{len(values)}"

    return bind


def _comparison(comparison: query.Comparison, bind: Bind, dialect: Dialect) -> str:
    field, operator, operands = comparison.field, comparison.operator, comparison.values
    if field.type in ("KeywordList", "Text") and operator != "is_null":
        wanted = search_attributes.words(str(operands[0])) if field.type == "Text" else operands
        found = dialect.attribute_has_any(bind, field.name, wanted)
        return f"NOT {found}" if operator == "!=" else found
    column = (
        dialect.attribute(bind, field.name, field.type) if field.custom else _COLUMNS[field.name]
    )
    if operator == "is_null":
        return f"{column} IS NULL"
    match operator:
        case "in":
            return dialect.is_any_of(bind, column, operands)
        case "between":
            return f"{column} BETWEEN {bind(operands[0])} AND {bind(operands[1])}"
        case "starts_with":
            end = f"{operands[0]}{_LAST_CHARACTER}"
            return f"{column} BETWEEN {bind(operands[0])} AND {bind(end)}"
    return f"{column} {operator} {bind(operands[0])}"
