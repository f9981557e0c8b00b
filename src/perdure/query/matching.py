"""A checked filter, applied in memory to what has no table of its own to search."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from perdure.query import tree

_SIGNS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def matches(
    node: tree.Node, values: Mapping[str, Any], words: Callable[[str], list[str]]
) -> bool | None:
    """As in SQL, a test of a missing value gives None. Texts are lists of their words."""
    match node:
        case tree.Not(operand):
            inner = matches(operand, values, words)
            return None if inner is None else not inner
        case tree.All(operands) | tree.Any(operands):
            results = {matches(operand, values, words) for operand in operands}
            decisive = isinstance(node, tree.Any)
            return decisive if decisive in results else None if None in results else not decisive
    value, wanted = values.get(node.field.name), node.values
    if node.operator == "is_null":
        return value is None
    if node.field.type in ("KeywordList", "Text"):
        options = words(str(wanted[0])) if node.field.type == "Text" else wanted
        return any(item in options for item in value or ()) != (node.operator == "!=")
    if value is None:
        return None
    match node.operator:
        case "in":
            return value in wanted
        case "between":
            return bool(wanted[0] <= value <= wanted[1])
        case "starts_with":
            return bool(value.startswith(wanted[0]))
    return bool(_SIGNS[node.operator](value, wanted[0]))
