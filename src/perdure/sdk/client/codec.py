"""A payload codec, applied to every value in a request or a reply."""

import functools
import os
import pkgutil
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeVar

import msgspec
from google.protobuf import any_pb2, symbol_database
from google.protobuf.message import Message as Proto
from temporalio.api.common.v1 import Header, Memo, Payload, Payloads, SearchAttributes
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent

from perdure.core import headers
from perdure.core.activity.state import ActivityInput, Attempt
from perdure.core.errors import InvalidArgument
from perdure.core.failures import headline
from perdure.core.payloads import FAILURE, KEYS, SEALED_TYPES, TYPES
from perdure.core.workflow import compact
from perdure.protocol import insight, messages, shapes
from perdure.sdk.client.views import Status
from perdure.sdk.converter import values
from perdure.sdk.workflow import markers
from perdure.sdk.workflow.signals import UNREAD_SIGNALS

T = TypeVar("T")

_HOLDERS = (Payload, Payloads, any_pb2.Any)
_OWN_MARKERS = (markers.LOCAL_ACTIVITY, markers.PATCH, markers.GENERATORS)
_VALUES_IN_HEADERS = (UNREAD_SIGNALS, headers.CARRIED)
_OWN_MEMOS = "perdure."
# The fields of Perdure's own messages that hold an encoded proto.
_EMBEDDED: dict[tuple[type[msgspec.Struct], str], Any] = {
    (ActivityInput, "payloads"): Payloads,
    (ActivityInput, "header"): Header,
    (messages.OneStart, "input"): Payloads,
    (messages.Task, "heartbeat_details"): Payloads,
    (messages.Outcome, "value"): Failure,  # unless it completed
    (Attempt, "failure"): Failure,
    (compact.Other, "rest"): HistoryEvent,
    (compact.ActivityScheduled, "input"): Payloads,
    (compact.ActivityCompleted, "result"): Payloads,
    (insight.WorkflowInspection, "failure"): Failure,
}
assert all(name in kind.__struct_fields__ for kind, name in _EMBEDDED)


class Codec(Protocol):
    """Encrypts or compresses values. Temporal's `PayloadCodec` is one."""

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]: ...

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        """Payloads that this codec did not encode must pass through unchanged."""


def find_codec(codec: Codec | str | None) -> Codec | None:
    """A codec, or its name as `module:attribute`, which defaults to `PERDURE_CODEC`."""
    found: Any = codec
    if codec is None or isinstance(codec, str):
        if not (name := os.environ.get("PERDURE_CODEC") if codec is None else codec):
            return None
        try:
            found = pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise InvalidArgument(
                f"cannot load the codec {name!r}: {error}. Name it as app.crypto:codec."
            ) from error
    if isinstance(found, type | str) or not all(hasattr(found, n) for n in ("encode", "decode")):
        raise InvalidArgument(
            f"a codec is an instance with async encode() and decode(), and {found!r} is not"
        )
    checked: Codec = found
    return checked


