"""Python values as Temporal's payloads, and back. `converter` says how they keep their types."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

import msgspec
from google.protobuf import json_format, symbol_database
from google.protobuf.message import DecodeError, Message
from temporalio.api.common.v1 import Payload, Payloads

from perdure.core import limits
from perdure.core.payloads import TYPES
from perdure.sdk.converter import annotations, classes, conversions, nodes, reader, support, writer
from perdure.sdk.converter.faults import Fault, OtherVersion
from perdure.sdk.errors import BadValue, Unreadable
from perdure.sdk.event_loop import loop

Decoder: TypeAlias = Callable[[Payload], Any]

_BINARY = (bytes, bytearray, memoryview)
# Besides a Fault, what malformed data or a malformed table can raise.
_ERRORS = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError),
    *(DecodeError, json_format.Error),
)


class Converter:
    """The values of one parameter, result or message. `what` names it in errors."""

    def __init__(
        self, annotation: Any, what: str, source: reader.Source = "none", is_result: bool = False
    ) -> None:
        """A result may have fields that its reader lacks. An argument is an order, and may not."""
        self.what = what
        self._is_result = is_result
        self._source = source
        try:
            self._allowed = annotations.expected(annotation)
            support.check(self._allowed, set())
        except (TypeError, NameError) as error:
            raise BadValue(f"the annotation of {what} is not supported: {error}") from None
        self._validator = conversions.validator(annotation)

    def add(self, payloads: Payloads, value: Any) -> Payload:
        """Reads the value back, so that one which would not arrive is refused here."""
        kind, allowed = type(value), self._allowed
        if value is None or kind is bytes or isinstance(value, Message):
            payload = _add_other(payloads, value)
            if not (allowed.is_any or kind in allowed.scalars):
                self.decode(payload)
            return payload
        table = None
        try:
            data = writer.encode(value)
            if not (writer.is_plain(value, data) and self._arrives_whole(value, data)):
                written = writer.Writer(value, data)
                data, (table, record) = written.data, self._checked(written)
                # So that every attempt sees the same defaults. A replay could not make them again.
                if record is not None and loop.running() is None:
                    return self.add(payloads, record)
        except Fault as fault:
            raise BadValue(f"{self.what} cannot be encoded: {fault}") from None
        if isinstance(value, _BINARY):
            payload = _add(payloads, b"binary/plain", bytes(value))
        else:
            payload = _add(payloads, b"json/plain", data)
        if table is not None:
            payload.metadata[TYPES] = nodes.encode(table)
        return payload

    def _arrives_whole(self, value: Any, data: bytes) -> bool:
        """Whether reading a plain value as input leaves it as it is."""
        if self._allowed.is_any or type(value) in self._allowed.scalars:
            return True
        with suppress(*_ERRORS):
            if self._validator and (arrived := self._validator(data)) == value:
                return conversions.to_json(arrived) == data  # 1 equals 1.0
        return False

    def _checked(self, written: writer.Writer) -> tuple[nodes.Table, Any]:
        """With the value as it would arrive, if a dict in it stands for a record."""
        table = written.table
        check = reader.Reader(table, len(written.data), is_strict=True)
        try:
            arrived = check.read(written.json, table.root, self._allowed)
        except _ERRORS as error:
            raise BadValue(f"{self.what} does not fit its type: {error}") from None
        table.is_checked, table.rivals = self._source == "function", tuple(sorted(check.rivals))
        return table, arrived if check.has_constructed else None

    def encode(self, value: Any, most: int = limits.PAYLOAD_BYTES) -> Payloads:
        payloads = Payloads()
        payload = self.add(payloads, value)
        if TYPES in payload.metadata or len(payload.data) > limits.PAYLOAD_BYTES // 2:
            check_size(payloads, self.what, most)
        return payloads

    def encode_result(self, value: Any, most: int = limits.LARGE_PAYLOAD_BYTES) -> Payloads:
        """The work is done, so a wrong result is kept if its reader will say that it is wrong."""
        try:
            return self.encode(value, most)
        except BadValue:
            unchecked = encode(value, self.what, most)
            try:
                self.decode(unchecked.payloads[0])
            except BadValue:
                return unchecked
            raise

    def decode(self, payload: Payload) -> Any:
        metadata = payload.metadata
        encoding = metadata.get("encoding")
        try:
            if TYPES in metadata and encoding in (b"json/plain", b"binary/plain"):
                return self._rebuild(payload, encoding)
            if encoding != b"json/plain":
                return self._decode_other(encoding, payload)
            value = self._validate(payload.data)
            if type(value) in _BINARY:  # msgspec has taken the text for base64
                raise ValueError("Expected `bytes`, got `str`")
            return value
        except Unreadable:
            raise
        except OtherVersion as fault:
            raise unreadable(f"{self.what} cannot be read by this code: {fault}") from None
        except _ERRORS as error:
            raise BadValue(f"{self.what} does not fit its type: {error}") from None

    def _validate(self, data: bytes) -> Any:
        if self._validator:
            return self._validator(data)
        return reader.validate(conversions.from_json(data), self._allowed)

    def _rebuild(self, payload: Payload, encoding: bytes) -> Any:
        data, table = payload.data, nodes.decode(payload.metadata[TYPES])
        json = (
            msgspec.to_builtins(data) if encoding != b"json/plain" else conversions.from_json(data)
        )
        rebuilder = reader.Reader(table, len(data), self._source, is_result=self._is_result)
        return rebuilder.read(json, table.root, self._allowed)

    def _decode_other(self, encoding: bytes | None, payload: Payload) -> Any:
        if encoding == b"binary/null":
            return self._validate(b"null")
        value: Any
        if encoding == b"binary/plain":
            value = payload.data
        elif encoding in (b"json/protobuf", b"binary/protobuf"):
            value = _to_message(payload, encoding)
        elif encoding is None:
            raise ValueError("it has no encoding")
        else:
            raise unreadable(
                f"a value has the encoding {encoding!r:.100}, which Perdure cannot read. If a "
                "codec wrote it, pass the same one as connect(codec=...), --codec or PERDURE_CODEC."
            )
        fits = self._allowed.is_any or any(o.kind is type(value) for o in self._allowed.options)
        if fits and (self._validator is None or isinstance(value, Message)):
            return value
        return msgspec.convert(value, self._allowed.annotation, builtin_types=(bytes,))


def identities(payload: Payload) -> set[str]:
    """The records' classes and the enums' members in it, which its JSON does not show."""
    found = set()
    with suppress(msgspec.DecodeError):
        for node in nodes.decode(payload.metadata.get(TYPES, b"")).nodes:
            if isinstance(node, nodes.Record):
                found.add(classes.short(node.name))
            elif isinstance(node, nodes.Member):
                found.add(f"{classes.short(node.name)}.{node.label}")
    return found


def unreadable(problem: str) -> Unreadable:
    error = Unreadable(problem)
    if workflow := loop.running():  # it must not fail, or drop a signal, for a worker's set-up
        workflow.block(error)
    return error


def _add(payloads: Payloads, encoding: bytes, data: bytes) -> Payload:
    payload = payloads.payloads.add(data=data)
    payload.metadata["encoding"] = encoding
    return payload


def _add_other(payloads: Payloads, value: Message | bytes | None) -> Payload:
    if value is None:
        return _add(payloads, b"binary/null", b"")
    if isinstance(value, bytes):
        return _add(payloads, b"binary/plain", value)
    text = json_format.MessageToJson(value, indent=None)
    payload = _add(payloads, b"json/protobuf", text.encode())
    payload.metadata["messageType"] = value.DESCRIPTOR.full_name.encode()
    return payload


def _to_message(payload: Payload, encoding: bytes) -> Any:
    kind: Any = symbol_database.Default().GetSymbol(payload.metadata["messageType"].decode())
    if encoding == b"binary/protobuf":
        return kind.FromString(payload.data)
    return json_format.Parse(payload.data, kind(), ignore_unknown_fields=True)


_converter = functools.lru_cache(maxsize=1024)(Converter)


def add(payloads: Payloads, value: Any, what: str) -> Payload:
    """This and `encode` are for a value whose receiver's annotation is not known."""
    return _converter(Any, what).add(payloads, value)


