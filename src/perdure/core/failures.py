"""The failures that the engine itself reports, worded as Temporal words them."""

import json

from temporalio.api.common.v1 import Payload, Payloads
from temporalio.api.enums.v1 import TimeoutType
from temporalio.api.failure.v1 import Failure, ServerFailureInfo

from perdure.core import limits

START_TO_CLOSE = TimeoutType.TIMEOUT_TYPE_START_TO_CLOSE
SCHEDULE_TO_START = TimeoutType.TIMEOUT_TYPE_SCHEDULE_TO_START
SCHEDULE_TO_CLOSE = TimeoutType.TIMEOUT_TYPE_SCHEDULE_TO_CLOSE
HEARTBEAT = TimeoutType.TIMEOUT_TYPE_HEARTBEAT
TIMEOUT_NAMES = {
    START_TO_CLOSE: "StartToClose",
    SCHEDULE_TO_START: "ScheduleToStart",
    SCHEDULE_TO_CLOSE: "ScheduleToClose",
    HEARTBEAT: "Heartbeat",
}
NO_TIME_TO_RETRY = (
    "Not enough time to schedule next retry before activity ScheduleToClose timeout, "
    "giving up retrying"
)
WORKER_LOST = "activity worker was lost"
# Protobuf refuses messages nested 100 deep, and a kept failure goes inside others.
MOST_CAUSES = 60
_WRAPPER_BYTES = 64
_OUTER_CAUSES, _INNER_CAUSES = 20, 30  # that are kept of a longer chain
_LEFT_OUT = "(Further causes are left out here.)"


def timeout(kind: TimeoutType.ValueType, message: str = "") -> Failure:
    failure = Failure(message=message or f"activity {TIMEOUT_NAMES[kind]} timeout")
    failure.timeout_failure_info.timeout_type = kind
    return failure


def canceled(details: bytes, identity: str) -> Failure:
    failure = Failure(message="Activity canceled")
    failure.canceled_failure_info.identity = identity
    if details:
        failure.canceled_failure_info.details.MergeFromString(details)
    return failure


def terminated(reason: str, identity: str) -> Failure:
    failure = Failure(message=reason)
    failure.terminated_failure_info.identity = identity
    return failure


def too_large(what: str, cause: Failure | None = None, *, retry: bool = False) -> Failure:
    room = limits.RETRIED_FAILURE_BYTES - _WRAPPER_BYTES
    return Failure(
        message=f"{what} exceeds size limit.",
        server_failure_info=ServerFailureInfo(non_retryable=not retry),
        cause=None if cause is None else _cut(cause, room, MOST_CAUSES),
    )


def shortened(failure: Failure) -> Failure:
    """The failure as it is kept once another attempt follows it."""
    if failure.ByteSize() <= limits.RETRIED_FAILURE_BYTES and not is_too_deep(failure):
        return failure
    return too_large("Failure", failure, retry=True)


def condensed(failure: Failure) -> Failure:
    """One that can be stored and passed up again, with its root cause and its outer ones."""
    if failure.ByteSize() <= limits.PAYLOAD_BYTES and not is_too_deep(failure):
        return failure
    links = [Failure()]
    links[0].CopyFrom(failure)
    while links[-1].HasField("cause"):
        links.append(cause := Failure())
        cause.CopyFrom(links[-2].cause)
        links[-2].ClearField("cause")
    if len(links) > MOST_CAUSES:
        gap = links[_OUTER_CAUSES]
        gap.message, gap.stack_trace = _LEFT_OUT, ""
        gap.ClearField("encoded_attributes")
        del links[_OUTER_CAUSES + 1 : -_INNER_CAUSES]
    spare = limits.PAYLOAD_BYTES - (MOST_CAUSES + 1) * limits.RETRIED_FAILURE_BYTES
    inner = None
    for link in reversed(links):  # the root cause has the first claim to the room
        if link.ByteSize() > max(spare, limits.RETRIED_FAILURE_BYTES):
            _trim(link)
        spare -= link.ByteSize()
        if inner is not None:
            link.cause.CopyFrom(inner)
        inner = link
    return links[0]


def _trim(link: Failure) -> None:
    """Cut its text and drop its details. It stays the same kind of failure."""
    cut = _cut(link, limits.RETRIED_FAILURE_BYTES - 2 * _WRAPPER_BYTES, 0)
    link.message, link.stack_trace = f"{cut.message} (cut: it was too large)", cut.stack_trace
    link.ClearField("encoded_attributes")
    if kind := link.WhichOneof("failure_info"):
        info = getattr(link, kind)
        for field, value in info.ListFields():
            if isinstance(value, Payloads):
                info.ClearField(field.name)


def unwrapped(failure: Failure) -> Failure:
    """What is left of the worker's own failure, if it had to be cut."""
    is_wrapper = failure.HasField("server_failure_info") and failure.HasField("cause")
    return failure.cause if is_wrapper else failure


def headline(failure: Failure) -> str:
    failure = unwrapped(failure)
    text = failure.message
    if handlers := failure.nexus_handler_failure_info.type:
        text = text or headline(failure.cause)
    return ": ".join(filter(None, (failure.application_failure_info.type or handlers, text)))


def is_too_deep(failure: Failure, causes: int = MOST_CAUSES) -> bool:
    return failure.HasField("cause") and (not causes or is_too_deep(failure.cause, causes - 1))


def _cut(failure: Failure, room: int, causes: int) -> Failure:
    def take(text: str, most: int, *, from_end: bool = False) -> str:
        nonlocal room
        raw = text.encode()
        size = max(0, min(len(raw), most, room))
        room -= size
        return (raw[len(raw) - size :] if from_end else raw[:size]).decode(errors="ignore")

    room -= 32  # field tags and lengths
    cut = Failure(source=take(failure.source, 64))
    if failure.HasField("application_failure_info"):
        info = failure.application_failure_info
        cut.application_failure_info.type = take(info.type, 256)
        cut.application_failure_info.non_retryable = info.non_retryable
    cut.message = take(failure.message, room // 2)
    # A Python traceback ends with the frame that raised; other languages begin with it.
    is_python = failure.stack_trace.lstrip().startswith(("File ", "Traceback"))
    cut.stack_trace = take(failure.stack_trace, room, from_end=is_python)
    if failure.HasField("cause") and room > 256 and causes:
        cut.cause.CopyFrom(_cut(failure.cause, room, causes - 1))
    return cut


def text_details(text: str) -> bytes:
    data = json.dumps(text, ensure_ascii=False).encode()
    payload = Payload(metadata={"encoding": b"json/plain"}, data=data)
    return Payloads(payloads=[payload]).SerializeToString()
