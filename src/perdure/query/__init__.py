"""Temporal's list filters, from text to a checked tree."""

from perdure.query.tree import (
    IN_WORKFLOW,
    All,
    Any,
    Comparison,
    Field,
    Filter,
    FilterError,
    Node,
    Not,
    wants_steps,
)

__all__ = [
    "IN_WORKFLOW",
    "All",
    "Any",
    "Comparison",
    "Field",
    "Filter",
    "FilterError",
    "Node",
    "Not",
    "wants_steps",
]
