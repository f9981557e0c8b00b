"""The batched stream. Each gRPC message is a frame: a list of numbered calls or replies."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import msgspec
from google.protobuf import symbol_database
from google.protobuf.message import DecodeError
from google.protobuf.message import Message as Proto
from temporalio.api.operatorservice import v1 as operator_service
from temporalio.api.workflowservice import v1 as workflow_service

from perdure.core.errors import Internal, InvalidArgument, Refusal, Unimplemented
from perdure.protocol import messages

STREAM_SERVICE = "perdure.v1.Perdure"
STREAM_METHOD = "Calls"
# A client moves to a new stream after this long, well before the server ends its connection.
STREAM_SECONDS = 180
MESSAGE_BYTES = 128 * 1024 * 1024
MOST_ENTRIES = 10_000
_FRAME_BYTES = 4 * 1024 * 1024

# A call's number, its message's type, the message, and how long a long poll may last.
Entry: TypeAlias = tuple[int, str, bytes, float | None]
ABANDON = "Abandon"  # in place of a type: the caller has stopped waiting
_REFUSAL = "Refusal"

_PROTOS: dict[str, type[Proto]] = {
    name: kind
    for module in (workflow_service, operator_service)
    for name, kind in vars(module).items()
    if name.endswith(("Request", "Response"))
}
_encode = msgspec.msgpack.Encoder(enc_hook=lambda proto: proto.SerializeToString()).encode
_DECODERS: dict[str, Callable[[bytes], Any]] = {n: kind.FromString for n, kind in _PROTOS.items()}
_REFUSALS = {kind.code: kind for kind in Refusal.__subclasses__()}

read_frame = msgspec.msgpack.Decoder(list[Entry]).decode


def entry(number: int, message: Any, patience: float | None = None) -> Entry:
    if isinstance(message, messages.Message):
        return number, type(message).__name__, _encode(message), patience
    if isinstance(message, Refusal):
        detail = message.detail
        detail_type = "" if detail is None else detail.DESCRIPTOR.full_name
        return number, _REFUSAL, _encode((message.code, str(message), detail_type, detail)), None
    return number, type(message).__name__, message.SerializeToString(), patience


def read_message(name: str, body: bytes) -> Any:
    decode = _DECODERS.get(name) or _own_decoder(name)
    if decode is None:
        raise Unimplemented(f"unknown message {name[:100]!r}; is the other side a newer Perdure?")
    try:
        return decode(body)
    except (ValueError, TypeError, DecodeError, RecursionError) as error:
        raise InvalidArgument(f"malformed {name}: {error}") from None


def _own_decoder(name: str) -> Callable[[bytes], Any] | None:
    for kind in messages.Message.__subclasses__():
        if kind.__name__ == name:
            decoder = msgspec.msgpack.Decoder(kind, dec_hook=lambda t, raw: t.FromString(raw))
            return _DECODERS.setdefault(name, decoder.decode)
    return None


def read_reply(name: str, body: bytes) -> Any:
    if name != _REFUSAL:
        return read_message(name, body)
    code, text, detail_type, raw = msgspec.msgpack.decode(body)
    detail_class: Any = detail_type and symbol_database.Default().GetSymbol(detail_type)
    return _REFUSALS.get(code, Internal)(text, detail_class.FromString(raw) if raw else None)


def frames(entries: Iterable[Entry]) -> Iterator[bytes]:
    frame: list[Entry] = []
    size = 0
    for item in entries:
        if frame and (size + len(item[2]) > _FRAME_BYTES or len(frame) == MOST_ENTRIES):
            yield _encode(frame)
            frame, size = [], 0
        frame.append(item)
        size += len(item[2])
    if frame:
        yield _encode(frame)
