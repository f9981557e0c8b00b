"""Filters as text, for code that writes them."""

import re

from perdure.core import limits
from perdure.core.errors import InvalidArgument

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`""", re.DOTALL)


def quoted(text: str) -> str:
    return "'" + limits.check_text("a name", text).replace("\\", "\\\\").replace("'", "''") + "'"


def bracketed(filter: str) -> str:
    """For joining to another condition, which `a) OR (b` would get around."""
    depth = 0
    for character in _QUOTED.sub("", filter):
        depth += (character == "(") - (character == ")")
        if depth < 0:
            raise InvalidArgument("invalid query: it closes a bracket that it never opened")
    if depth or re.search("['\"`]", _QUOTED.sub("", filter)):
        raise InvalidArgument("invalid query: it has a bracket or a quote that is never closed")
    return f"({filter})"
