"""Python values as Temporal's payloads, and back by their annotations."""

import functools
import json
from collections.abc import Callable
from typing import Any, TypeAlias

import msgspec
from google.protobuf import json_format, symbol_database
from google.protobuf.message import DecodeError, Message
from temporalio.api.common.v1 import Payload, Payloads

from perdure.core import limits
from perdure.sdk import conversions
from perdure.sdk.errors import BadValue, Unreadable
from perdure.sdk.workflow import loop

Decoder: TypeAlias = Callable[[Payload], Any]

_BINARY = (bytes, bytearray, memoryview)
_to_json = msgspec.json.Encoder(enc_hook=conversions.to_builtins).encode


def add(payloads: Payloads, value: Any, what: str) -> Payload:
    if value is None:
        return _add(payloads, b"binary/null", b"")
    if isinstance(value, _BINARY):
        return _add(payloads, b"binary/plain", bytes(value))
    if isinstance(value, Message):
        text = json_format.MessageToJson(value, indent=None)
        payload = _add(payloads, b"json/protobuf", text.encode())
        payload.metadata["messageType"] = value.DESCRIPTOR.full_name.encode()
        return payload
    try:
        data = _to_json(value)
        # Not `in`, which first tries its operand as a number, and so takes twice as long.
        if data.find(b"null") >= 0:  # which is what msgspec writes for NaN and infinity
            plain = msgspec.to_builtins(value, enc_hook=conversions.to_builtins, str_keys=True)
            json.dumps(plain, allow_nan=False)
        if data.find(b'"**********"') >= 0:
            msgspec.json.encode(value, enc_hook=conversions.refuse_secrets)
    except (TypeError, ValueError, RecursionError, msgspec.EncodeError) as error:
        raise BadValue(f"{what} cannot be encoded: {error}") from None
    return _add(payloads, b"json/plain", data)


def _add(payloads: Payloads, encoding: bytes, data: bytes) -> Payload:
    payload = payloads.payloads.add(data=data)
    payload.metadata["encoding"] = encoding
    return payload


def encode(value: Any, what: str, most: int = limits.PAYLOAD_BYTES) -> Payloads:
    payloads = Payloads()
    if len(add(payloads, value, what).data) > limits.PAYLOAD_BYTES // 2:
        check_size(payloads, what, most)
    return payloads


def encode_result(value: Any, what: str) -> Payloads:
    return encode(value, what, limits.LARGE_PAYLOAD_BYTES)


def check_size(payloads: Payloads, what: str, most: int) -> None:
    if (size := payloads.ByteSize()) > most:
        raise BadValue(
            f"{what} is too large: {size:,} bytes, at most {most >> 20} MiB. "
            "Store it elsewhere, and pass its key."
        )


def decoder(annotation: Any, what: str) -> Decoder:
    try:
        from_json = _json_decoder(annotation)
    except (TypeError, NameError) as error:
        raise BadValue(f"the annotation of {what} is not supported: {error}") from None

    def decode(payload: Payload) -> Any:
        encoding = payload.metadata.get("encoding")
        try:
            if encoding != b"json/plain":
                return _decode_other(encoding, payload, annotation, from_json)
            value = from_json(payload.data)
            if type(value) in (bytes, bytearray):  # msgspec has taken the text for base64
                raise ValueError("Expected `bytes`, got `str`")
            return value
        except (ValueError, KeyError, RecursionError, DecodeError, json_format.Error) as error:
            raise BadValue(f"{what} does not fit its type: {error}") from None

    return decode


def _json_decoder(annotation: Any) -> Callable[[bytes], Any]:
    conversions.check_annotation(annotation)
    return msgspec.json.Decoder(annotation, dec_hook=conversions.from_builtins).decode


def _decode_other(
    encoding: bytes | None, payload: Payload, annotation: Any, from_json: Callable[[bytes], Any]
) -> Any:
    if encoding == b"binary/null":
        return from_json(b"null")
    if encoding == b"binary/plain":
        return msgspec.convert(payload.data, annotation, builtin_types=(bytes,))
    if encoding in (b"json/protobuf", b"binary/protobuf"):
        kind: Any = symbol_database.Default().GetSymbol(payload.metadata["messageType"].decode())
        if encoding == b"binary/protobuf":
            message = kind.FromString(payload.data)
        else:
            message = json_format.Parse(payload.data, kind(), ignore_unknown_fields=True)
        return msgspec.convert(message, annotation)
    if encoding is None:
        raise ValueError("it has no encoding")
    error = Unreadable(
        f"a value has the encoding {encoding!r:.100}, which Perdure cannot read. If a codec wrote "
        "it, pass the same one as connect(codec=...), --codec or PERDURE_CODEC."
    )
    if workflow := loop.running():  # it must not fail, or drop a signal, for a worker's set-up
        workflow.block(error)
    raise error


_NOTHING = _add(Payloads(), b"binary/null", b"")
_cached_decoder = functools.lru_cache(maxsize=256)(decoder)


def first(payloads: Payloads) -> Payload:
    """SDKs send no payload at all for a function that returns nothing."""
    return payloads.payloads[0] if payloads.payloads else _NOTHING


def read(payloads: Payloads, annotation: Any, what: str) -> Any:
    """The one value of a heartbeat or a failure, or None if there is none."""
    if not payloads.payloads:
        return None
    return _cached_decoder(annotation, what)(payloads.payloads[0])


def peek(payloads: Payloads) -> Any:
    """For display, where a value that cannot be read must not hide the rest."""
    try:
        return read(payloads, Any, "value")
    except BadValue:
        return payloads.payloads[0].data
