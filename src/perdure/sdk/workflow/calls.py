"""The steps that call a function: an activity, a local activity, or a child workflow."""

import asyncio
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from temporalio.api.command.v1 import Command, ScheduleActivityTaskCommandAttributes
from temporalio.api.common.v1 import Header, Payload, Payloads
from temporalio.api.enums.v1 import CommandType, EventType, ParentClosePolicy, WorkflowIdReusePolicy
from temporalio.api.failure.v1 import Failure
from temporalio.api.sdk.v1 import UserMetadata

from perdure.core import failures as engine_failures
from perdure.core import value_store
from perdure.core.errors import InvalidArgument
from perdure.core.options import Options
from perdure.core.payloads import NAME
from perdure.core.time import SECOND
from perdure.core.workflow.commands.forms import ScheduleActivity
from perdure.core.workflow.compact import ActivityScheduled, Event, attributes_of
from perdure.sdk.converter import failures, values
from perdure.sdk.definitions import call_headers, options
from perdure.sdk.definitions.carrying import Carry
from perdure.sdk.definitions.functions import Function, Operation
from perdure.sdk.event_loop.loop import Stopping
from perdure.sdk.event_loop.rules import Rules
from perdure.sdk.event_loop.sites import Site
from perdure.sdk.workflow import progress
from perdure.sdk.workflow.steps import Cancellation, Owner, Step

_ON_PARENT_CLOSE = {
    "terminate": ParentClosePolicy.PARENT_CLOSE_POLICY_TERMINATE,
    "cancel": ParentClosePolicy.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
    "abandon": ParentClosePolicy.PARENT_CLOSE_POLICY_ABANDON,
}
_CHILD_IF_EXISTS = {
    "fail": WorkflowIdReusePolicy.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
    "replace": WorkflowIdReusePolicy.WORKFLOW_ID_REUSE_POLICY_TERMINATE_IF_RUNNING,
}


class Caller(Owner, Protocol):
    """What a call needs of its run."""

    namespace: str
    seed: str
    rules: Rules
    calls: "dict[Call, None]"
    carry: Carry
    carried: Header | None
    mapped: int
    reads_inputs: bool

    def add_carried(self, header: Header) -> None: ...


class InputNeeded(Exception):
    """A call differs from its event's digest. Whether it is the same call takes the whole input."""


