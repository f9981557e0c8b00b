"""The names of flows and variables, which generated code uses as they are."""

import keyword
import re
import unicodedata

_VARIABLE = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_FLOW = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
CONSTANTS = {"true": True, "false": False, "null": None}
# Generated code needs these for itself.
RESERVED = frozenset(
    {"perdure", "flow", "caught", "Any", "TimeoutError", "str", "int", "float", "bool", "list"}
    | {"dict", "len", "abs", "min", "max", "sorted", "any", "all", *CONSTANTS, *keyword.kwlist}
)


def variable_trouble(name: str) -> str | None:
    if not name:
        return "a name is required"
    if not _VARIABLE.fullmatch(name):
        return f"{name!r} is not a name: use up to 64 letters, digits and _, starting with a letter"
    if name in RESERVED:
        return f"{name!r} is a reserved word; choose another name, such as {name}_value"
    return None


def flow_trouble(name: str) -> str | None:
    if _FLOW.fullmatch(name):
        return None
    return "a flow's name has up to 64 letters, digits, - and _, and starts with a letter"


def variable(name: str) -> str:
    """`_` stands in for a bad name, in the preview of a flow that has errors."""
    return "_" if variable_trouble(name) else name


def parameter(name: str) -> str:
    """As `variable`, for what Python allows a function."""
    is_plain = name.isidentifier() and unicodedata.is_normalized("NFKC", name)
    return name if is_plain and not keyword.iskeyword(name) and name != "__debug__" else "_"


class Namer:
    """Gives the generated code names that no variable has."""

    def __init__(self, taken: set[str]) -> None:
        self._taken = taken | RESERVED
        self._next: dict[str, int] = {}

    def new(self, wish: str, fallback: str) -> str:
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", wish).lower()
        base = re.sub(r"[^a-z0-9]+", "_", words)[:48].lstrip("_0123456789").rstrip("_")
        name = base = base or fallback
        if name in self._taken:
            name = base = f"{base}_{fallback}"
        while name in self._taken:
            number = self._next[base] = self._next.get(base, 1) + 1
            name = f"{base}_{number}"
        self._taken.add(name)
        return name
