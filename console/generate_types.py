"""Writes the types of Perdure's own replies for the console: python -m console.generate_types"""

import types
import typing
from pathlib import Path
from typing import Any

import msgspec

from perdure.protocol import builds, flows, insight, limits, messages, streams
from perdure.server.http import own_json

FILE = Path(__file__).parent / "src/api/messages.ts"
REPLIES = (
    messages.Executions,
    insight.Trends,
    insight.Health,
    insight.ActivityInspection,
    insight.WorkflowInspection,
    insight.Storage,
    streams.StreamPage,
    limits.Limits,
    flows.Flows,
    builds.Builds,
    builds.HeldRuns,
    builds.Workers,
)
_PLAIN = {str: "string", bytes: "string", int: "number", float: "number", bool: "boolean"}


def generate() -> str:
    interfaces: dict[str, str] = {}
    temporals: set[str] = set()

    def spell(kind: Any) -> str:
        origin, parts = typing.get_origin(kind), typing.get_args(kind)
        if origin in (types.UnionType, typing.Union):
            return " | ".join(map(spell, parts))
        if origin is typing.Literal:
            return " | ".join(f'"{part}"' for part in parts)
        if origin is list or parts[1:] == (...,):
            return f"Array<{spell(parts[0])}>"
        if origin is tuple:
            return f"[{', '.join(map(spell, parts))}]"
        if origin is dict:
            return f"Record<string, {spell(parts[1])}>"
        if kind is types.NoneType:
            return "null"
        if kind in _PLAIN:
            return _PLAIN[kind]
        if not issubclass(kind, msgspec.Struct):
            temporals.add(kind.__name__)
        elif kind.__name__ not in interfaces:
            interfaces[kind.__name__] = "".join(map(line, msgspec.structs.fields(kind)))
        return kind.__name__

    def line(field: msgspec.structs.FieldInfo) -> str:
        encoded = field.type is bytes and own_json.ENCODED.get(field.name)
        spelt = f"{spell(encoded)} | null" if encoded else spell(field.type)
        return f"  {own_json.camel(field.name)}: {spelt};\n"

    for reply in REPLIES:
        spell(reply)
    return (
        "// Made from the Python messages by `python -m console.generate_types`. Do not edit.\n\n"
        f'import type {{ {", ".join(sorted(temporals))} }} from "./types";\n'
    ) + "".join(f"\nexport interface {name} {{\n{body}}}\n" for name, body in interfaces.items())


if __name__ == "__main__":
    FILE.write_text(generate(), "utf-8")
