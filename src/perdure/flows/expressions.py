"""Checks an expression's syntax tree, infers its type, and writes it out afresh as Python.

No text of the expression is copied: a node that has no case here cannot reach the output.

An operand of unknown size goes through `flow.sized` before anything copies or scans it. That counts
it against the run's limits, so a huge value is refused before it is built.
"""

import ast
import functools
import math
import re
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from perdure.flows import layout, names, types
from perdure.flows import operations as op
from perdure.flows.layout import Chain, Code, Group
from perdure.flows.problems import did_you_mean
from perdure.flows.types import ANY, BOOLEAN, NUMBER, NUMBERS, STRING, Type

MOST_NODES = 500
MOST_DEPTH = 40
_MOST_UNCOUNTED = 4  # in one list, object or call, which only refers to them until it is encoded
_FORMAT = re.compile(r"[<>^]?\+?0?\d{0,2},?(\.\d{1,2})?[dfe%]?")


class BadExpression(Exception):
    pass


class Value(NamedTuple):
    code: Code
    type: Type = ANY
    binding: int = op.ATOM
    is_number: bool = False  # for certain, whatever an activity returns
    uncounted: int = 1  # how many values of unknown size it holds
    written: Any = None  # the lists and objects that are written out, with None for the rest

    def operand(self, binding: int) -> Code:
        return self.code if self.binding >= binding else Group("(", [self.code], ")", "")


def counted(value: Value, by: str = "flow.sized") -> Value:
    if not value.uncounted:
        return value
    return value._replace(code=layout.call(by, value.code), binding=op.ATOM, uncounted=0)


def gathered(values: list[Value]) -> list[Value]:
    """Values that are to be encoded together."""
    is_few = sum(value.uncounted for value in values) <= _MOST_UNCOUNTED
    return values if is_few else [counted(value) for value in values]


Lookup: TypeAlias = Callable[[str], Value]


def translate(text: str, lookup: Lookup) -> Value:
    return _Translator(lookup).value(_parse(text))


@functools.lru_cache(maxsize=2048)
def _parse(text: str) -> ast.expr:
    if not (text := text.strip()):
        raise BadExpression("a value is required")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(f"({text}\n)" if "\n" in text else text, mode="eval").body
    except (SyntaxError, ValueError) as error:
        why = getattr(error, "msg", error)
        raise BadExpression(f'{why}; text goes in quotes, as in "some text"') from None
    except (RecursionError, MemoryError):
        raise BadExpression("the expression is nested too deeply") from None


def expect(value: Value, kinds: tuple[str, ...], what: str) -> Value:
    if kinds and not value.type.may_be(*kinds):
        wanted = " or ".join(str(Type(k)) for k in kinds if k != "integer" or "number" not in kinds)
        raise BadExpression(f"{what} takes {wanted}, and this is {value.type}")
    return value