class Pass:
    """One direction of a codec. It works on copies, since callers and engines keep messages."""

    def __init__(self, codec: Codec, is_encoding: bool) -> None:
        self._convert = codec.encode if is_encoding else codec.decode
        self._is_encoding = is_encoding

    async def over(self, message: T) -> T:
        result: Any = message
        if isinstance(message, list):
            result = [await self.over(each) for each in message]
        elif isinstance(message, dict):
            result = {key: await self.over(each) for key, each in message.items()}
        elif isinstance(message, msgspec.Struct):
            result = await self._over_struct(message)
        elif isinstance(message, Proto) and _holds_values(message.DESCRIPTOR):
            result = type(message)()
            result.CopyFrom(message)
            await self._change(result)
        converted: T = result
        return converted

    async def _over_struct(self, message: msgspec.Struct) -> msgspec.Struct:
        changes: dict[str, Any] = {}
        for name in message.__struct_fields__:
            value = getattr(message, name)
            if isinstance(value, list | dict | msgspec.Struct | Proto):
                changes[name] = await self.over(value)
            elif value and (kind := _EMBEDDED.get((type(message), name))):
                if getattr(message, "status", None) == Status.COMPLETED:
                    kind = Payloads
                await self._change(embedded := kind.FromString(value))
                changes[name] = embedded.SerializeToString()
        return msgspec.structs.replace(message, **changes) if changes else message

    async def _change(self, message: Any) -> None:
        match message:
            case Payloads():
                if message.payloads:
                    if FAILURE in (first := message.payloads[0]).metadata:
                        await self._change(failure := Failure.FromString(first.metadata[FAILURE]))
                        first.metadata[FAILURE] = failure.SerializeToString()
                    converted = await self._with_metadata(list(message.payloads))
                    message.CopyFrom(Payloads(payloads=converted))
            case Payload():
                [single] = await self._with_metadata([message])
                message.CopyFrom(single)
            case any_pb2.Any():  # the body of an update's message
                kind: Any = symbol_database.Default().GetSymbol(message.TypeName())
                await self._change(body := kind.FromString(message.value))
                message.value = body.SerializeToString()
            case _:
                if self._is_encoding and isinstance(message, Failure):
                    _hide_text(message)
                for part in _parts(message):
                    await self._change(part)
                if not self._is_encoding and isinstance(message, Failure):
                    _restore_text(message)
                if getattr(message, "error_message", "") and hasattr(message, "failure"):
                    message.error_message = headline(message.failure)  # a query's

    async def _with_metadata(self, payloads: list[Payload]) -> list[Payload]:
        """A codec may keep a payload's metadata in the clear, or drop it. So the SDK's own goes
        round it, and a table of types, which can hold values, goes through as data."""
        bare = [Payload(metadata=payload.metadata, data=payload.data) for payload in payloads]
        own = [{k: p.metadata.pop(k) for k in KEYS if k in p.metadata} for p in bare]
        converted = await self._convert(bare)
        if len(converted) != len(own):  # it has packed them into one, whole
            return await self._convert(payloads) if self._is_encoding and any(own) else converted
        for payload, metadata in zip(converted, own, strict=True):
            if self._is_encoding and TYPES in metadata:
                table = Payload(metadata={"encoding": b"binary/plain"}, data=metadata.pop(TYPES))
                [sealed] = await self._convert([table])
                metadata[SEALED_TYPES] = sealed.SerializeToString()
            elif not self._is_encoding and SEALED_TYPES in metadata:
                [table] = await self._convert([Payload.FromString(metadata.pop(SEALED_TYPES))])
                metadata[TYPES] = table.data
            payload.metadata.update(metadata)
        return converted


def _parts(message: Any) -> Iterator[Any]:
    """Those that hold users' values. What the engine and the console must read is left out."""
    if isinstance(message, Header):
        yield from (
            value for name, value in message.fields.items() if name.startswith(_VALUES_IN_HEADERS)
        )
    elif isinstance(message, Memo):
        yield from (v for name, v in message.fields.items() if not name.startswith(_OWN_MEMOS))
    else:
        for field, value in message.ListFields():
            if field.message_type is None or not _holds_values(field.message_type):
                continue
            if shapes.is_map(field):
                is_own = getattr(message, "marker_name", "") in _OWN_MARKERS
                yield from (each for key, each in value.items() if not (is_own and key == "data"))
            elif isinstance(value, Proto):
                yield value
            else:
                yield from value


@functools.cache
def _holds_values(descriptor: Any) -> bool:
    nested = shapes.reachable(descriptor, stop_at=[SearchAttributes.DESCRIPTOR])
    return any(holder.DESCRIPTOR in nested for holder in _HOLDERS)


def _hide_text(failure: Failure) -> None:
    """Messages often quote values. This is the form in which Temporal's SDKs hide them."""
    if not failure.HasField("encoded_attributes"):
        text = {"message": failure.message, "stack_trace": failure.stack_trace}
        failure.encoded_attributes.CopyFrom(values.add(Payloads(), text, "a failure"))
        failure.message, failure.stack_trace = "Encoded failure", ""


def _restore_text(failure: Failure) -> None:
    if failure.encoded_attributes.metadata.get("encoding") == b"json/plain":
        match msgspec.json.decode(failure.encoded_attributes.data):
            case {"message": str(message), **rest}:
                failure.message, failure.stack_trace = message, str(rest.get("stack_trace", ""))
                failure.ClearField("encoded_attributes")
