"""One HTTP request, from its guards to its reply."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from email.utils import formatdate
from typing import Any

import msgspec
from google.protobuf.message import Message as Proto
from google.rpc.status_pb2 import Status
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from perdure.core.errors import InvalidArgument, Refusal
from perdure.protocol.backlogs import ListBacklogs
from perdure.protocol.calls import as_refusal
from perdure.runtime import health
from perdure.server.http import events, guards, nexus, own_json, routes
from perdure.server.http.pages import Pages
from perdure.server.storage import StorageGauge
from perdure.server.unary_handler import UnaryHandler, patience_within

# Room for the largest input in base64, beside a header, a memo and so on.
BODY_BYTES = 8 * 1024 * 1024
_BODY_SECONDS = 60
_CONVERTED_IN_PLACE_BYTES = 64 * 1024  # more would hold up the event loop, so a thread does it
# By gRPC code, as Temporal's gateway maps them.
_STATUS = {3: 400, 4: 504, 5: 404, 6: 409, 7: 403, 8: 429, 9: 400, 12: 501, 14: 503, 16: 401}
_TIMEOUT = re.compile(r"([0-9]{1,8})([HMSmun])")
_UNIT_SECONDS = {"H": 3600, "M": 60, "S": 1, "m": 1e-3, "u": 1e-6, "n": 1e-9}


class _TooLarge(InvalidArgument):
    pass


class App:
    def __init__(
        self,
        unary: UnaryHandler,
        checks: guards.Guards,
        path_prefix: str,
        worker_url: Callable[[], str],
    ) -> None:
        self._worker_url = worker_url
        self._unary = unary
        self._guards = checks
        self._prefix = path_prefix
        self._storage = StorageGauge()
        self._pages = Pages(path_prefix)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A proxy may or may not have taken the prefix off.
        if self._prefix and f"{scope['path']}/".startswith(f"{self._prefix}/"):
            scope["path"] = scope["path"].removeprefix(self._prefix) or "/"
            scope["raw_path"] = scope["raw_path"].removeprefix(self._prefix.encode()) or b"/"
        request = Request(scope, receive)
        try:
            response = await self._respond(request)
        except ClientDisconnect:
            response = Response(status_code=499)  # which nobody reads
        except Exception as error:
            response = _refuse(request, as_refusal(error))
        response.headers.update(guards.RESPONSE_HEADERS | {"date": formatdate(usegmt=True)})
        response.headers.setdefault("cache-control", "no-store")
        await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        path = request.scope["raw_path"].decode("latin-1")
        if path in ("/health", "/live"):  # they give nothing away, whatever name a probe asks by
            health.check_alive(self._unary.transport)
            if path == "/health":
                await self._unary.check_health()
            return _json(request, {"status": "SERVING"})
        self._guards.check_host(request.headers, allows_addresses=path == "/metrics")
        if request.method == "POST" and (
            (of_call := nexus.CALL_PATH.fullmatch(path)) or nexus.CALLBACK_PATHS.fullmatch(path)
        ):
            return await self._nexus(request, of_call)
        if path != "/metrics" and not routes.is_api(path, request.headers.get("accept", "")):
            return await self._pages.respond(request)
        self._guards.check_origin(request.headers)
        if path == "/metrics":
            return await self._metrics(request)
        if path == "/api/v1/access":
            return await self._access(request)
        if request.method == "GET" and (of_stream := events.PATH.fullmatch(path)):
            return await events.respond(request, of_stream, self._caller(request))
        match, reply = routes.find(request.method, path), None
        try:
            reply = await self._call(request, match)
        except Refusal as refusal:
            reply = refusal
            return _refuse(request, refusal.with_traceback(None))
        finally:
            self._unary.metrics.calls[match.request_type, type(reply)] += 1
        if isinstance(reply, Proto) and reply.ByteSize() > _CONVERTED_IN_PLACE_BYTES:
            return await asyncio.to_thread(_json, request, reply)
        return _json(request, reply)

    def _caller(self, request: Request) -> Callable[[Any], Awaitable[Any]]:
        return lambda message: self._unary.call(message, None, _authorization(request))

    async def _nexus(self, request: Request, of_call: re.Match[str] | None) -> Response:
        try:
            self._guards.check_origin(request.headers)
            if of_call is None:  # its token is its permission, since a handler has no API key
                body = await _read_body(request)
                return await nexus.complete(request, body, self._unary.call_unchecked)
            await self._unary.authenticator.admit(_authorization(request)())
            return await nexus.relay(
                request, of_call, await _read_body(request), self._caller(request)
            )
        except Refusal as refusal:
            return nexus.refuse(request, refusal)

    async def _metrics(self, request: Request) -> Response:
        backlogs = await self._caller(request)(ListBacklogs())
        storage = await self._storage.read(self._caller(request))
        from perdure.server import exposition  # its library is slow to import

        text = await asyncio.to_thread(
            exposition.Exposition(self._unary.metrics, backlogs.entries, storage).text
        )
        return Response(text, media_type=exposition.CONTENT_TYPE)

    async def _access(self, request: Request) -> Response:
        """So that the console can ask for a key, and offer only what the key may do."""
        authenticator = self._unary.authenticator
        grant = await authenticator.admit(_authorization(request)())
        about = {"namespace": grant.namespace or None, "readOnly": grant.read_only}
        about["workerUrl"] = self._worker_url()
        return _json(request, {"keysEnforced": authenticator.is_enforced, **about})

    async def _call(self, request: Request, match: routes.Match) -> Any:
        authorization = _authorization(request)
        await self._unary.authenticator.admit(authorization())  # before a stranger's body is read
        body = await _read_body(request) if request.method == "POST" else b""
        if request.method == "POST":
            guards.check_content_type(request.headers, body[:1])
        query = request.query_params.multi_items()
        if len(body) < _CONVERTED_IN_PLACE_BYTES:
            message = match.request(query, body)
        else:
            message = await asyncio.to_thread(match.request, query, body)
        reply = asyncio.ensure_future(
            self._unary.call(message, _patience(request), authorization, len(body))
        )
        leaving = asyncio.ensure_future(_until_gone(request))
        try:
            await asyncio.wait((reply, leaving), return_when=asyncio.FIRST_COMPLETED)
        finally:
            leaving.cancel()
            if reply.cancel():
                raise ClientDisconnect
        return reply.result()


def _authorization(request: Request) -> Callable[[], str | None]:
    return lambda: request.headers.get("authorization")


async def _read_body(request: Request) -> bytes:
    too_large = _TooLarge(f"the request exceeds size limit: at most {BODY_BYTES:,} bytes")
    if int(request.headers.get("content-length", 0)) > BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > BODY_BYTES:
                    raise too_large
    except TimeoutError:
        raise InvalidArgument(f"the body did not arrive in {_BODY_SECONDS} s") from None
    return bytes(body)


async def _until_gone(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


def _patience(request: Request) -> float | None:
    if (text := request.headers.get("grpc-timeout")) is None:
        return None
    if (timeout := _TIMEOUT.fullmatch(text)) is None:
        raise InvalidArgument("Grpc-Timeout is a number and a unit, such as 20S or 500m")
    return patience_within(int(timeout[1]) * _UNIT_SECONDS[timeout[2]])


def _json(request: Request, value: Any, status: int = 200) -> Response:
    flags = request.query_params
    body = msgspec.json.encode(
        own_json.to_json(
            value, "noPayloadShorthand" not in flags, "perdure-parameter-names" in request.headers
        )
    )
    if "pretty" in flags:
        body = msgspec.json.format(body) + b"\n"
    return Response(body, status, media_type="application/json")


def _refuse(request: Request, refusal: Refusal) -> Response:
    status = Status(code=refusal.code, message=str(refusal).encode(errors="replace"))
    if refusal.detail is not None:
        status.details.add().Pack(refusal.detail)
    number = 413 if isinstance(refusal, _TooLarge) else _STATUS.get(refusal.code, 500)
    response = _json(request, status, number)
    if number == 401:
        response.headers["www-authenticate"] = "Bearer"
    return response
