"""Nexus requests and callbacks that come from outside."""

import re
from collections.abc import Awaitable, Callable
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import unquote

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from temporalio.api.failure.v1 import Failure
from temporalio.api.nexus import v1 as nexus

from perdure.core import links
from perdure.core.errors import InvalidArgument, Refusal
from perdure.core.nexus import addresses, errors
from perdure.core.nexus.state import Outcome, Status
from perdure.core.time import MILLISECOND, MINUTE, SECOND
from perdure.protocol.nexus import CompleteOperation, Relayed, RelayRequest
from perdure.server import nexus_wire as wire

CALLBACK_PATH = "/nexus/callback"
CALLBACK_PATHS = re.compile(f"(/namespaces/[^/]+)?{CALLBACK_PATH}")
CALL_PATH = re.compile(
    r"/(?:nexus/endpoints/([^/]+)/|namespaces/([^/]+)/task-queues/([^/]+)/nexus-)services"
    r"/([^/]+)/([^/]+)(/cancel)?"
)

_STATUSES = {word: status for status, word in wire.STATES.items()}
_CODES = {type: code for code, type in wire.ERROR_TYPES.items()}
_CODE_OF_REFUSAL = {3: 400, 4: 520, 5: 404, 6: 400, 7: 403, 8: 429, 9: 400, 14: 503, 16: 401}
_TIMEOUT = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?)(ms|s|m)")
_UNITS = {"ms": MILLISECOND, "s": SECOND, "m": MINUTE}
# These are for this server. A handler gets the others.
_NOT_PASSED = ("authorization", "cookie", "content-", wire.OF_CALLBACK, wire.TOKEN)

Caller = Callable[[Any], Awaitable[Any]]


async def complete(request: Request, body: bytes, call: Caller) -> Response:
    headers = request.headers
    if (status := _STATUSES.get(headers.get(wire.STATE, ""))) is None:
        raise InvalidArgument(f"the header {wire.STATE} must be succeeded, failed or canceled")
    if not (token := headers.get(addresses.TOKEN_HEADER)):
        raise InvalidArgument(f"the header {addresses.TOKEN_HEADER} is required")
    value = (
        wire.read_payload(headers, body) if status is Status.COMPLETED else wire.read_failure(body)
    )
    linked = links.from_nexus(wire.read_links(headers.getlist(wire.LINK)))
    began = parsedate_tz(headers.get("nexus-operation-start-time", ""))
    started_at = max(mktime_tz(began), 0) * SECOND if began else 0
    outcome = Outcome(status, value.SerializeToString(), started_at, links=linked)
    await call(CompleteOperation(token, headers.get(wire.TOKEN, ""), outcome))
    return Response()


async def relay(request: Request, path: re.Match[str], body: bytes, call: Caller) -> Response:
    endpoint_id, namespace, queue, service, operation, cancel = map(unquote, path.groups(""))
    headers, names = request.headers, {"service": service, "operation": operation}
    asked = nexus.Request(
        header={n: v for n, v in headers.items() if not n.startswith(_NOT_PASSED)}
    )
    if cancel:
        if not (token := headers.get(wire.TOKEN) or request.query_params.get("token")):
            raise InvalidArgument(f"the header {wire.TOKEN} is required")
        asked.cancel_operation.CopyFrom(
            nexus.CancelOperationRequest(operation_token=token, operation_id=token, **names)
        )
    else:
        asked.start_operation.CopyFrom(_start(request, body, service, operation))
    timeout = _TIMEOUT.fullmatch(headers.get("request-timeout", "1m"))
    if timeout is None:
        raise InvalidArgument("request-timeout is a number and a unit, such as 10s or 500ms")
    span = max(int(float(timeout[1]) * _UNITS[timeout[2]] * 0.9), 1)  # so that the reply is in time
    relayed: Relayed = await call(RelayRequest(asked, namespace, queue, endpoint_id, span))
    if relayed.failure is not None:
        return _handler_error(request, relayed.failure)
    assert relayed.response is not None
    return Response(status_code=202) if cancel else _started(relayed.response.start_operation)


def _start(
    request: Request, body: bytes, service: str, operation: str
) -> nexus.StartOperationRequest:
    headers = request.headers
    return nexus.StartOperationRequest(
        service=service,
        operation=operation,
        request_id=headers.get(wire.REQUEST_ID, ""),
        payload=wire.read_payload(headers, body),
        links=wire.read_links(headers.getlist(wire.LINK)),
        callback=request.query_params.get("callback", ""),
        callback_header={
            name.removeprefix(wire.OF_CALLBACK): value
            for name, value in headers.items()
            if name.startswith(wire.OF_CALLBACK)
        },
    )


def _started(reply: nexus.StartOperationResponse) -> Response:
    if reply.HasField("sync_success"):
        content, body = wire.write_payload(reply.sync_success.payload)
        return Response(body, 200, content | wire.write_links(reply.sync_success.links))
    if reply.HasField("async_success"):
        body = msgspec.json.encode(
            {"token": reply.async_success.operation_token, "state": "running"}
        )
        return Response(body, 201, wire.JSON | wire.write_links(reply.async_success.links))
    state = "canceled" if reply.failure.HasField("canceled_failure_info") else "failed"
    headers = wire.JSON | {wire.STATE: state}
    return Response(wire.write_failure(reply.failure), wire.OPERATION_FAILED, headers)


def refuse(request: Request, refusal: Refusal) -> Response:
    type = wire.ERROR_TYPES[_CODE_OF_REFUSAL.get(refusal.code, 500)]
    return _handler_error(request, errors.of_handler(type, str(refusal)))


def _handler_error(request: Request, failure: Failure) -> Response:
    code, headers = _CODES.get(failure.nexus_handler_failure_info.type, 500), dict(wire.JSON)
    if (override := errors.retry_override(failure)) is not None:
        headers[wire.RETRYABLE] = str(override).lower()
    if failure.HasField("cause") and request.headers.get(wire.WHOLE_FAILURES) != "true":
        failure = failure.cause
    return Response(wire.write_failure(failure), code, headers)
