"""Parameters as PostgreSQL reads them. The server infers each one's type from the statement.

psycopg's own encoding of lists visits each item in Python, and a batch has thousands.
"""

import struct
from collections.abc import Sequence
from typing import Any

import msgspec

from perdure.core.errors import InvalidArgument

_TEXT, _BINARY = 0, 1
_BYTEA = 17  # the type's OID
_array_header = struct.Struct("!5i").pack
_length = struct.Struct("!i").pack
_NULL = _length(-1)
_json = msgspec.json.Encoder().encode


def encode(values: Sequence[Any]) -> tuple[list[bytes | None], list[int]]:
    """Gives each value's bytes, and each one's format."""
    encoded = list(map(_parameter, values))
    return [data for data, _ in encoded], [form for _, form in encoded]


def _parameter(value: Any) -> tuple[bytes | None, int]:
    if value is None or isinstance(value, bytes):
        return value, _BINARY
    if not isinstance(value, list | tuple):
        return _text(value), _TEXT
    sample = next((item for item in value if item is not None), None)
    if isinstance(sample, bytes):
        return _bytes_array(value), _BINARY
    # An array of numbers or strings is written as in JSON, but for its escapes, NaN and infinity.
    listed = _json(value)
    if b"\\" not in listed and not isinstance(sample, float):
        return b"{%b}" % listed[1:-1], _TEXT
    return b"{%b}" % b",".join(map(_array_item, value)), _TEXT


def _text(value: Any) -> bytes:
    if isinstance(value, str):
        if "\0" in value:  # libpq would take it for the end
            raise InvalidArgument("on PostgreSQL, a name or a filter cannot contain a NUL")
        return value.encode()
    return repr(value).encode() if isinstance(value, float) else _json(value)


def _array_item(value: Any) -> bytes:
    if value is None:
        return b"NULL"
    return b'"%b"' % _text(value).replace(b"\\", b"\\\\").replace(b'"', b'\\"')


def _bytes_array(items: Sequence[bytes | None]) -> bytes:
    parts = [_array_header(1, 0, _BYTEA, len(items), 1)]  # one dimension, which begins at 1
    for item in items:
        parts += (_NULL,) if item is None else (_length(len(item)), item)
    return b"".join(parts)
