"""Finds the fields of an argument that its parameter's type does not have.

Dataclasses and models pass over such a field, so a misspelt one would leave a default in force.
The checks look at what is written out in an expression, and the run looks at the value itself.
"""

from typing import Any, NamedTuple, TypeAlias

from perdure.flows.problems import did_you_mean

Schema: TypeAlias = dict[str, Any]

ALIASES = "x-aliases"  # in a schema: other names that are accepted, each with its property's name
_MOST_DEPTH = 30
_KINDS: dict[type, str] = {dict: "object", list: "array"}


def outline(schema: Schema) -> Schema:
    """Only what `find_unknown` reads of a JSON Schema. Empty if no object in it lists fields."""
    lists_fields = False

    def prune(part: Any, depth: int) -> Schema:
        nonlocal lists_fields
        if not isinstance(part, dict) or depth > _MOST_DEPTH:
            return {}
        kept: Schema = {}
        for key, inner in sorted(part.items()):
            match key, inner:
                case ("type" | "$ref", str()):
                    kept[key] = inner
                case ("properties" | "$defs", dict()):
                    kept[key] = {name: prune(one, depth + 1) for name, one in inner.items()}
                case ("anyOf" | "oneOf" | "prefixItems", list()):
                    kept[key] = [prune(one, depth + 1) for one in inner]
                case ("items" | "additionalProperties", dict() | True):
                    kept[key] = prune(inner, depth + 1)
                case ("enum" | "const", _):
                    kept.setdefault("type", "string")  # any kind but an object or a list will do
                case (_, dict()) if key == ALIASES:
                    kept[key] = {name: str(one) for name, one in inner.items()}
        lists_fields |= "properties" in kept and "additionalProperties" not in kept
        return kept

    pruned = prune(schema, 0)
    return pruned if lists_fields else {}


class _Unknown(NamedTuple):
    path: str
    name: str
    known: list[str]


def find_unknown(value: Any, schema: Schema, *, allows_surplus: bool) -> str | None:
    """What is wrong, in words. `schema` is an outline.

    With `allows_surplus`, an object that gives every field may have more, since none of those can
    be a misspelling. So one activity's result can go to another that needs only part of it.
    """
    definitions = schema.get("$defs", {})
    seen: dict[tuple[int, int], _Unknown | None] = {}  # or nested unions take exponential time

    def search(value: Any, part: Schema) -> _Unknown | None:
        if type(value) not in _KINDS or not part:
            return None
        if (key := (id(value), id(part))) not in seen:
            seen[key] = None  # for a reference that leads back to itself
            seen[key] = search_anew(value, part)
        return seen[key]

    def resolved(part: Schema) -> Schema:
        found: Schema = definitions.get(part.get("$ref", "").split("/")[-1], part)
        return found

    def search_anew(value: Any, part: Schema) -> _Unknown | None:
        if (target := resolved(part)) is not part:
            return search(value, target)
        if choices := part.get("anyOf") or part.get("oneOf"):
            kind = _KINDS[type(value)]
            alike = [one for one in map(resolved, choices) if one.get("type", kind) == kind]
            faults = [search(value, one) for one in alike]
            return faults[0] if faults and all(faults) else None
        return in_list(value, part) if isinstance(value, list) else in_object(value, part)

    def in_list(value: list[Any], part: Schema) -> _Unknown | None:
        first, rest = part.get("prefixItems", ()), part.get("items", {})
        for place, item in enumerate(value):
            if fault := search(item, first[place] if place < len(first) else rest):
                return fault._replace(path=f"[{place}]{fault.path}")
        return None

    def in_object(value: dict[str, Any], part: Schema) -> _Unknown | None:
        known, aliases = part.get("properties", {}), part.get(ALIASES, {})
        is_closed = "properties" in part and "additionalProperties" not in part
        given = {aliases.get(name, name) for name in value}
        unknown, unset = given - known.keys(), known.keys() - given
        if is_closed and unknown and (unset or not allows_surplus):
            return _Unknown("", min(unknown), sorted(unset or known))
        for name, inner in value.items():
            wanted = known.get(aliases.get(name, name), part.get("additionalProperties", {}))
            if fault := search(inner, wanted):
                return fault._replace(path=f".{name:.100}{fault.path}")
        return None

    if (fault := search(value, schema)) is None:
        return None
    place = fault.path and f" in {fault.path.removeprefix('.')}"
    advice = did_you_mean(fault.name, fault.known) or f"; it has {', '.join(fault.known):.200}"
    return f"has no field {fault.name[:100]!r}{place}{advice}"
