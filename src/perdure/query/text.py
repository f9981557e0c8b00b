"""Filters as text, for code that writes them."""

import re

from perdure.query.tree import FilterError

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`""", re.DOTALL)


def quoted(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def bracketed(filter: str) -> str:
    """For joining to another condition, which `a) OR (b` would get around."""
    depth = 0
    for character in _QUOTED.sub("", filter):
        depth += (character == "(") - (character == ")")
        if depth < 0:
            raise FilterError("the filter closes a bracket that it never opened")
    if depth or re.search("['\"`]", _QUOTED.sub("", filter)):
        raise FilterError("the filter has a bracket or a quote that is never closed")
    return f"({filter})"
