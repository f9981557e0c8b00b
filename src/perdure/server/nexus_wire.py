"""Nexus's HTTP protocol: payloads, links and failures as bodies and headers."""

import re
from collections.abc import Iterable, Mapping
from email.message import Message
from urllib.parse import quote

import msgspec
from google.protobuf.message import DecodeError
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.api.nexus import v1 as nexus

from perdure.core.errors import InvalidArgument
from perdure.core.nexus import errors
from perdure.core.nexus.state import Status

STATE = "nexus-operation-state"
TOKEN = "nexus-operation-token"
LINK = "nexus-link"
REQUEST_ID = "nexus-request-id"
RETRYABLE = "nexus-request-retryable"
OF_CALLBACK = "nexus-callback-"
# Says that the sender reads a handler's error whole, and not only its cause.
WHOLE_FAILURES = "temporal-nexus-failure-support"
JSON = {"content-type": "application/json"}

OPERATION_FAILED = 424
STATES = {Status.COMPLETED: "succeeded", Status.FAILED: "failed", Status.CANCELED: "canceled"}
ERROR_TYPES = {
    400: "BAD_REQUEST",
    401: "UNAUTHENTICATED",
    403: "UNAUTHORIZED",
    404: "NOT_FOUND",
    408: "REQUEST_TIMEOUT",
    409: "CONFLICT",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    501: "NOT_IMPLEMENTED",
    503: "UNAVAILABLE",
    520: "UPSTREAM_TIMEOUT",
}

_WHOLE = "application/x-temporal-payload"
_UNKNOWN = b"unknown/nexus-content"
_TYPES = {
    b"binary/null": "",
    b"binary/plain": "application/octet-stream",
    b"json/plain": "application/json",
}
_ENCODINGS = {type: encoding for encoding, type in _TYPES.items()}
_OF_URLS = "%/:=&?~#+!$@*[]"
_LINK = re.compile(r'<([^>]*)>[^,]*?;\s*type="?([\w./]+)')


def write_payload(payload: Payload) -> tuple[dict[str, str], bytes]:
    """As plain content where that loses nothing, so that a handler needs no SDK of Temporal's."""
    metadata = payload.metadata
    if not payload.ByteSize():
        return {}, b""
    if len(metadata) == 1 and (type := _TYPES.get(metadata.get("encoding", b""))) is not None:
        return {"content-type": type} if type else {}, payload.data
    return {"content-type": _WHOLE}, payload.SerializeToString()


def read_payload(headers: Mapping[str, str], body: bytes) -> Payload:
    given = Message()
    given["content-type"] = text = headers.get("content-type", "")
    type, message_type = text and given.get_content_type(), given.get_param("message-type")
    if type == _WHOLE:
        try:
            return Payload.FromString(body)
        except DecodeError:
            raise InvalidArgument("the body is not an encoded payload") from None
    if isinstance(message_type, str) and type in ("application/json", "application/x-protobuf"):
        encoding = b"json/protobuf" if type.endswith("json") else b"binary/protobuf"
        metadata = {"encoding": encoding, "messageType": message_type.encode()}
    elif type in _ENCODINGS and (type or not body):
        metadata = {"encoding": _ENCODINGS[type]}
    else:
        metadata = {"encoding": _UNKNOWN, "type": text.encode()}
    return Payload(metadata=metadata, data=body)


def write_links(links: Iterable[nexus.Link]) -> dict[str, str]:
    text = ", ".join(
        f'<{quote(link.url, safe=_OF_URLS)}>; type="{quote(link.type)}"' for link in links
    )
    return {LINK: text} if text else {}


def read_links(values: Iterable[str]) -> list[nexus.Link]:
    return [nexus.Link(url=url, type=type) for url, type in _LINK.findall(",".join(values))]


def write_failure(failure: Failure) -> bytes:
    return msgspec.json.encode(errors.to_wire(failure))


def read_failure(body: bytes) -> Failure:
    try:
        return errors.from_wire(
            errors.unwrapped(msgspec.json.decode(body, type=errors.WireFailure))
        )
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise InvalidArgument(f"the body is not a Nexus failure: {error}") from None
