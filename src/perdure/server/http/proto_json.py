"""Temporal's messages to and from JSON: protobuf's own mapping, plus the payload shorthand."""

import functools
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message as Proto
from msgspec import Raw
from temporalio.api.common.v1 import Payload, Payloads

from perdure.core.errors import InvalidArgument
from perdure.core.payloads import NAME
from perdure.protocol import shapes
from perdure.server.http import payloads

NULL = Raw(b"null")
read_object = msgspec.json.Decoder(dict[str, Raw]).decode
read_list = msgspec.json.Decoder(list[Raw]).decode

_DEEPEST = 32
# Payloads are copied, but all around them is parsed field by field, which is far slower.
_STRUCTURE_BYTES = 1024 * 1024
_BYTES_PER_MESSAGE = 32


class Parser:
    """Reads one request."""

    def __init__(self) -> None:
        self._room = _STRUCTURE_BYTES

    def spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise InvalidArgument("the request has too many parts: over 1 MiB, apart from payloads")

    def fill(self, message: Any, raw: Raw, depth: int = 0) -> None:
        self.spend(_BYTES_PER_MESSAGE)
        if depth > _DEEPEST:
            raise InvalidArgument(f"the request is nested more than {_DEEPEST} deep")
        message.SetInParent()
        if isinstance(message, Payload):
            payloads.read(raw, message)
            return
        is_list = isinstance(message, Payloads) and memoryview(raw)[0] == ord("[")
        carriers, plain = _carriers(message.DESCRIPTOR), {}
        for name, value in ({"payloads": raw} if is_list else read_object(raw)).items():
            if name not in carriers:
                self.spend(len(name) + len(value))
                plain[name] = msgspec.json.decode(value)
            elif value != NULL:
                try:
                    self._fill_field(message, carriers[name], value, depth + 1)
                except msgspec.ValidationError as error:
                    raise InvalidArgument(f"{name}: {error}") from None
        json_format.ParseDict(plain, message)

    def _fill_field(self, message: Proto, field: Any, raw: Raw, depth: int) -> None:
        target = getattr(message, field.name)
        if shapes.is_map(field):
            for key, value in read_object(raw).items():
                self.fill(target[key], value, depth)
        elif field.is_repeated:
            for value in read_list(raw):
                self.fill(target.add(), value, depth)
        else:
            self.fill(target, raw, depth)


def to_json(message: Proto, shorthand: bool, names: bool = False) -> Any:
    """With `names`, an `input` has `inputNames` beside it, if its values name parameters."""
    plain = json_format.MessageToDict(message)
    return _shorten(message, plain, names) if shorthand else plain


def _shorten(message: Proto, plain: Any, names: bool) -> Any:
    if isinstance(message, Payload):
        return payloads.short_form(message) or plain
    carriers = _carriers(message.DESCRIPTOR)
    for field, value in message.ListFields():
        if (name := field.json_name) not in carriers:
            continue
        if shapes.is_map(field):
            plain[name] = {
                key: _shorten(value[key], old, names) for key, old in plain[name].items()
            }
        elif field.is_repeated:
            plain[name] = [_shorten(*pair, names) for pair in zip(value, plain[name], strict=True)]
        else:
            plain[name] = _shorten(value, plain[name], names)
            if names and name == "input" and isinstance(value, Payloads):
                plain["inputNames"] = [
                    one.metadata.get(NAME, b"").decode(errors="replace") for one in value.payloads
                ]
    if isinstance(message, Payloads):
        values = plain.get("payloads", [])
        return values if all(isinstance(value, Raw) for value in values) else plain
    return plain


@functools.cache
def _carriers(kind: Descriptor) -> dict[str, Any]:
    """The fields that can hold a payload, under both of their spellings."""
    return {
        name: field
        for field in kind.fields
        if field.message_type and Payload.DESCRIPTOR in shapes.reachable(field.message_type)
        for name in (field.name, field.json_name)
    }
