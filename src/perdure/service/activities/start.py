"""Starting a standalone activity."""

import uuid
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from msgspec.structs import replace
from temporalio.api.common.v1 import Payloads, SearchAttributes
from temporalio.api.enums.v1 import ActivityIdConflictPolicy, ActivityIdReusePolicy
from temporalio.api.workflowservice.v1 import (
    StartActivityExecutionRequest,
    StartActivityExecutionResponse,
)

from perdure.core import declaring, limits, search_attributes
from perdure.core.activity import controls, starting
from perdure.core.activity.state import Activity, ActivityInput
from perdure.core.errors import AlreadyExists, InvalidArgument, WrongState
from perdure.core.options import Options, read_options
from perdure.core.workflow.starting import PREDEFINED_ATTRIBUTES
from perdure.engine import Batch, Operation
from perdure.protocol import messages
from perdure.service import lookup, repeated
from perdure.service.activities import reads
from perdure.service.callers import value_limit

_MOST_LINKS_IN_ALL = 100


def start_activity(request: StartActivityExecutionRequest) -> Operation:
    start = Start.of(request)

    def step(batch: Batch) -> StartActivityExecutionResponse:
        activity, is_new = start.apply(batch)
        return start.reply(activity.run_id, is_new)

    return start.operation(step)


def run_activity(request: messages.RunActivity) -> Operation:
    start = Start.of(request.start)
    return start.operation(start.run)


def start_activities(request: messages.StartActivities) -> Operation:
    if len(request.calls) > messages.MOST_STARTS:
        raise InvalidArgument(f"one request can start {messages.MOST_STARTS:,} activities")
    shapes = [_shape_of(one) for one in request.shapes]
    if any(shape.namespace != request.namespace for shape in shapes):
        raise InvalidArgument("these starts are for several namespaces")
    shared_headers, starts = [one.header.SerializeToString() for one in request.shapes], []
    try:
        for one in request.calls:
            Payloads.FromString(one.input)
            header = shared_headers[one.shape] + one.header
            id = one.id or one.request_id
            starts.append(Start(shapes[one.shape], id, one.request_id, one.input, header))
    except (DecodeError, IndexError):
        raise InvalidArgument("a start is malformed") from None

    def step(batch: Batch) -> messages.StartedActivities:
        batch.expect_latest(Activity, request.namespace, [start.id for start in starts])
        reply = messages.StartedActivities([], {})
        for start in starts:
            try:
                reply.run_ids.append(start.apply(batch)[0].run_id)
            except AlreadyExists as refusal:
                reply.refused[len(reply.run_ids)] = str(refusal)
                reply.run_ids.append(getattr(refusal.detail, "run_id", ""))
        return reply

    return Operation(step, size=sum(start.input.size() for start in starts))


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


class Start:
    """A checked request to start an activity."""

    __slots__ = ("declared", "id", "input", "request_id", "shape")

    def __init__(
        self, shape: _Shape, id: str, request_id: str, input: bytes, header: bytes
    ) -> None:
        self.shape, self.id = shape, limits.check_name("activity id", id)
        self.request_id = limits.check_text("request id", request_id) or str(uuid.uuid4())
        limits.check_size("input", len(input), value_limit())
        limits.check_size("header", len(header))
        self.declared = declaring.asked_in(header) if header else None
        self.input = ActivityInput(input, header, shape.user_metadata)

    @classmethod
    def of(cls, request: StartActivityExecutionRequest) -> "Start":
        encoded = request.input.SerializeToString(), request.header.SerializeToString()
        return cls(_shape_of(request), request.activity_id, request.request_id, *encoded)

    def operation(self, step: Any) -> Operation:
        return Operation(step, (Activity, self.shape.namespace, self.id), self.input.size())

    def reply(self, run_id: str, is_new: bool) -> StartActivityExecutionResponse:
        reply = StartActivityExecutionResponse(run_id=run_id, started=is_new)
        link = reply.link.activity
        link.namespace, link.activity_id, link.run_id = self.shape.namespace, self.id, run_id
        return reply

    def run(self, batch: Batch) -> Any:
        return reads.outcome(self.apply(batch)[0])

    def apply(self, batch: Batch, run_id: str = "") -> tuple[Activity, bool]:
        """The run that answers this start, and whether it is new."""
        shape = self.shape
        registered = lookup.namespace(batch, shape.namespace).search_attributes
        attributes = b""
        if shape.search_attributes is not None:
            attributes = search_attributes.checked(
                shape.search_attributes, PREDEFINED_ATTRIBUTES | registered
            )
        latest = batch.latest(Activity, shape.namespace, self.id)
        if (
            latest is not None
            and not latest.superseded
            and controls.serves_start(latest, self.request_id, shape.reuse, shape.conflict)
        ):
            return self._attach_links(batch, latest), False
        about = shape.namespace, self.id, shape.type, self.request_id, shape.options, self.input
        more: dict[str, Any] = {"search_attributes": attributes} if attributes else {}
        if shape.links:
            more["links"] = shape.links
        return starting.begin(batch, *about, self.declared, latest, run_id, **more), True

    def _attach_links(self, batch: Batch, activity: Activity) -> Activity:
        links = tuple(dict.fromkeys(activity.links + self.shape.links))
        if self.shape.attaches_links and links != activity.links:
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
