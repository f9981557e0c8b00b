"""Temporal's payload shorthand: a JSON payload is written as the value itself.

Values pass through as raw text, so no number is rounded and no key is reordered.
"""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw
from temporalio.api.common.v1 import Payload

from perdure.core import payloads

_NULL = Raw(b"null")
_NOTES = (*payloads.KEYS, payloads.FAILURE)
_TYPE_KEY = "_protoMessageType"
_read_object = msgspec.json.Decoder(dict[str, Raw]).decode


class _LongForm(msgspec.Struct, forbid_unknown_fields=True):
    metadata: dict[str, bytes]
    data: bytes = b""


def read(raw: Raw, payload: Payload) -> None:
    text = bytes(raw)
    if raw == _NULL:
        payload.metadata["encoding"] = b"binary/null"
    elif long := _as_long_form(text):
        payload.metadata.update(long.metadata)
        payload.data = long.data
    elif _names_a_type(text):
        fields = _read_object(text)
        name = msgspec.json.decode(fields.pop(_TYPE_KEY), type=str)
        payload.metadata.update(encoding=b"json/protobuf", messageType=name.encode())
        payload.data = msgspec.json.encode(fields)
    else:
        payload.metadata["encoding"] = b"json/plain"
        payload.data = text


def short_form(payload: Payload) -> Raw | None:
    """None if the shorthand would lose something, or would be read back as something else.

    The native SDK's notes on a value do not count: the JSON is what other languages see too.
    """
    metadata = {key: value for key, value in payload.metadata.items() if key not in _NOTES}
    data = payload.data
    encoding = metadata.pop("encoding", b"")
    if payload.external_payloads:
        return None
    if encoding == b"binary/null" and not metadata and not data:
        return _NULL
    # A worker can store any bytes under any label, and they must not break the reply's JSON.
    with suppress(ValueError, RecursionError):
        if encoding == b"json/plain" and not metadata:
            value = bytes(msgspec.json.decode(data.decode(), type=Raw))
            return None if _as_long_form(value) or _names_a_type(value) else Raw(value)
        if encoding == b"json/protobuf" and list(metadata) == ["messageType"]:
            fields: dict[str, Any] = _read_object(data.decode())
            return Raw(msgspec.json.encode(fields | {_TYPE_KEY: metadata["messageType"].decode()}))
    return None


def _as_long_form(text: bytes) -> _LongForm | None:
    if text.startswith(b"{") and b'"metadata"' in text:
        with suppress(msgspec.DecodeError):
            long = msgspec.json.decode(text, type=_LongForm)
            return long if "encoding" in long.metadata else None
    return None


def _names_a_type(text: bytes) -> bool:
    return text.startswith(b"{") and _TYPE_KEY.encode() in text and _TYPE_KEY in _read_object(text)
