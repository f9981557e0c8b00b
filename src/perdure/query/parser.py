"""The filter grammar, and the checks of names, operators and sizes."""

import difflib
import functools
import re
import textwrap
from collections.abc import Mapping
from typing import cast

from lark import Lark, Token, Tree, UnexpectedInput

from perdure.query.tree import (
    All,
    Any,
    Comparison,
    Field,
    Filter,
    FilterError,
    Node,
    Not,
    Operator,
    Scalar,
)
from perdure.query.values import convert

MOST_CHARACTERS = 100_000
MOST_COMPARISONS = 500
MOST_DEPTH = 30

_GRAMMAR = r"""
start: [any] [group] [order]
group: _GROUP _BY name
order: _ORDER _BY /.+/s
?any: all (_OR all)*
?all: term (_AND term)*
?term: NOT term -> not
     | "(" any ")"
     | name SIGN value -> sign
     | name [NOT] _IN "(" value ("," value)* ")" -> in
     | name [NOT] _BETWEEN value _AND value -> between
     | name [NOT] _STARTS_WITH value -> starts_with
     | name _IS [NOT] _NULL -> is_null
?name: NAME | QUOTED_NAME
?value: STRING | NUMBER | BOOL

SIGN: "<=" | ">=" | "!=" | "<>" | "=" | "<" | ">"
NAME: /[A-Za-z_][A-Za-z0-9_]*/
QUOTED_NAME: /`[^`]+`/
STRING: /'(?:[^'\\]|\\.|'')*'/s | /"(?:[^"\\]|\\.|"")*"/s
NUMBER: /[-+]?[0-9]{1,30}(\.[0-9]{1,30})?([eE][-+]?[0-9]{1,3})?/
BOOL.2: /(true|false)\b/i
NOT.2: /not\b/i
_AND.2: /and\b/i
_OR.2: /or\b/i
_IN.2: /in\b/i
_IS.2: /is\b/i
_BY.2: /by\b/i
_NULL.2: /null\b/i
_GROUP.2: /group\b/i
_ORDER.2: /order\b/i
_BETWEEN.2: /between\b/i
_STARTS_WITH.2: /starts_with\b/i
%ignore /\s+/
"""
_EQUALITY = {"=", "!=", "in", "is_null"}
_ORDERING = _EQUALITY | {"<", "<=", ">", ">=", "between"}
_OPERATORS = {
    "Keyword": _ORDERING | {"starts_with"},
    "KeywordList": _EQUALITY,
    "Text": _EQUALITY - {"in"},
    "Bool": _EQUALITY,
}


@functools.cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr")


def parse(text: str, fields: Mapping[str, Field]) -> Filter:
    if len(text) > MOST_CHARACTERS:
        raise FilterError(f"a filter can have at most {MOST_CHARACTERS:,} characters")
    if "\0" in text:
        raise FilterError("a filter cannot contain a NUL character")
    if re.search(r"[\ud800-\udfff]", text):
        raise FilterError("the filter is not valid Unicode: it has a lone surrogate")
    try:
        where, group, order = _parser().parse(text).children
    except UnexpectedInput as error:
        raise FilterError(_explain(text, error)) from None
    if order is not None:
        raise FilterError("ORDER BY is not supported: lists show open runs first, newest first")
    checker = _Checker(fields)
    return Filter(
        None if where is None else checker.node(where, 1),
        None if group is None else checker.field(cast(Token, group.children[0])),
    )


def _explain(text: str, error: UnexpectedInput) -> str:
    if getattr(getattr(error, "token", None), "type", "") == "$END":
        return "the filter ends too early"
    position = error.pos_in_stream or 0
    hint = "write it like: ExecutionStatus = 'Running' AND TaskQueue STARTS_WITH 'mail'"
    if text[position] in "'\"`" and text[position] not in text[position + 1 :]:
        hint = "this quote is never closed"
    return f"unexpected {text[position : position + 20]!r} at character {position + 1}; {hint}"


class _Checker:
    def __init__(self, fields: Mapping[str, Field]) -> None:
        self._fields = fields
        self._comparisons = 0

    def node(self, tree: Tree[Token], depth: int) -> Node:
        if depth > MOST_DEPTH:
            raise FilterError(f"a filter can nest at most {MOST_DEPTH} deep")
        if tree.data not in ("any", "all", "not"):
            return self._comparison(tree.data, cast(list[Token], tree.children))
        operands = tuple(self.node(c, depth + 1) for c in tree.children if isinstance(c, Tree))
        if tree.data == "not":
            return Not(operands[0])
        return Any(operands) if tree.data == "any" else All(operands)

    def field(self, token: Token) -> Field:
        name = token.strip("`")
        if name not in self._fields:
            close = difflib.get_close_matches(name[:100], self._fields, n=1)
            known = textwrap.shorten(", ".join(self._fields), 500)
            advice = f"did you mean {close[0]}?" if close else f"use {known}"
            raise FilterError(f"unknown field {name[:100]!r}; {advice}")
        return self._fields[name]

    def _comparison(self, rule: str, tokens: list[Token]) -> Node:
        self._comparisons += 1
        if self._comparisons > MOST_COMPARISONS:
            raise FilterError(f"a filter can have at most {MOST_COMPARISONS} comparisons")
        name, modifier, *literals = tokens
        field = self.field(name)
        operator = modifier.replace("<>", "!=") if rule == "sign" else str(rule)
        if operator not in _OPERATORS.get(field.type, _ORDERING):
            raise FilterError(f"{operator.upper()} does not apply to {field.name}, a {field.type}")
        values = tuple(convert(field, _literal(token)) for token in literals)
        comparison = Comparison(field, cast(Operator, operator), values)
        return Not(comparison) if rule != "sign" and modifier else comparison


def _literal(token: Token) -> Scalar:
    if token.type == "BOOL":
        return token.lower() == "true"
    if token.type == "NUMBER":
        return int(token) if token.lstrip("+-").isdigit() else float(token)
    quote = token[0]
    return re.sub(rf"(?s)\\(.)|{quote}({quote})", lambda m: m[1] or m[2], token[1:-1])
