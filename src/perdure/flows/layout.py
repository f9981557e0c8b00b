"""Python source as a tree that knows where its lines may break, as a formatter would break them.

Users' text enters generated code only through `literal`, `comment` and `docstring`.
"""

import re
import textwrap
import unicodedata
from typing import Any, NamedTuple, TypeAlias

WIDTH = 88
INDENT = "    "
# Tools read a comment that begins so as an instruction.
_PRAGMA = re.compile(r"(\w+\s*:|noqa|nosec)", re.IGNORECASE)


class Group(NamedTuple):
    """Items in brackets: on one line or, with a trailing comma, each on its own."""

    open: str
    items: list["Code"]
    close: str
    comma: str = ","


class Chain(NamedTuple):
    """Operands, of which all but the first begin with their operator."""

    parts: list["Code"]


Code: TypeAlias = str | Group | Chain | list["Code"]


def call(function: str, *arguments: Code) -> Code:
    return Group(f"{function}(", list(arguments), ")")


def flat(code: Code) -> str:
    if isinstance(code, str):
        return code
    if isinstance(code, Group):
        return code.open + ", ".join(map(flat, code.items)) + code.close
    if isinstance(code, Chain):
        return " ".join(map(flat, code.parts))
    return "".join(map(flat, code))


def lines(code: Code, depth: int, before: str = "", after: str = "") -> list[str]:
    """A Chain breaks only inside brackets, so no statement may have one outside them."""
    margin = INDENT * depth
    whole = margin + before + flat(code) + after
    if _width(whole) <= WIDTH or isinstance(code, str):
        return [whole]
    if isinstance(code, Chain):
        last = len(code.parts) - 1
        return [
            line
            for n, part in enumerate(code.parts)
            for line in lines(part, depth, before * (n == 0), after * (n == last))
        ]
    if isinstance(code, Group):
        if not code.items:
            return [whole]
        inner = [line for item in code.items for line in lines(item, depth + 1, "", code.comma)]
        return [margin + before + code.open, *inner, margin + code.close + after]
    for n in reversed(range(len(code))):
        if _can_break(code[n]):
            rest = flat(code[n + 1 :]) + after
            broken = lines(code[n], depth, before + flat(code[:n]), rest)
            if _width(broken[0]) <= WIDTH or not isinstance(code[n - 1] if n else "", Group):
                return broken
            *head, close = lines(code[:n], depth, before, " " * WIDTH)  # a call before this one
            return head + lines(code[n], depth, close.strip(), rest)
    return [whole]


def _can_break(code: Code) -> bool:
    if isinstance(code, Group):
        return bool(code.items)
    return isinstance(code, Chain) or (isinstance(code, list) and any(map(_can_break, code)))


def _width(line: str) -> int:
    wide = 0 if line.isascii() else sum(unicodedata.east_asian_width(c) in "WF" for c in line)
    return len(line) + wide


def printable(text: str) -> str:
    """With line breaks, controls and marks that reorder text spelled as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def escaped(text: str, quote: str = '"') -> str:
    return printable(text.replace("\\", "\\\\").replace(quote, "\\" + quote))


def literal(value: Any) -> Code:
    """Of a value that JSON can hold."""
    if isinstance(value, str):
        quote = "'" if value.count('"') > value.count("'") else '"'
        return quote + escaped(value, quote) + quote
    if isinstance(value, list):
        return Group("[", [literal(item) for item in value], "]")
    if isinstance(value, dict):
        return Group("{", [[literal(k), ": ", literal(v)] for k, v in value.items()], "}")
    return repr(value).replace("e+", "e")


def comment(text: str, depth: int) -> list[str]:
    margin = INDENT * depth
    wrapped = _wrap(text, max(WIDTH - len(margin) - 4, 40))
    safe = [printable(line).replace("#", "\\x23") for line in wrapped]
    return [f"{margin}# {f'({line})' if _PRAGMA.match(line) else line}" for line in safe]


def docstring(text: str) -> list[str]:
    body = [escaped(line) for line in _wrap(text, WIDTH - 10)]
    if len(body) <= 1:
        return [f'{INDENT}"""{line}"""' for line in body]
    return [f'{INDENT}"""{body[0]}', *(INDENT + line for line in body[1:]), f'{INDENT}"""']


def _wrap(text: str, width: int) -> list[str]:
    wrapped = (line for part in text.splitlines() for line in textwrap.wrap(part, width))
    return [line.strip() for line in wrapped if line.strip()]
