"""What a failure handler is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from temporalio.api.common.v1 import Payload, Payloads
from temporalio.api.failure import v1 as proto

from perdure.core import payloads
from perdure.protocol.messages import Kind
from perdure.sdk.converter import failures, values
from perdure.sdk.converter.reader import Source


@dataclass(frozen=True)
class Failure:
    """An execution that has failed or timed out for good."""

    name: str  # of its function
    id: str
    error: str
    arguments: dict[str, Any] = field(default_factory=dict)
    kind: Kind = "activity"
    run_id: str = ""
    workflow_id: str | None = None  # that it was a step or a child of
    attempts: int = 1
    timed_out: bool = False
    type: str = ""  # the name of the exception's class
    traceback: str = ""
    details: Any = None  # a Fail's or, after a timeout, the last heartbeat's


def read(given: Sequence[Payload]) -> Failure:
    """From a handler's input, as the engine makes it."""
    facts = msgspec.json.decode(given[0].data)
    failure = proto.Failure.FromString(given[0].metadata[payloads.FAILURE])
    error = failures.to_error(
        failure, facts["name"], facts["id"], facts["attempts"], 0, facts["kind"]
    )
    facts |= {"error": error._headline, "type": error.type, "traceback": error.traceback}
    return Failure(**facts, details=error.details, arguments=arguments_of(given[1:], "function"))


def arguments_of(given: Sequence[Payload], source: Source = "caller") -> dict[str, Any]:
    """By parameter name or, where the caller sent none, by place from "0"."""
    found = {}
    for place, one in enumerate(given):
        if payloads.OMITTED not in one.metadata:
            name = one.metadata.get(payloads.NAME, b"").decode(errors="replace") or str(place)
            found[name] = values.peek(Payloads(payloads=[one]), source)
    return found
