"""Starting a standalone activity."""

import uuid
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from temporalio.api.common.v1 import Payloads, SearchAttributes
from temporalio.api.enums.v1 import ActivityIdConflictPolicy, ActivityIdReusePolicy
from temporalio.api.workflowservice.v1 import (
    StartActivityExecutionRequest,
    StartActivityExecutionResponse,
)

from perdure.core import declaring, ids, limits, search_attributes
from perdure.core.activity import controls, starting
from perdure.core.activity.state import Activity, ActivityInput
from perdure.core.errors import AlreadyExists, InvalidArgument
from perdure.core.nexus import callbacks
from perdure.core.options import Options, read_options
from perdure.core.workflow.starting import PREDEFINED_ATTRIBUTES, new_run_id
from perdure.engine import Batch, Operation
from perdure.protocol import messages
from perdure.service import envelopes, lookup, repeated
from perdure.service.activities import reads
from perdure.service.callers import value_limit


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
    envelope: envelopes.Envelope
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
        shape, envelope = self.shape, self.shape.envelope
        registered = lookup.open_namespace(batch, shape.namespace).search_attributes
        if envelope.callbacks:
            envelope.check_allowed(batch)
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
            return envelope.attach_on_conflict(batch, latest, self.request_id), False
        about = shape.namespace, self.id, shape.type, self.request_id, shape.options, self.input
        more: dict[str, Any] = {"search_attributes": attributes} if attributes else {}
        if envelope.links:
            more["links"] = envelope.links
        if envelope.callbacks:
            run_id = run_id or new_run_id(batch)
            attached = ids.key_of(run_id), 0, envelope.callbacks, self.request_id
            more["callbacks"] = callbacks.attach(batch, shape.namespace, *attached)
        return starting.begin(batch, *about, self.declared, latest, run_id, **more), True


@repeated.cached("activity_id", "request_id", "input", "header")
def _shape_of(request: StartActivityExecutionRequest) -> _Shape:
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
        envelopes.read(request),
        request.id_reuse_policy,
        request.id_conflict_policy,
    )
