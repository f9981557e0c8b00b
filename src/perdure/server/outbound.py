"""Sends callbacks and Nexus requests to the hosts that an operator has allowed."""

import asyncio
import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import formatdate
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx
import msgspec
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.api.nexus import v1 as nexus
from temporalio.api.workflowservice import v1 as api

from perdure.core import limits, links
from perdure.core.errors import InvalidArgument, Refusal
from perdure.core.nexus import addresses, deliveries, errors
from perdure.core.nexus.state import Outcome, Status
from perdure.core.time import SECOND
from perdure.protocol.calls import Transport
from perdure.protocol.link import Link
from perdure.protocol.nexus import Outbound, PollOutbound
from perdure.server import nexus_wire as wire

log = logging.getLogger("perdure.server")

_AT_ONCE = 32  # to one host, so that a slow one holds up no other
_SECONDS = deliveries.ATTEMPT_TIME / SECOND - 0.5  # leaves time to say why it failed
_PAUSE_SECONDS = 1


class _Post(NamedTuple):
    url: httpx.URL
    headers: dict[str, str]
    body: bytes = b""


class Sender:
    def __init__(
        self,
        transport: Transport,
        allowed: Collection[tuple[str, int | None]],
        callback_url: Callable[[], str | None],
    ) -> None:
        self._link = Link(transport)
        self._allowed = allowed
        self._callback_url = callback_url

    async def run(self) -> None:
        """Until it is cancelled. An attempt that this cuts short is made again."""
        # A redirect or a proxy would take a call to a host that nobody has allowed.
        transport = httpx.AsyncHTTPTransport(limits=httpx.Limits(max_connections=None))
        async with transport, asyncio.TaskGroup() as tasks:
            self._http = transport
            for host in {host for host, _ in self._allowed}:
                tasks.create_task(self._serve(host, tasks))

    async def _serve(self, host: str, tasks: asyncio.TaskGroup) -> None:
        running: set[asyncio.Task[None]] = set()
        while True:
            if len(running) >= _AT_ONCE:
                await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            running = {task for task in running if not task.done()}
            try:
                taken = await self._link.call(PollOutbound(host, _AT_ONCE - len(running)))
            except Refusal:  # the engine's log says why
                await asyncio.sleep(_PAUSE_SECONDS)
            else:
                running.update(tasks.create_task(self._attempt(one)) for one in taken.entries)

    async def _attempt(self, outbound: Outbound) -> None:
        answer: nexus.Response | Failure
        try:
            addresses.check_allowed(outbound.url, self._allowed)
            async with asyncio.timeout(_SECONDS):
                answer = await self._exchange(outbound)
        except TimeoutError:
            answer = errors.of_handler("UPSTREAM_TIMEOUT", f"no answer came in {_SECONDS:g} s")
        except Exception as error:  # whatever the other side does, the others must go on
            answer = errors.of_handler("UNAVAILABLE", f"{type(error).__name__}: {error}")
        with suppress(Refusal):  # the attempt then times out
            try:
                await self._report(outbound, answer)
            except InvalidArgument as refusal:
                await self._report(outbound, errors.of_handler("BAD_REQUEST", str(refusal)))

    async def _report(self, outbound: Outbound, answer: nexus.Response | Failure) -> None:
        report: Any
        if isinstance(answer, Failure):
            report = api.RespondNexusTaskFailedRequest(task_token=outbound.token, failure=answer)
        else:
            report = api.RespondNexusTaskCompletedRequest(
                task_token=outbound.token, response=answer
            )
        await self._link.call(report)

    async def _exchange(self, outbound: Outbound) -> nexus.Response | Failure:
        is_start = outbound.request.HasField("start_operation")
        if outbound.outcome is not None:
            post = _callback(outbound, outbound.outcome)
        else:
            post = self._start(outbound) if is_start else _cancel(outbound)
        headers = {name: value.strip().encode() for name, value in post.headers.items()}
        request = httpx.Request("POST", post.url, headers=list(headers.items()), content=post.body)  # type: ignore[arg-type]
        response, body = await self._http.handle_async_request(request), bytearray()
        try:
            async for chunk in response.aiter_raw():
                body += chunk
                if len(body) > limits.PAYLOAD_BYTES:
                    break
        finally:
            await response.aclose()
        if is_start and response.status_code in (200, 201, wire.OPERATION_FAILED):
            return nexus.Response(start_operation=_started(response, bytes(body)))
        if response.is_success and not is_start:
            return nexus.Response()
        return _handler_error(response, bytes(body))

    def _start(self, outbound: Outbound) -> _Post:
        start, callback = outbound.request.start_operation, self._callback_url()
        if callback is None:
            raise InvalidArgument("this server has no HTTP port, to which a handler could answer")
        content, body = wire.write_payload(start.payload)
        headers = dict(outbound.request.header) | content | wire.write_links(start.links)
        headers |= {wire.OF_CALLBACK + name: value for name, value in start.callback_header.items()}
        headers |= {wire.REQUEST_ID: start.request_id, wire.WHOLE_FAILURES: "true"}
        url = _url(outbound.url, start.service, start.operation)
        return _Post(url.copy_add_param("callback", callback), headers, body)


