"""Temporal's list filters, from text to a checked tree."""

from perdure.query.tree import All, Any, Comparison, Field, Filter, FilterError, Node, Not

__all__ = ["All", "Any", "Comparison", "Field", "Filter", "FilterError", "Node", "Not"]
