"""Starting a standalone activity."""

import uuid
from typing import Any, NamedTuple

from msgspec.structs import replace
from temporalio.api.common.v1 import SearchAttributes
from temporalio.api.enums.v1 import ActivityIdConflictPolicy, ActivityIdReusePolicy
from temporalio.api.workflowservice.v1 import (
    StartActivityExecutionRequest,
    StartActivityExecutionResponse,
)

from perdure.core import declaring, ids, limits, search_attributes
from perdure.core.activity import controls, rows
from perdure.core.activity.state import Activity, ActivityInput
from perdure.core.errors import InvalidArgument, WrongState
from perdure.core.options import Options, read_options
from perdure.core.workflow.starting import PREDEFINED_ATTRIBUTES
from perdure.engine import Batch, Operation
from perdure.protocol import messages
from perdure.service import lookup, repeated
from perdure.service.activities import reads
from perdure.service.callers import value_limit

_MOST_LINKS_IN_ALL = 100


def start_activity(request: StartActivityExecutionRequest) -> Operation:
    start = _Start(request)

    def step(batch: Batch) -> StartActivityExecutionResponse:
        activity, is_new = start.apply(batch)
        reply = StartActivityExecutionResponse(run_id=activity.run_id, started=is_new)
        link = reply.link.activity
        link.namespace, link.activity_id = activity.namespace, activity.id
        link.run_id = activity.run_id
        return reply

    return start.operation(step)


def run_activity(request: messages.RunActivity) -> Operation:
    start = _Start(request.start)
    return start.operation(start.run)


class _Shape(NamedTuple):
    """The checked parts of a start that many calls have in common."""

    namespace: str
    type: str
    options: Options
    user_metadata: bytes
    search_attributes: SearchAttributes | None
    links: tuple[bytes, ...]
    attaches_links: bool
    reuse: int
    conflict: int


class _Start:
    __slots__ = ("_declared", "_id", "_input", "_request_id", "_shape")

    def __init__(self, request: StartActivityExecutionRequest) -> None:
        self._id = limits.check_name("activity id", request.activity_id)
        self._request_id = limits.check_text("request id", request.request_id) or str(uuid.uuid4())
        input = request.input.SerializeToString()
        limits.check_size("input", len(input), value_limit())
        self._shape = shape = _shape_of(request)
        header, self._declared = b"", None
        if request.HasField("header"):
            limits.check_size("header", len(header := request.header.SerializeToString()))
            self._declared = declaring.asked_in(header)
        self._input = ActivityInput(input, header, shape.user_metadata)

    def operation(self, step: Any) -> Operation:
        return Operation(step, (Activity, self._shape.namespace, self._id), self._input.size())

    def run(self, batch: Batch) -> Any:
        return reads.outcome(self.apply(batch)[0])

    def apply(self, batch: Batch) -> tuple[Activity, bool]:
        """The run that answers this start, and whether it is new."""
        shape, now = self._shape, batch.now
        registered = lookup.namespace(batch, shape.namespace).search_attributes
        attributes = b""
        if shape.search_attributes is not None:
            attributes = search_attributes.checked(
                shape.search_attributes, PREDEFINED_ATTRIBUTES | registered
            )
        latest = batch.latest(Activity, shape.namespace, self._id)
        if (
            latest is not None
            and not latest.superseded
            and controls.serves_start(latest, self._request_id, shape.reuse, shape.conflict)
        ):
            return self._attach_links(batch, latest), False
        key = batch.new_key()
        activity = Activity(
            key,
            shape.namespace,
            self._id,
            ids.make_run_id(key, batch.now, batch.chance),
            latest.generation + 1 if latest else 1,
            shape.type,
            self._request_id,
            shape.options,
            rows.keep_input(batch, key, self._input),
            created_at=now,
            updated_at=now,
            due_at=now + shape.options.start_delay,
            search_attributes=attributes,
            links=shape.links,
            counters=declaring.declare(batch, shape.namespace, self._declared)
            if self._declared
            else (),
            origin=self._declared.origin if self._declared else "",
        )
        batch.put_latest(activity)
        if latest is not None:
            controls.note_next_run(batch, latest, activity)
        return activity, True

    def _attach_links(self, batch: Batch, activity: Activity) -> Activity:
        links = tuple(dict.fromkeys(activity.links + self._shape.links))
        if self._shape.attaches_links and links != activity.links:
            if len(links) > _MOST_LINKS_IN_ALL:
                raise WrongState(f"an activity can have at most {_MOST_LINKS_IN_ALL} links")
            activity = replace(activity, links=links)
            batch.put(activity)
        return activity


def check_envelope(request: Any) -> None:
    """What comes with any start."""
    metadata = request.user_metadata
    limits.check_size("summary", metadata.summary.ByteSize(), limits.SUMMARY_BYTES)
    limits.check_size("details", metadata.details.ByteSize(), limits.DETAILS_BYTES)
    if getattr(request, "completion_callbacks", None):
        raise InvalidArgument("completion callbacks are not supported")
    check_links(request.links)


def check_links(links: Any) -> None:
    if len(links) > limits.LINKS:
        raise InvalidArgument(f"a request can have at most {limits.LINKS} links")
    for link in links:
        limits.check_size("link", link.ByteSize(), limits.LINK_BYTES)


@repeated.cached("activity_id", "request_id", "input", "header")
def _shape_of(request: StartActivityExecutionRequest) -> _Shape:
    limits.check_text("identity", request.identity)
    check_envelope(request)
    if request.id_reuse_policy not in ActivityIdReusePolicy.values():
        raise InvalidArgument(f"unknown id reuse policy {request.id_reuse_policy}")
    if request.id_conflict_policy not in ActivityIdConflictPolicy.values():
        raise InvalidArgument(f"unknown id conflict policy {request.id_conflict_policy}")
    return _Shape(
        limits.check_name("namespace", request.namespace),
        limits.check_name("activity type", request.activity_type.name),
        read_options(request, request.start_delay),
        request.user_metadata.SerializeToString(),
        request.search_attributes if request.search_attributes.indexed_fields else None,
        tuple(link.SerializeToString() for link in request.links),
        request.on_conflict_options.attach_links,
        request.id_reuse_policy,
        request.id_conflict_policy,
    )
