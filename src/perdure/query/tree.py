"""A checked filter."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Operator: TypeAlias = Literal[
    "=", "!=", "<", "<=", ">", ">=", "in", "between", "starts_with", "is_null"
]
Scalar: TypeAlias = str | int | float | bool


class FilterError(ValueError):
    pass


@dataclass(frozen=True)
class Field:
    name: str
    type: str  # a search attribute type's name, or "Duration"
    custom: bool = False


@dataclass(frozen=True)
class Comparison:
    field: Field
    operator: Operator
    values: tuple[Scalar, ...]  # times and durations are microseconds


@dataclass(frozen=True)
class Not:
    operand: "Node"


@dataclass(frozen=True)
class All:
    operands: tuple["Node", ...]


@dataclass(frozen=True)
class Any:
    operands: tuple["Node", ...]


Node: TypeAlias = Comparison | Not | All | Any


@dataclass(frozen=True)
class Filter:
    where: Node | None = None
    group_by: Field | None = None


IN_WORKFLOW = Field("InWorkflow", "Bool")


def wants_steps(node: Node | None) -> bool:
    """Whether it asks for the open activities of workflows, which lists otherwise leave out."""
    if isinstance(node, All):
        return any(map(wants_steps, node.operands))
    return node == Comparison(IN_WORKFLOW, "=", (True,))
