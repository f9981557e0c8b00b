"""Matches the classes that a payload names to this process's, which a deploy may have changed."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from perdure.sdk.converter import classes, nodes
from perdure.sdk.converter.annotations import ANY, Expected, expected
from perdure.sdk.converter.faults import Fault, OtherVersion
from perdure.sdk.converter.nodes import ABSENT, REMADE
from perdure.sdk.converter.records import Layout


def find_class(name: str, allowed: Expected) -> type | None:
    """One that the annotation allows: its own, a subclass, or under `Any` whichever is loaded."""
    named = {kind for kind in _own_classes(allowed) if classes.name_of(kind) == name}
    if len(named) > 1:
        raise Fault(f"the annotation has two different classes that are both named {name}")
    if named:
        return named.pop()
    if (kind := classes.loaded(name)) and allowed.takers(kind):
        return kind
    for own in _own_classes(allowed):
        for candidate in (own, *classes.subclasses(own)):
            if classes.is_named(candidate, name):
                return candidate
    return kind if allowed.is_any else None


def _own_classes(allowed: Expected) -> Iterator[type]:
    for option in allowed.options:
        if option.literals is not None:
            yield from map(type, option.literals)
            continue
        yield option.kind
        # Pydantic's Page[Item] is a subclass of Page, and yet a Page is a value of it.
        if origin := getattr(option.kind, "__pydantic_generic_metadata__", {}).get("origin"):
            yield origin


@dataclass
class Plan:
    """How to rebuild all the records of one node."""

    layout: Layout
    # The attribute, its place in the JSON, its part, and what its annotation allows.
    steps: list[tuple[str, Any, int, Expected]] = field(default_factory=list)
    defaults: list[str] = field(default_factory=list)  # new since it was sent
    derived: list[str] = field(default_factory=list)  # new, and only validation can give them
    remade: list[str] = field(default_factory=list)
    dropped: list[tuple[str, Any, Any]] = field(default_factory=list)  # a name, its key and default
    fields_set: set[str] = field(default_factory=set)
    extras: list[str] = field(default_factory=list)


def make_plan(node: nodes.Record, layout: Layout, allowed: Expected, table: nodes.Table) -> Plan:
    plan = Plan(layout)
    own = next((o for o in allowed.options if o.kind is layout.kind), None)
    annotated = (own or expected(layout.kind).options[0]).fields
    names = _current_names(node, layout)
    stamps = dict(zip(layout.fields, layout.stamps, strict=False))
    sent_stamps = dict(zip(names, node.stamps, strict=False))
    fields_set, extras = set(node.fields_set), set(node.extras)
    for number, (sent, name, key, part) in enumerate(
        zip(node.attributes, names, node.keys or node.attributes, node.parts, strict=True)
    ):
        if name.startswith("__") and name.endswith("__") and sent not in extras:
            raise Fault(f"{name} is not an attribute that a value may set")
        if name not in layout.keys and (number < node.fields or sent in extras):
            if not layout.keeps_unknown_fields:
                if part != ABSENT and (not layout.is_model or sent in fields_set):
                    plan.dropped.append((sent, key, json.loads(node.defaults).get(sent, ...)))
                continue
            plan.extras += [name] * (part != ABSENT)
        if sent in fields_set:
            plan.fields_set.add(name)
        if part == REMADE:
            plan.remade.append(name)
        elif part != ABSENT:
            fits = annotated.get(name, ANY) if name in layout.keys else ANY
            # A model's validators have passed the value, whatever they made of its type.
            if allowed.is_any or stamps.get(name, -1) == sent_stamps.get(name):
                fits = fits.loose
            is_inline = part > 0 and isinstance(table.nodes[part - 1], nodes.Inline)
            plan.steps.append((name, None if is_inline else key, part, fits))
    _add_new(plan, set(names), [name for name, _, _ in plan.dropped])
    return plan


def _current_names(node: nodes.Record, layout: Layout) -> list[str]:
    """A field that was renamed is known by its alias."""
    names: list[str] = []
    for name, key in zip(node.attributes, node.keys or node.attributes, strict=True):
        renamed = layout.aliases.get(name) or layout.aliases.get(key)
        is_kept = name in layout.keys or renamed in node.attributes
        names.append(renamed if renamed and not is_kept else name)
    return names


def _add_new(plan: Plan, sent: set[str], dropped: list[str]) -> None:
    layout = plan.layout
    added = [name for name in layout.fields if name not in sent]
    if dropped and (added or layout.rejects_unknown_fields):
        instead = f", and has {', '.join(added)} instead; a rename is not guessed" * bool(added)
        raise OtherVersion(
            f"{layout.kind.__name__} was sent with {', '.join(dropped):.200}, "
            f"which it no longer has{instead}"
        )
    for name in (*added, *(name for name in layout.private if name not in sent)):
        (plan.defaults if name in layout.defaults else plan.derived).append(name)
