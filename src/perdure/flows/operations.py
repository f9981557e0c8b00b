"""The functions, methods and operators that expressions may use."""

import ast
from collections.abc import Callable
from typing import NamedTuple

from perdure.flows import types
from perdure.flows.types import ANY, BOOLEAN, INTEGER, NUMBER, NUMBERS, STRING, Type


class Function(NamedTuple):
    code: str  # under `flow.` where Python's own could cost far more than its arguments' size
    takes: tuple[tuple[str, ...], ...]  # the kinds of each argument; none listed means any
    fewest: int
    gives: Type | Callable[[list[Type]], Type]
    scans: bool = False  # it is Python's own, and goes through its arguments, so they are counted


def _extreme(given: list[Type]) -> Type:
    return given[0].item if len(given) == 1 else types.common(given)


_TEXT, _LIST, _OBJECT, _WHOLE = ("string",), ("array",), ("object",), ("integer",)
_SCALAR = (*NUMBERS, "string", "boolean")
_TEXTS = types.list_of(STRING)

FUNCTIONS = {
    "abs": Function("abs", (NUMBERS,), 1, lambda given: given[0]),
    "all": Function("all", (_LIST,), 1, BOOLEAN, scans=True),
    "any": Function("any", (_LIST,), 1, BOOLEAN, scans=True),
    "bool": Function("bool", ((),), 1, BOOLEAN),
    "float": Function("float", (_SCALAR,), 1, NUMBER, scans=True),
    "int": Function("int", (_SCALAR,), 1, INTEGER, scans=True),
    "join": Function("flow.join", (_LIST, _TEXT), 2, STRING),
    "keys": Function("flow.keys", (_OBJECT,), 1, _TEXTS),
    "len": Function("len", (("string", "array", "object"),), 1, INTEGER),
    "max": Function("max", ((),) * 10, 1, _extreme, scans=True),
    "min": Function("min", ((),) * 10, 1, _extreme, scans=True),
    "range": Function("flow.numbers", (_WHOLE,) * 3, 1, types.list_of(INTEGER)),
    "round": Function(
        "flow.rounded", (NUMBERS, _WHOLE), 1, lambda given: NUMBER if given[1:] else INTEGER
    ),
    "sorted": Function(
        "sorted", (_LIST,), 1, lambda given: types.list_of(given[0].item), scans=True
    ),
    "str": Function("flow.text", ((),), 1, STRING),
    "sum": Function("flow.total", (_LIST,), 1, lambda given: given[0].item),
    "values": Function("flow.values", (_OBJECT,), 1, types.list_of(ANY)),
}
# The first argument is what stands before the dot. Code that begins with a dot stays a method.
METHODS = {
    "endswith": Function(".endswith", (_TEXT, _TEXT), 2, BOOLEAN, scans=True),
    "get": Function(".get", (_OBJECT, _TEXT, ()), 2, ANY),
    "join": Function("flow.join", (_TEXT, _LIST), 2, STRING),
    "lower": Function(".lower", (_TEXT,), 1, STRING, scans=True),
    "replace": Function("flow.replace", (_TEXT,) * 3, 3, STRING),
    "split": Function("flow.split", (_TEXT, _TEXT), 1, _TEXTS),
    "startswith": Function(".startswith", (_TEXT, _TEXT), 2, BOOLEAN, scans=True),
    "strip": Function(".strip", (_TEXT,), 1, STRING, scans=True),
    "upper": Function(".upper", (_TEXT,), 1, STRING, scans=True),
}

CONDITIONAL, OR, AND, NOT, COMPARISON, SUM, PRODUCT, SIGN, ATOM = range(9)  # by how they bind
ARITHMETIC: dict[type, tuple[str, int]] = {
    ast.Add: ("+", SUM),
    ast.Sub: ("-", SUM),
    ast.Mult: ("*", PRODUCT),
    ast.Div: ("/", PRODUCT),
    ast.FloorDiv: ("//", PRODUCT),
    ast.Mod: ("%", PRODUCT),
}
COMPARISONS: dict[type, str] = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.In: "in",
    ast.NotIn: "not in",
    ast.Is: "is",
    ast.IsNot: "is not",
}