class _Translator:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self._nodes = self._depth = 0
        self._is_in_text = False

    def value(self, node: ast.expr) -> Value:
        self._nodes += 1
        self._depth += 1
        if self._nodes > MOST_NODES or self._depth > MOST_DEPTH:
            raise BadExpression("the expression is too large; split it over Assign steps")
        value = self._node(node)
        self._depth -= 1
        return value

    def _node(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(value):
                return _constant(value)
            case ast.Name(name):
                is_constant = name in names.CONSTANTS
                return _constant(names.CONSTANTS[name]) if is_constant else self._lookup(name)
            case ast.Attribute(owner, name):
                return self._index(self.value(owner), ast.Constant(name))
            case ast.Subscript(owner, ast.Slice() as span):
                return self._slice(self.value(owner), span)
            case ast.Subscript(owner, key):
                return self._index(self.value(owner), key)
            case ast.List(elements):
                return _list(gathered([self.value(element) for element in elements]))
            case ast.Dict():
                return self._object(node)
            case ast.JoinedStr():
                return self._text(node)
            case ast.BinOp(left, operator, right) if type(operator) in op.ARITHMETIC:
                return _arithmetic(self.value(left), type(operator), self.value(right))
            case ast.UnaryOp(ast.Not(), operand):
                code: Code = ["not ", self.value(operand).operand(op.NOT)]
                return Value(code, BOOLEAN, op.NOT, uncounted=0)
            case ast.UnaryOp(ast.USub(), operand):
                number = expect(self.value(operand), NUMBERS, "-")
                return Value(
                    ["-", number.operand(op.ATOM)], number.type, op.SIGN, True, number.uncounted
                )
            case ast.BoolOp(operator, operands):
                word, binding = ("or ", op.OR) if isinstance(operator, ast.Or) else ("and ", op.AND)
                values = [self.value(operand) for operand in operands]
                parts: list[Code] = [
                    [word * bool(n), v.operand(binding + 1)] for n, v in enumerate(values)
                ]
                return _one_of(values, Chain(parts), binding)
            case ast.Compare():
                return self._comparison(node)
            case ast.IfExp(test, body, otherwise):
                yes, condition, no = map(self.value, (body, test, otherwise))
                parts = [yes.operand(op.OR), ["if ", condition.operand(op.OR)]]
                parts.append(["else ", no.operand(op.OR)])
                return _one_of([yes, no], Chain(parts), op.CONDITIONAL)
            case ast.Call(ast.Name(name), arguments, []):
                return self._call(name, op.FUNCTIONS, arguments)
            case ast.Call(ast.Attribute(owner, name), arguments, []):
                return self._call(name, op.METHODS, [owner, *arguments])
        hint = "; write a list as [a, b]" if isinstance(node, ast.Tuple | ast.Set) else ""
        kind = type(getattr(node, "op", node)).__name__
        raise BadExpression(f"a flow's expressions cannot use this part of Python ({kind}){hint}")

    def _index(self, owner: Value, key_node: ast.expr) -> Value:
        key, found = self.value(key_node), owner.type.item
        if key.type.kind == "string" and not owner.type.may_be("object"):
            raise BadExpression(f"{owner.type} has no fields")
        expect(owner, ("object", "array", "string"), "an index")
        if owner.type.kind != "any":
            expect(key, ("string" if owner.type.kind == "object" else "integer",), "the index")
        if owner.type.fields is not None and isinstance(key_node, ast.Constant):
            if (name := str(key_node.value)) not in owner.type.fields:
                advice = did_you_mean(name, owner.type.fields)
                raise BadExpression(f"there is no field {name!r}{advice}")
            found = owner.type.fields[name]
        code: Code = [owner.operand(op.ATOM), Group("[", [key.code], "]", "")]
        return Value(
            code, STRING if owner.type.kind == "string" else found, uncounted=owner.uncounted
        )

    def _slice(self, owner: Value, span: ast.Slice) -> Value:
        expect(owner, ("array", "string"), "a slice")
        nodes = [span.lower, span.upper, *filter(None, [span.step])]
        ends = [
            layout.flat(expect(self.value(node), ("integer",), "a slice").code) if node else ""
            for node in nodes
        ]
        is_plain = all(re.fullmatch(r"-?\w*", end) for end in ends)
        inside = (":" if is_plain else " : ").join(ends).strip()
        code: Code = [owner.operand(op.ATOM), f"[{inside}]"]
        return counted(Value(code, owner.type, uncounted=owner.uncounted))

    def _object(self, node: ast.Dict) -> Value:
        given, keys = dict[str, Value](), list[Code]()
        for key, inner in zip(node.keys, node.values, strict=True):
            if not (isinstance(key, ast.Constant) and isinstance(key.value, str)):
                raise BadExpression('an object\'s keys are text in quotes, as in {"name": name}')
            if key.value in given:
                raise BadExpression(f"the key {key.value!r} is given twice")
            given[key.value] = self.value(inner)
            keys.append(self.value(key).code)
        values = gathered(list(given.values()))
        return Value(
            Group("{", [[key, ": ", v.code] for key, v in zip(keys, values, strict=True)], "}"),
            Type("object", fields={name: value.type for name, value in given.items()}),
            uncounted=sum(value.uncounted for value in values),
            written={name: value.written for name, value in given.items()},
        )

    def _text(self, node: ast.JoinedStr) -> Value:
        # Each level could double the text, by escaping the level inside it.
        if self._is_in_text:
            raise BadExpression("an f-string cannot hold another")
        self._is_in_text = True
        inline, template, holes = "", "", []
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                value, spec = counted(self.value(part.value)), _format_of(part)
                holes.append(value.code)
                inline += f"{{{layout.flat(value.operand(op.OR))}{spec}}}".replace('"', "'")
                template += f"{{{spec}}}"
            elif isinstance(part, ast.Constant):
                _constant(part.value)
                words = layout.escaped(str(part.value)).replace("{", "{{").replace("}", "}}")
                inline, template = inline + words, template + words
        self._is_in_text = False
        if not holes:
            return Value(f'"{template.replace("{{", "{").replace("}}", "}")}"', STRING, uncounted=0)
        # Before Python 3.12, a placeholder can hold no backslash, # or outer quote.
        if re.search(r"""['\\#{}]""", layout.flat(holes)):
            return Value(layout.call(f'"{template}".format', *holes), STRING, uncounted=0)
        return Value(f'f"{inline}"', STRING, uncounted=0)

    def _comparison(self, node: ast.Compare) -> Value:
        left = self.value(node.left)
        parts = [left.operand(op.SUM)]
        for operator, other in zip(node.ops, node.comparators, strict=True):
            sign, right = op.COMPARISONS[type(operator)], self.value(other)
            if sign.startswith("is") and right.code != "None":
                raise BadExpression("`is` goes only with None; compare other values with ==")
            if sign.endswith("in"):
                expect(right, ("array", "string", "object"), sign)
                operand = counted(right, "flow.searched")
            elif sign[0] in "<>" and not _are_alike(left.type, right.type):
                raise BadExpression(f"{left.type} cannot be compared with {right.type}")
            else:  # it takes no longer than going through the smaller one
                is_quick = any(not v.uncounted or v.type.kind in NUMBERS for v in (left, right))
                operand = right if is_quick else counted(right)
            parts.append([f"{sign} ", operand.operand(op.SUM)])
            left = right
        return Value(Chain(parts), BOOLEAN, op.COMPARISON, uncounted=0)

    def _call(self, name: str, known: dict[str, op.Function], nodes: list[ast.expr]) -> Value:
        if name not in known:
            word = "method" if known is op.METHODS else "function"
            raise BadExpression(f"there is no {word} {name}(); there are {', '.join(known)}")
        function = known[name]
        if not function.fewest <= len(nodes) <= len(function.takes):
            count = "few" if len(nodes) < function.fewest else "many"
            raise BadExpression(f"{name}() has too {count} arguments")
        pairs = zip(nodes, function.takes, strict=False)
        given = [expect(self.value(node), kinds, f"{name}()") for node, kinds in pairs]
        if function is op.METHODS["join"]:
            given.reverse()
        if function.scans:
            given = [value if value.type.kind in NUMBERS else counted(value) for value in given]
        gives = function.gives
        result = gives if isinstance(gives, Type) else gives([value.type for value in given])
        is_small = gives is BOOLEAN or name in ("float", "len")
        uncounted = 0 if is_small else max(1, *(value.uncounted for value in given))
        if function.code.startswith("."):
            rest = layout.call(function.code, *(value.code for value in given[1:]))
            return Value([given[0].operand(op.ATOM), rest], result, uncounted=uncounted)
        code = layout.call(function.code, *(value.code for value in given))
        is_number = name in ("abs", "float", "int", "len", "round", "sum")
        return Value(code, result, is_number=is_number, uncounted=uncounted)


def _list(items: list[Value]) -> Value:
    return Value(
        Group("[", [item.code for item in items], "]"),
        types.list_of(types.common([item.type for item in items])),
        uncounted=sum(item.uncounted for item in items),
        written=[item.written for item in items],
    )


def _one_of(choices: list[Value], code: Code, binding: int) -> Value:
    type = types.common([choice.type for choice in choices])
    return Value(code, type, binding, uncounted=max(choice.uncounted for choice in choices))


def _constant(value: object) -> Value:
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        raise BadExpression("the text is not valid Unicode")
    if value is not None and not isinstance(value, str | int | float):
        raise BadExpression("a value is text, a number, True, False, None, a list or an object")
    is_whole = isinstance(value, int)
    if isinstance(value, int | float) and not abs(value) < (10**100 if is_whole else math.inf):
        raise BadExpression("the number is too large")
    kind = types.of_value(value)
    is_long = isinstance(value, int) and value.bit_length() > 64
    return Value(layout.literal(value), kind, op.ATOM, kind.kind in NUMBERS, int(is_long))


def _format_of(hole: ast.FormattedValue) -> str:
    match hole.format_spec:
        case None if hole.conversion < 0:
            return ""
        case ast.JoinedStr([ast.Constant(str(spec))]) if hole.conversion < 0:
            if spec.isascii() and _FORMAT.fullmatch(spec):
                return f":{spec}"
    raise BadExpression("a placeholder takes only a short format, as in {price:.2f} or {count:,}")


def _are_alike(a: Type, b: Type) -> bool:
    if "any" in (a.kind, b.kind):
        return True
    return types.either(a, b).kind in (*NUMBERS, "string", "array")


def _arithmetic(left: Value, operator: type, right: Value) -> Value:
    sign, binding = op.ARITHMETIC[operator]
    if sign != "+":
        left, right = expect(left, NUMBERS, sign), expect(right, NUMBERS, sign)
    elif not _are_alike(left.type, right.type):
        raise BadExpression(f'{right.type} cannot be added to {left.type}; build text with f"..."')
    result = NUMBER if sign == "/" else types.either(left.type, right.type)
    is_number = sign != "+" or left.is_number or right.is_number
    # On text and lists, * and % make a value of any size from small ones.
    if sign in ("*", "%", "//"):
        left, right = _number(left), _number(right)
    elif not is_number:
        left, right = counted(left), counted(right)
    is_run = isinstance(left.code, Chain) and left.binding == binding
    first = left.code.parts if isinstance(left.code, Chain) and is_run else [left.operand(binding)]
    last: Code = [f"{sign} ", right.operand(binding + 1)]
    return Value(
        Chain([*first, last]), result, binding, is_number, max(left.uncounted, right.uncounted)
    )


def _number(value: Value) -> Value:
    if value.is_number and not value.uncounted:
        return value
    return Value(layout.call("flow.number", value.code), value.type, uncounted=0)
