"""What is known of a value before the flow runs. `any` fits everything, in both directions."""

from dataclasses import dataclass
from typing import Any

from perdure.flows.fields import ALIASES

_MOST_DEPTH = 5
_PYTHON = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "null": "None",
    "array": "a list",
    "object": "an object",
    "handle": "a handle",
    "any": "any value",
}


@dataclass(frozen=True, eq=False)
class Type:
    kind: str = "any"  # one of JSON Schema's types, or "handle"
    inner: "Type | None" = None  # a list's items, or a handle's result
    fields: "dict[str, Type] | None" = None  # an object's, if all are known
    required: tuple[str, ...] = ()

    @property
    def item(self) -> "Type":
        return self.inner or ANY

    def may_be(self, *kinds: str) -> bool:
        return self.kind in (*kinds, "any")

    def annotation(self, depth: int = 0) -> str:
        if self.kind == "array" and depth < _MOST_DEPTH:
            return f"list[{self.item.annotation(depth + 1)}]"
        return "dict[str, Any]" if self.kind == "object" else _PYTHON.get(self.kind, "Any")

    def __str__(self) -> str:
        if self.kind == "array" and self.item.kind != "any":
            return f"a list of {self.item.kind}s"
        return _WORDS[self.kind]


ANY, STRING, INTEGER, NUMBER = Type(), Type("string"), Type("integer"), Type("number")
BOOLEAN, NULL, OBJECT = Type("boolean"), Type("null"), Type("object")
NUMBERS = ("integer", "number")
ERROR = Type("object", fields={"type": STRING, "message": STRING})


def list_of(item: Type) -> Type:
    return Type("array", item)


def either(a: Type, b: Type, depth: int = 0) -> Type:
    """A type that holds the values of both."""
    if a is b:
        return a
    if a.kind != b.kind:
        return NUMBER if {a.kind, b.kind} == set(NUMBERS) else ANY
    if a.kind == "array" and depth < _MOST_DEPTH:
        return list_of(either(a.item, b.item, depth + 1))
    return Type(a.kind)


def misfit(given: Type, wanted: Type, depth: int = 0) -> str | None:
    """Why a value of one type cannot be passed as the other."""
    if "any" in (given.kind, wanted.kind) or (given.kind, wanted.kind) == NUMBERS or depth > 2:
        return None
    is_list = given.kind == "array"
    if given.kind != wanted.kind or (is_list and misfit(given.item, wanted.item, depth + 1)):
        return f"takes {wanted}, and this is {given}"
    if given.fields is not None and wanted.fields is not None:
        for name in wanted.required:
            if name not in given.fields:
                return f"needs the field {name!r}"
        for name, field in given.fields.items():
            if why := misfit(field, wanted.fields.get(name, ANY), depth + 1):
                return f"has a field {name!r} that {why}"
    return None


def of_value(value: Any, depth: int = 0) -> Type:
    if isinstance(value, list):
        return list_of(common([of_value(item, depth + 1) for item in value if depth < _MOST_DEPTH]))
    known = {str: STRING, bool: BOOLEAN, int: INTEGER, float: NUMBER, dict: OBJECT}
    return known.get(type(value), NULL)


def common(types: list[Type]) -> Type:
    found = types[0] if types else ANY
    for other in types[1:]:
        found = either(found, other)
    return found


def of_schema(schema: Any) -> Type:
    """What this cannot follow, such as a union, is `any`, and is checked when the flow runs."""
    definitions = schema.get("$defs") if isinstance(schema, dict) else None
    seen: dict[str, Type] = {}

    def convert(part: Any, depth: int) -> Type:
        if not isinstance(part, dict) or depth > 2 * _MOST_DEPTH:
            return ANY
        if isinstance(reference := part.get("$ref"), str) and isinstance(definitions, dict):
            if reference not in seen:
                seen[reference] = ANY  # for a type that contains itself
                seen[reference] = convert(definitions.get(reference.split("/")[-1]), depth + 1)
            return seen[reference]
        match part:
            case {"type": "array"}:
                return list_of(convert(part.get("items"), depth + 1))
            case {"type": "object", "properties": dict(properties)}:
                fields = {name: convert(inner, depth + 1) for name, inner in properties.items()}
                listed, aliases = part.get("required"), part.get(ALIASES)
                has_alias = list(aliases.values()) if isinstance(aliases, dict) else []
                listed = listed if isinstance(listed, list) else []
                required = tuple(str(name) for name in listed if name not in has_alias)
                return Type("object", None, fields, required)
            case {"type": "string", "contentEncoding": _}:
                return ANY  # bytes
            case {"type": str(kind)} if kind in _PYTHON or kind == "object":
                return Type(kind)
            case {"enum": list(values)}:
                return common([of_value(value) for value in values])
        return ANY

    return convert(schema, 0)
