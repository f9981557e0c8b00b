"""Handlers' errors, and failures in Nexus's own form, which HTTP and older SDKs use."""

import base64
from contextlib import suppress
from typing import Any

import msgspec
from google.protobuf import json_format
from temporalio.api.enums.v1 import NexusHandlerErrorRetryBehavior as Retrying
from temporalio.api.failure.v1 import Failure
from temporalio.api.nexus import v1 as nexus

from perdure.core import failures
from perdure.core.errors import InvalidArgument

_TEMPORALS = Failure.DESCRIPTOR.full_name
_HANDLERS = "nexus.HandlerError"
_OPERATIONS = "nexus.OperationError"
_FINAL = {
    "BAD_REQUEST",
    "CONFLICT",
    "NOT_FOUND",
    "NOT_IMPLEMENTED",
    "UNAUTHENTICATED",
    "UNAUTHORIZED",
}
RETRY_BEHAVIORS = {
    None: Retrying.NEXUS_HANDLER_ERROR_RETRY_BEHAVIOR_UNSPECIFIED,
    True: Retrying.NEXUS_HANDLER_ERROR_RETRY_BEHAVIOR_RETRYABLE,
    False: Retrying.NEXUS_HANDLER_ERROR_RETRY_BEHAVIOR_NON_RETRYABLE,
}


class WireFailure(msgspec.Struct, omit_defaults=True, rename="camel"):
    """As JSON."""

    message: str = ""
    stack_trace: str = ""
    metadata: dict[str, str] | None = None
    details: Any = None
    cause: "WireFailure | None" = None


def of_handler(type: str, message: str, cause: Failure | None = None, retry: int = 0) -> Failure:
    info: Any = {"type": type, "retry_behavior": retry}
    return Failure(message=message, nexus_handler_failure_info=info, cause=cause)


def retry_override(failure: Failure) -> bool | None:
    behavior = failure.nexus_handler_failure_info.retry_behavior
    return next((retries for retries, one in RETRY_BEHAVIORS.items() if one == behavior), None)


def is_retryable(failure: Failure) -> bool:
    if not failure.HasField("nexus_handler_failure_info"):
        return not failure.application_failure_info.non_retryable
    override = retry_override(failure)
    return failure.nexus_handler_failure_info.type not in _FINAL if override is None else override


def as_application_failure(failure: Failure) -> Failure:
    """As a callback's description shows a handler's error."""
    text = failure.message or failure.cause.message
    flat = Failure(message=f"handler error ({failure.nexus_handler_failure_info.type}): {text}")
    flat.application_failure_info.non_retryable = not is_retryable(failure)
    return flat


def as_canceled(failure: Failure) -> Failure:
    """SDKs know a cancellation by the kind of its failure."""
    if failure.HasField("canceled_failure_info"):
        return failure
    canceled = Failure()
    canceled.CopyFrom(failure)
    canceled.canceled_failure_info.SetInParent()
    return canceled


def too_large(what: str) -> Failure:
    failure = Failure(message=f"{what} exceeds size limit")
    failure.application_failure_info.type = "CallError"
    failure.application_failure_info.non_retryable = True
    return failure


def from_proto(failure: nexus.Failure) -> Failure:
    return from_wire(_wire_of(failure))


def _wire_of(failure: nexus.Failure) -> WireFailure:
    try:
        details = msgspec.json.decode(failure.details or b"null")
    except (msgspec.DecodeError, RecursionError):
        raise InvalidArgument("a failure's details must be JSON") from None
    cause = _wire_of(failure.cause) if failure.HasField("cause") else None
    return WireFailure(
        failure.message, failure.stack_trace, dict(failure.metadata) or None, details, cause
    )


def from_wire(wire: WireFailure, causes: int = failures.MOST_CAUSES) -> Failure:
    failure = Failure()
    with suppress(json_format.Error, TypeError, ValueError, AttributeError):  # it is kept as data
        failure = _of_known_type((wire.metadata or {}).get("type"), wire.details)
    if not failure.ByteSize() and (wire.metadata or wire.details is not None):
        rest = WireFailure(metadata=wire.metadata, details=wire.details)
        failure.application_failure_info.type = "NexusFailure"
        failure.application_failure_info.details.payloads.add(
            metadata={"encoding": b"json/plain"}, data=msgspec.json.encode(rest)
        )
    failure.message, failure.stack_trace = wire.message, wire.stack_trace
    if wire.cause is not None and causes:
        failure.cause.CopyFrom(from_wire(wire.cause, causes - 1))
    return failure


def _of_known_type(type: str | None, details: Any) -> Failure:
    failure = Failure()
    if type == _TEMPORALS:
        json_format.ParseDict(details, failure, ignore_unknown_fields=True)
    elif type == _HANDLERS:
        retry = RETRY_BEHAVIORS.get(details.get("retryableOverride"), 0)
        failure = of_handler(details.get("type"), "", retry=retry)
        if hidden := details.get("encodedAttributes"):
            json_format.Parse(base64.urlsafe_b64decode(f"{hidden}=="), failure.encoded_attributes)
    elif type == _OPERATIONS and details.get("state") == "canceled":
        failure.canceled_failure_info.SetInParent()
    elif type == _OPERATIONS:
        failure.application_failure_info.type = "OperationError"
        failure.application_failure_info.non_retryable = True
    return failure


def unwrapped(wire: WireFailure) -> WireFailure:
    """Temporal's server wraps an operation's failure only to carry its state."""
    is_wrapper = (wire.metadata or {}).get("unwrap-error") == "true"
    return wire.cause if is_wrapper and wire.cause else wire


def to_wire(failure: Failure) -> WireFailure:
    bare = Failure()
    bare.CopyFrom(failure)
    for name in ("message", "stack_trace", "cause"):
        bare.ClearField(name)
    type, details = _TEMPORALS, json_format.MessageToDict(bare)
    if failure.HasField("nexus_handler_failure_info"):
        hidden = details.get("encodedAttributes")
        type, details = _HANDLERS, {"type": failure.nexus_handler_failure_info.type}
        if (override := retry_override(failure)) is not None:
            details["retryableOverride"] = override
        if hidden:
            encoded = base64.urlsafe_b64encode(msgspec.json.encode(hidden))
            details["encodedAttributes"] = encoded.decode().rstrip("=")
    cause = to_wire(failure.cause) if failure.HasField("cause") else None
    return WireFailure(failure.message, failure.stack_trace, {"type": type}, details, cause)
