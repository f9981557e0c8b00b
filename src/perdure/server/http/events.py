"""A stream as server-sent events."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from perdure.core.errors import Exhausted, InvalidArgument, Refusal, Unavailable
from perdure.protocol.messages import Kind
from perdure.protocol.streams import Chunks, ReadStreams, StreamPage
from perdure.server.http import proto_json

PATH = re.compile(r"/api/v1/namespaces/([^/]+)/(activities|workflows)/([^/]+)/streams/([^/]+)")
_RECONNECT = b"retry: 500\n\n"
_LINE_BREAKS = bytes.maketrans(b"\r\n", b"  ")  # in JSON, they can only be white space


async def respond(
    request: Request, path: re.Match[str], call: Callable[[Any], Awaitable[Any]]
) -> Response:
    asked = _read(request, path)
    first: StreamPage = await call(replace(asked, waits=False))  # so that a refusal has its status
    if first.is_over and "last-event-id" in request.headers:
        return Response(status_code=204)  # which tells a browser to stop reconnecting
    headers = {"x-accel-buffering": "no"}  # for nginx
    return StreamingResponse(_events(asked, first, call), 200, headers, "text/event-stream")


def _read(request: Request, path: re.Match[str]) -> ReadStreams:
    try:
        namespace, plural, id, name = (unquote(part, errors="strict") for part in path.groups())
    except UnicodeError:
        raise InvalidArgument("the path is not percent-encoded UTF-8") from None
    after = request.headers.get("last-event-id") or request.query_params.get("after") or "0"
    if not re.fullmatch(r"[0-9]{1,18}", after):
        raise InvalidArgument(f"Last-Event-ID and after take a chunk's offset, not {after[:40]!r}")
    kind: Kind = "activity" if plural == "activities" else "workflow"
    return ReadStreams(
        namespace, kind, id, request.query_params.get("runId", ""), {name: int(after)}
    )


async def _events(
    asked: ReadStreams, page: StreamPage, call: Callable[[Any], Awaitable[Any]]
) -> AsyncIterator[bytes]:
    yield _RECONNECT
    try:
        while not page.is_over:
            yield b"".join(map(_chunks, page.entries)) or b":\n\n"  # so that proxies keep it open
            page = await call(replace(asked, run_id=page.run_id, after=page.after))
    except (Unavailable, Exhausted):
        return  # the reader reconnects
    except Refusal as refusal:
        yield b"event: refused\ndata: %s\n\n" % msgspec.json.encode({"message": str(refusal)})
    else:
        yield b"event: end\ndata: {}\n\n"


def _chunks(entry: Chunks) -> bytes:
    lines = []
    for offset, payload in enumerate(entry.values, entry.offset):
        value = proto_json.to_json(payload, shorthand=True)
        chunk = {"offset": offset, "value": value, "attempt": entry.attempt, "source": entry.source}
        lines.append(
            b"id: %d\ndata: %s\n\n" % (offset, msgspec.json.encode(chunk).translate(_LINE_BREAKS))
        )
    return b"".join(lines)
