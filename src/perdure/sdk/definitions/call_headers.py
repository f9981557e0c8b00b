"""What all the calls of a function have in their header: its origin, and its failure handler."""

import functools
from collections.abc import Mapping
from typing import Any

from temporalio.api.common.v1 import Header, Payload
from temporalio.api.workflowservice.v1 import (
    StartActivityExecutionRequest,
    StartWorkflowExecutionRequest,
)

from perdure.core import headers, routes
from perdure.core.errors import InvalidArgument
from perdure.core.options import Options
from perdure.core.time import duration
from perdure.sdk.definitions import options

# The engine starts a handler, under an id of its own, and has no codec.
_NOT_OF_HANDLERS = (
    "id",
    "memo",
    "search_attributes",
    "summary",
    "cron",
    "signal",
    "debounce",
    "local",
)


@functools.lru_cache(maxsize=2048)
def shared(origin: str, handler: bytes | None, is_debounced: bool) -> bytes:
    header = Header()
    if origin:
        header.fields[routes.HEADER].CopyFrom(_plain(origin.encode()))
    if handler is not None:
        header.fields[headers.ON_FAILURE].MergeFromString(handler)
    if is_debounced:
        header.fields[headers.DEBOUNCE].CopyFrom(_plain(b""))
    return header.SerializeToString(deterministic=True)


def _plain(data: bytes) -> Payload:
    return Payload(metadata={"encoding": b"binary/plain"}, data=data)


NO_HANDLER = _plain(b"").SerializeToString()
MAP_ITEM = Header(fields={headers.MAP_ITEM: _plain(b"")}).SerializeToString()


@functools.lru_cache(maxsize=256)
def ignoring(*places: int) -> bytes:
    return Header(fields={headers.IGNORED: _plain(bytes(places))}).SerializeToString()


def field(header: bytes) -> dict[str, Any]:
    """For a request or a command."""
    return {"header": Header.FromString(header)} if header else {}


def check_handler(given: Mapping[str, Any]) -> None:
    if others := [name for name in _NOT_OF_HANDLERS if given.get(name)]:
        raise InvalidArgument(
            f"{given['name']} has {others[0]}=, so it cannot be a failure handler"
        )


def handler(kind: str, given: Mapping[str, Any], scheduling: Options, header: bytes) -> bytes:
    """The payload that holds its start."""
    start: Any
    if kind == "workflow":
        start = StartWorkflowExecutionRequest(**options.workflow_fields(given), **field(header))
        start.workflow_start_delay.CopyFrom(duration(scheduling.start_delay))
    else:
        fields = {one.name: value for one, value in scheduling.to_proto().ListFields()}
        start = StartActivityExecutionRequest(**fields, **field(header))
        start.activity_type.name = given["name"]
    metadata = {"encoding": b"binary/protobuf", "messageType": start.DESCRIPTOR.full_name.encode()}
    return Payload(
        metadata=metadata, data=start.SerializeToString(deterministic=True)
    ).SerializeToString(deterministic=True)