def _url(base: str, *names: str) -> httpx.URL:
    # A name that is only dots would otherwise lead out of the endpoint's path.
    quoted = (quote(name, safe="") if name.strip(".") else "%2E" * len(name) for name in names)
    start, mark, query = base.partition("#")[0].partition("?")
    return httpx.URL(f"{start.rstrip('/')}/{'/'.join(quoted)}{mark}{query}")


def _cancel(outbound: Outbound) -> _Post:
    asked = outbound.request.cancel_operation
    headers = {wire.TOKEN: asked.operation_token, wire.WHOLE_FAILURES: "true"}
    url = _url(outbound.url, asked.service, asked.operation, "cancel")
    return _Post(url, dict(outbound.request.header) | headers)


def _callback(outbound: Outbound, outcome: Outcome) -> _Post:
    if outcome.status is Status.COMPLETED:
        content, body = wire.write_payload(Payload.FromString(outcome.value))
    else:
        content, body = wire.JSON, wire.write_failure(Failure.FromString(outcome.value))
    closed = datetime.fromtimestamp(outcome.closed_at / SECOND, UTC)
    headers = wire.write_links(map(links.to_nexus, links.decode(outcome.links))) | {
        "nexus-operation-start-time": formatdate(outcome.started_at / SECOND, usegmt=True),
        "nexus-operation-close-time": closed.isoformat(timespec="milliseconds"),
    }
    headers |= dict(outbound.request.header) | content | {wire.STATE: wire.STATES[outcome.status]}
    return _Post(httpx.URL(outbound.url), headers, body)


def _started(response: httpx.Response, body: bytes) -> nexus.StartOperationResponse:
    reply, linked = (
        nexus.StartOperationResponse(),
        wire.read_links(response.headers.get_list(wire.LINK)),
    )
    if len(body) > limits.PAYLOAD_BYTES:
        reply.failure.CopyFrom(errors.too_large("the handler's answer"))
    elif response.status_code == 200:
        reply.sync_success.payload.CopyFrom(wire.read_payload(response.headers, body))
        reply.sync_success.links.extend(linked)
    elif response.status_code == 201:
        told = msgspec.json.decode(body, type=dict[str, Any])
        reply.async_success.operation_token = told.get("token") or told.get("id", "")
        reply.async_success.links.extend(linked)
    else:
        failure = wire.read_failure(body)
        is_canceled = response.headers.get(wire.STATE) == "canceled"
        reply.failure.CopyFrom(errors.as_canceled(failure) if is_canceled else failure)
    return reply


def _handler_error(response: httpx.Response, body: bytes) -> Failure:
    cause, code = None, response.status_code
    with suppress(InvalidArgument):
        cause = wire.read_failure(body)
    if cause is not None and cause.HasField("nexus_handler_failure_info"):
        return cause
    retry = {"true": True, "false": False}.get(response.headers.get(wire.RETRYABLE, "").lower())
    type = wire.ERROR_TYPES.get(code, "BAD_REQUEST" if 300 <= code < 500 else "INTERNAL")
    text = f"{code} {response.reason_phrase}" + "; redirects are not followed" * (300 <= code < 400)
    return errors.of_handler(type, text, cause, errors.RETRY_BEHAVIORS[retry])