def encode(value: Any, what: str, most: int = limits.PAYLOAD_BYTES) -> Payloads:
    return _converter(Any, what).encode(value, most)


def encode_result(value: Any, what: str) -> Payloads:
    return encode(value, what, limits.LARGE_PAYLOAD_BYTES)


def as_json(value: Any, what: str) -> Payload:
    """For what the engine or a flow reads, and so must have no need of a table."""
    payload = add(Payloads(), value, what)
    table = payload.metadata.pop(TYPES, None)
    if table and nodes.Scalar("float") in nodes.decode(table).nodes:
        raise BadValue(f"{what} cannot be encoded: JSON has neither NaN nor infinity")
    return payload


def check_size(payloads: Payloads, what: str, most: int) -> None:
    if (size := payloads.ByteSize()) > most:
        raise BadValue(
            f"{what} is too large: {size:,} bytes, at most {most >> 20} MiB. "
            "Store it elsewhere, and pass its key."
        )


def decoder(annotation: Any, what: str) -> Decoder:
    return Converter(annotation, what, "caller", is_result=True).decode


_NOTHING = _add_other(Payloads(), None)


def first(payloads: Payloads) -> Payload:
    """SDKs send no payload at all for a function that returns nothing."""
    return payloads.payloads[0] if payloads.payloads else _NOTHING


def read(payloads: Payloads, annotation: Any, what: str) -> Any:
    """The one value of a heartbeat or a failure, or None if there is none."""
    if not payloads.payloads:
        return None
    return _converter(annotation, what).decode(payloads.payloads[0])


def without_table(payload: Payload) -> Payload:
    """As another language sees it."""
    bare = Payload()
    bare.CopyFrom(payload)
    bare.metadata.pop(TYPES, None)
    return bare


def peek(payloads: Payloads, source: reader.Source = "caller") -> Any:
    """For display, where a value that cannot be read must not hide the rest."""
    workflow = loop.running()
    bug = workflow.bug if workflow else None
    with suppress(BadValue):
        return _converter(Any, "value", source).decode(first(payloads))
    if workflow:  # a class that this code lacks is no reason to block
        workflow.bug = bug
    return peek_json(payloads)


def peek_json(payloads: Payloads) -> Any:
    with suppress(BadValue):
        return _converter(Any, "value").decode(without_table(first(payloads)))
    return payloads.payloads[0].data


def is_value(value: object) -> bool:
    """Whether it can be sent where no annotation says what it is."""
    try:
        add(Payloads(), value, "the value")
    except BadValue:
        return False
    return True
