"""Perdure's own messages to and from JSON, in the style of Temporal's."""

import functools
import re
import types
import typing
from enum import Enum
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from google.protobuf.message import Message as Proto
from msgspec import Raw, Struct
from temporalio.api.common.v1 import Header, Memo, Payloads, SearchAttributes
from temporalio.api.failure.v1 import Failure
from temporalio.api.sdk.v1 import UserMetadata

from perdure.core.errors import InvalidArgument
from perdure.protocol import messages
from perdure.server.http import proto_json

# A field of bytes with one of these names holds an encoded message. Others are shown as base64.
ENCODED: dict[str, type[Proto]] = {
    "details": Payloads,
    "failure": Failure,
    "header": Header,
    "heartbeat_details": Payloads,
    "input": Payloads,
    "last_failure": Failure,
    "memo": Memo,
    "payloads": Payloads,
    "result": Payloads,
    "search_attributes": SearchAttributes,
    "user_metadata": UserMetadata,
}
_EXACT_IN_BROWSERS = 2**53


def to_json(value: Any, shorthand: bool, names: bool = False) -> Any:
    match value:
        case Proto():
            return proto_json.to_json(value, shorthand, names)
        case Struct():
            return {
                camel(name): to_json(_decoded(value, name), shorthand, names)
                for name in value.__struct_fields__
            }
        case Enum():
            return value.name
        case int() if abs(value) >= _EXACT_IN_BROWSERS:
            return str(value)
        case dict():
            return {key: to_json(item, shorthand, names) for key, item in value.items()}
        case list() | tuple():
            return [to_json(item, shorthand, names) for item in value]
    return value


def _decoded(owner: Struct, name: str) -> Any:
    value, kind = getattr(owner, name), ENCODED.get(name)
    if isinstance(owner, messages.Outcome) and name == "value" and value is not None:
        return (Payloads if owner.status == "Completed" else Failure).FromString(value)
    if kind is None or not isinstance(value, bytes):
        return value
    try:
        return kind.FromString(value) if value else None
    except DecodeError:
        return value


def from_json(kind: Any, raw: Raw, parser: proto_json.Parser) -> Any:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union) and parts[1:] == (types.NoneType,):
        return None if raw == proto_json.NULL else from_json(parts[0], raw, parser)
    if origin is list:
        return [from_json(parts[0], item, parser) for item in proto_json.read_list(raw)]
    if isinstance(kind, type) and issubclass(kind, Proto):
        parser.fill(message := kind(), raw)
        return message
    if isinstance(kind, type) and issubclass(kind, Struct):
        return _read_struct(kind, raw, parser)
    parser.spend(len(raw) + 16)
    if isinstance(kind, type) and issubclass(kind, Enum):
        name = msgspec.json.decode(raw)
        return kind.__members__.get(str(name)) or kind(name)
    value = msgspec.json.decode(raw, type=kind, strict=False)  # so that numbers can be strings
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise ValueError("the number does not fit in 64 bits")
    return value


def _read_struct(kind: type[Struct], raw: Raw, parser: proto_json.Parser) -> Struct:
    fields, values = _fields(kind), {}
    for name, value in proto_json.read_object(raw).items():
        if (field := fields.get(name)) is None:
            known = ", ".join(map(camel, kind.__struct_fields__))
            raise InvalidArgument(f"{kind.__name__} has no field {name[:100]!r}; it has {known}")
        if value == proto_json.NULL:
            continue
        try:
            if field.name in ENCODED and field.type in (bytes, bytes | None):
                inner = from_json(ENCODED[field.name], value, parser)
                values[field.name] = inner.SerializeToString()
            else:
                values[field.name] = from_json(field.type, value, parser)
        except ValueError as error:
            raise InvalidArgument(f"{name}: {error}") from None
    for field in fields.values():
        if field.required and field.name not in values:
            raise InvalidArgument(f"{camel(field.name)} is required")
    return kind(**values)


@functools.cache
def _fields(kind: type[Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    fields = msgspec.structs.fields(kind)
    return {name: field for field in fields for name in (field.name, camel(field.name))}


@functools.cache
def camel(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)
