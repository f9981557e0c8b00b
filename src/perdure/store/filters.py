"""A checked filter as an SQL condition. Every name and value of the user's is a parameter."""

import json
from typing import Any

from perdure import query
from perdure.core import search_attributes
from perdure.core.time import NEVER

_COLUMNS = {
    "ActivityId": "id",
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
}
_LAST_CHARACTER = "\U0010ffff"


def to_sql(node: query.Node | None, values: list[Any]) -> str:
    """Appends the condition's parameters to `values`."""
    match node:
        case None:
            return "TRUE"
        case query.Not(operand):
            return f"NOT ({to_sql(operand, values)})"
        case query.All(operands):
            return "(" + " AND ".join(to_sql(operand, values) for operand in operands) + ")"
        case query.Any(operands):
            return "(" + " OR ".join(to_sql(operand, values) for operand in operands) + ")"
    return _comparison(node, values)


def _comparison(comparison: query.Comparison, values: list[Any]) -> str:
    def bind(value: object) -> str:
        values.append(value)
        return f"?{len(values)}"

    def any_of(options: Any) -> str:
        return f"IN (SELECT value FROM json_each({bind(json.dumps(options))}))"

    field, operator, operands = comparison.field, comparison.operator, comparison.values
    if field.custom:
        column = f"(attributes ->> {bind('$.' + json.dumps(field.name))})"
    else:
        column = _COLUMNS[field.name]
    if operator == "is_null":
        return f"{column} IS NULL"
    if field.type in ("KeywordList", "Text"):
        wanted = search_attributes.words(str(operands[0])) if field.type == "Text" else operands
        found = f"EXISTS (SELECT 1 FROM json_each({column}) WHERE value {any_of(wanted)})"
        return f"NOT {found}" if operator == "!=" else found
    match operator:
        case "in":
            return f"{column} {any_of(operands)}"
        case "between":
            return f"{column} BETWEEN {bind(operands[0])} AND {bind(operands[1])}"
        case "starts_with":
            end = f"{operands[0]}{_LAST_CHARACTER}"
            return f"{column} BETWEEN {bind(operands[0])} AND {bind(end)}"
    return f"{column} {operator} {bind(operands[0])}"
