"""Temporal's gRPC services, one call at a time."""

from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from temporalio.api.operatorservice.v1 import service_pb2 as operator_service
from temporalio.api.workflowservice.v1 import service_pb2 as workflow_service

from perdure.core.errors import InvalidArgument, Refusal, WrongState
from perdure.server.unary_handler import UnaryHandler, patience_within

SERVICES: tuple[ServiceDescriptor, ...] = (
    workflow_service.DESCRIPTOR.services_by_name["WorkflowService"],
    operator_service.DESCRIPTOR.services_by_name["OperatorService"],
)
_CODES = {code.value[0]: code for code in grpc.StatusCode}
# Clients refuse trailers over 8 KiB, and the text is in them twice, once percent-encoded.
_ERROR_TEXT_BYTES = 1200

Context = grpc.aio.ServicerContext[bytes, bytes]


def handlers(unary: UnaryHandler) -> list[grpc.GenericRpcHandler]:
    return [
        grpc.method_handlers_generic_handler(
            service.full_name,
            {
                method.name: grpc.unary_unary_rpc_method_handler(_handler(unary, method))
                for method in service.methods
            },
        )
        for service in SERVICES
    ]


def _handler(
    unary: UnaryHandler, method: MethodDescriptor
) -> Callable[[bytes, Any], Awaitable[bytes]]:
    request_type = message_factory.GetMessageClass(method.input_type)
    is_task_poll = method.name.startswith("Poll") and method.name.endswith("TaskQueue")
    counts = unary.metrics.calls

    async def handle(body: bytes, context: Context) -> bytes:
        reply: Any = None
        try:
            try:
                request = request_type.FromString(body)
            except DecodeError as error:
                raise InvalidArgument(f"malformed request: {error}") from None
            patience = _patience(context.time_remaining(), is_task_poll)
            about = len(body), _sdk(context) if is_task_poll else ""
            reply = await unary.call(request, patience, lambda: authorization(context), *about)
        except Refusal as refusal:
            reply = refusal.with_traceback(None)
            refuse(context, refusal)
            return b""
        finally:
            counts[request_type, type(reply)] += 1
        encoded: bytes = reply.SerializeToString()
        return encoded

    return handle


def authorization(context: Context) -> str | None:
    headers = context.invocation_metadata() or ()
    return next((str(value) for name, value in headers if name == "authorization"), None)


def _sdk(context: Context) -> str:
    headers = dict(context.invocation_metadata() or ())
    return f"{headers.get('client-name', '')!s:.100}/{headers.get('client-version', '')!s:.100}"


def _patience(seconds_left: float | None, is_task_poll: bool) -> float | None:
    if is_task_poll:
        if seconds_left is None:
            raise InvalidArgument("a task poll needs a deadline")
        if seconds_left < 2:
            raise WrongState("a task poll needs a deadline at least 2 seconds away")
    return None if seconds_left is None else patience_within(seconds_left)


def refuse(context: Context, refusal: Refusal) -> None:
    text = str(refusal).encode()[:_ERROR_TEXT_BYTES].decode(errors="ignore")
    if refusal.detail is not None:
        status = Status(code=refusal.code, message=text)
        status.details.add().Pack(refusal.detail)
        context.set_trailing_metadata((("grpc-status-details-bin", status.SerializeToString()),))
    context.set_code(_CODES[refusal.code])
    context.set_details(text)