class Call(Step):
    run: Caller
    attempt = 1
    is_cancelling = False
    is_clean_up = False  # it is awaited while the run's cancellation is being handled
    id: str
    input: Payloads
    header: Header | None = None
    _delay: Any = None

    def __init__(
        self,
        run: Caller,
        function: Function[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        site: Site,
    ) -> None:
        self.run = run
        self.function = function
        self.site = site
        if function.given.get("debounce") is not None:
            raise InvalidArgument(f"{function.name} is debounced, so only a client can start it")
        self.shared_header = function.shared_header()
        if ignored := function.given.get("replay_ignores"):
            places = function.signature.places_of("replay_ignores", ignored)
            self.shared_header += call_headers.ignoring(*places)
        if (map := progress.current.get()) is not None:
            run.mapped += 1
            self.shared_header += call_headers.MAP_ITEM if map.is_folded else b""
        if run.carried is not None or run.carry.variables:
            self.header = Header()
            run.add_carried(self.header)
        self._prepare(run.next_id())
        self.size = self._encode(args, kwargs)
        if "limit" in function.given and not function.given.get("local"):
            self.header = self.header or Header()
            function.add_limits(self, args, kwargs)
        run.calls[self] = None
        if delay := function.scheduling.start_delay:
            self._delay = run.loop.call_later(delay / SECOND, self._begin)
        else:
            self._begin()

    def _prepare(self, number: str) -> None:
        """Set `id` and `input`."""
        raise NotImplementedError

    def _encode(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> int:
        return self.function.signature.encode(self.input, args, kwargs)

    def _begin(self) -> None:
        self.run.outbox.add(self)

    def _ask_to_stop(self) -> None:
        raise NotImplementedError

    def label(self) -> str:
        return f"runs {self.lane} {show_call(self.function.name, self.input)}"

    def is_same(self, name: str, recorded: Payloads) -> bool:
        if name != self.function.name:
            return False
        return recorded == self.input or self.function.signature.is_same_call(
            recorded, self.input, self.function.given.get("replay_ignores", ())
        )

    def end(self, result: Payloads | None = None, error: Any = None) -> None:
        self.run.calls.pop(self, None)
        super().end(result, error)

    def fail(self, failure: Failure, stop: int = 0) -> None:
        kind, name = self.function.kind, self.function.name
        self.end(error=failures.of_step(failure, kind, name, self.id, self.attempt, stop))

    def cancel(self) -> None:
        if self.is_over or self.is_cancelling:
            return
        self.is_cancelling = True
        if self.is_sent:
            self._ask_to_stop()
            return
        if self._delay is not None:
            self._delay.cancel()
        self.fail(engine_failures.canceled(b"", ""))

    async def outcome(self) -> Any:
        if not self.is_over:
            try:
                await self.ended()
            except asyncio.CancelledError:
                await self.give_up()
                raise
        if self.error is not None:
            raise self.error
        assert self.result is not None
        return self.function.signature.result(values.first(self.result))

    async def give_up(self) -> None:
        """By default this waits, so that compensation cannot overtake the work it undoes."""
        on_cancel = self.function.given.get("on_cancel", "wait")
        if on_cancel != "abandon":
            self.cancel()
        if on_cancel == "wait":
            await self.ended(Stopping if self.run.rules is Rules.ORDERED else asyncio.Future)


class ActivityCall(Call):
    lane = "activity"
    event_type = EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED

    def _prepare(self, number: str) -> None:
        self.id, self.input = self.function.given.get("id") or number, Payloads()

    def as_command(self) -> ScheduleActivity:
        function, metadata = self.function, None
        shared = _shared_attributes(function.name, function.scheduling, self.shared_header)
        if summary := function.given.get("summary"):
            metadata = UserMetadata(summary=options.summary_payload(summary))
        return ScheduleActivity(self.id, shared, self.input, self.header, metadata)

    def matches(self, event: Event) -> bool:
        assert isinstance(event, ActivityScheduled)
        recorded = Payloads.FromString(event.input)
        if recorded == self.input:
            return event.type == self.function.name
        if value_store.is_reference(recorded) and not self.run.reads_inputs:
            if event.type == self.function.name and value_store.stands_for(recorded, self.input):
                return True
            raise InputNeeded
        return self.is_same(event.type, recorded)

    def _ask_to_stop(self) -> None:
        command = Command(command_type=CommandType.COMMAND_TYPE_REQUEST_CANCEL_ACTIVITY_TASK)
        command.request_cancel_activity_task_command_attributes.scheduled_event_id = self.event_id
        Cancellation.send(self, command, EventType.EVENT_TYPE_ACTIVITY_TASK_CANCEL_REQUESTED)


@functools.lru_cache(maxsize=2048)
def _shared_attributes(name: str, scheduling: Options, header: bytes) -> bytes:
    fields: Any = {field.name: value for field, value in scheduling.to_proto().ListFields()}
    fields.pop("start_delay", None)
    fields["activity_type"] = {"name": name}
    return ScheduleActivityTaskCommandAttributes(
        **fields, **call_headers.field(header)
    ).SerializeToString()


class OperationCall(Call):
    lane = "operation"
    event_type = EventType.EVENT_TYPE_NEXUS_OPERATION_SCHEDULED
    function: Operation[..., Any]

    def _prepare(self, number: str) -> None:
        self.id = number
        self.command = Command(command_type=CommandType.COMMAND_TYPE_SCHEDULE_NEXUS_OPERATION)
        options.add_summary(self.command, self.function.given)

    def _encode(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> int:
        asked = self.command.schedule_nexus_operation_command_attributes
        self.input = self.function.fill(asked, args, kwargs)
        return self.input.ByteSize()

    def matches(self, event: Event) -> bool:
        """Its endpoint may differ, since that says only where the service is."""
        recorded = attributes_of(event)
        is_same_service = recorded.service == self.function.given["service"]
        return is_same_service and self.is_same(
            recorded.operation, Payloads(payloads=[recorded.input])
        )

    def fail(self, failure: Failure, stop: int = 0) -> None:
        self.end(error=failures.of_operation(failure, self.function.name, self.id))

    def _ask_to_stop(self) -> None:
        command = Command(command_type=CommandType.COMMAND_TYPE_REQUEST_CANCEL_NEXUS_OPERATION)
        command.request_cancel_nexus_operation_command_attributes.scheduled_event_id = self.event_id
        Cancellation.send(self, command, EventType.EVENT_TYPE_NEXUS_OPERATION_CANCEL_REQUESTED)


class ChildCall(Call):
    lane = "workflow"
    event_type = EventType.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_INITIATED
    run_id = ""

    def _prepare(self, number: str) -> None:
        given = self.function.given
        if_exists = given.get("if_exists", "fail")
        if if_exists not in _CHILD_IF_EXISTS or "signal" in given:
            raise InvalidArgument(
                f"{self.function.name} cannot be a child with if_exists={if_exists!r} or "
                "with_signal(), since a child is always a new run"
            )
        self.id = given.get("id") or f"{self.run.seed}-{number}"
        fields: Any = (
            options.workflow_fields(given)
            | call_headers.field(self.shared_header + (self.header or Header()).SerializeToString())
            | {
                "namespace": self.run.namespace,
                "workflow_id": self.id,
                "workflow_id_reuse_policy": _CHILD_IF_EXISTS[if_exists],
                "parent_close_policy": _ON_PARENT_CLOSE[given.get("on_parent_close", "terminate")],
            }
        )
        self.command = Command(
            command_type=CommandType.COMMAND_TYPE_START_CHILD_WORKFLOW_EXECUTION,
            start_child_workflow_execution_command_attributes=fields,
        )
        options.add_summary(self.command, given)
        self.input = self.command.start_child_workflow_execution_command_attributes.input
        self.start = Step(self.run, self.command, 0, "")  # ends once the child exists, or cannot

    def matches(self, event: Event) -> bool:
        recorded = attributes_of(event)
        self.id = recorded.workflow_id
        return self.is_same(recorded.workflow_type.name, recorded.input)

    def on_started(self, run_id: str) -> None:
        self.run_id = run_id
        self.start.end()
        if self.is_cancelling:
            self._ask_to_stop()

    def end(self, result: Payloads | None = None, error: Any = None) -> None:
        super().end(result, error)
        if not self.start.is_over:
            self.start.end(error=error)

    def _ask_to_stop(self) -> None:
        if self.run_id:
            command = cancel_command(self.run.namespace, self.id, is_child=True)
            Cancellation.send(self, command, CANCEL_INITIATED)


CANCEL_INITIATED = EventType.EVENT_TYPE_REQUEST_CANCEL_EXTERNAL_WORKFLOW_EXECUTION_INITIATED


def cancel_command(namespace: str, id: str, *, is_child: bool) -> Command:
    kind = CommandType.COMMAND_TYPE_REQUEST_CANCEL_EXTERNAL_WORKFLOW_EXECUTION
    command = Command(command_type=kind)
    target = command.request_cancel_external_workflow_execution_command_attributes
    target.namespace, target.workflow_id, target.child_workflow_only = namespace, id, is_child
    return command


def show_call(name: str, input: Payloads) -> str:
    return f"{name}({', '.join(map(_show_argument, input.payloads))})"


def _show_argument(payload: Payload) -> str:
    text = payload.data[:800].decode(errors="replace") or "null"
    name = payload.metadata.get(NAME, b"").decode(errors="replace")
    kinds = ", ".join(sorted(values.identities(payload)))
    shown = (text if len(text) < 200 else text[:200] + "…") + (kinds and f" as {kinds:.200}")
    return f"{name}={shown}" if name else shown
