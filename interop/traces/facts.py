"""Reduces replies to flat facts that two servers can agree on, such as `describe.info.attempt`."""

from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import grpc
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp
from google.rpc.status_pb2 import Status
from temporalio.api.errordetails import v1 as errordetails

from interop.traces.steps import REQUEST_IDS
from interop.traces.timers import seconds

Facts = dict[str, Any]
Reply = Message | grpc.aio.AioRpcError

PRESENT = "present"
# Each server has its own values for these.
OPAQUE = {
    "task_token",
    "long_poll_token",
    "next_page_token",
    "execution_duration",
    "state_size_bytes",
    "state_transition_count",
}
# Depends on load: two Temporal servers disagree on it.
ADVICE = {"poller_scaling_decision"}
# Deadlines, each with the time that it counts from.
DEADLINES = {
    "expiration_time": "schedule_time",
    "next_attempt_schedule_time": "last_attempt_complete_time",
}


@dataclass
class Normaliser:
    """Names a run by its place in the trace, and a time by the step during which it fell."""

    runs: list[str] = field(default_factory=list)
    step_times: list[float] = field(default_factory=list)

    def facts(self, path: str, reply: Reply) -> Facts:
        if isinstance(reply, Message):
            return {f"{path}.code": "OK", **dict(self._message(path, reply))}
        return {f"{path}.code": reply.code().name, **dict(self._details(path, reply))}

    def _details(self, path: str, error: grpc.aio.AioRpcError) -> Iterator[tuple[str, Any]]:
        trailers = dict(tuple(error.trailing_metadata() or ()))
        details = Status.FromString(trailers.get("grpc-status-details-bin", b"")).details
        for index, detail in enumerate(details):
            yield f"{path}.detail.{index}", detail.TypeName()
            if (name := detail.TypeName().rpartition(".")[2]).endswith("AlreadyStartedFailure"):
                detail.Unpack(conflict := getattr(errordetails, name)())
                yield from self._message(f"{path}.detail.{index}", conflict)

    def _message(self, path: str, message: Message) -> Iterator[tuple[str, Any]]:
        for descriptor, value in message.ListFields():
            if descriptor.name not in ADVICE:
                yield from self._field(path, message, descriptor, value)

    def _field(
        self, path: str, message: Message, descriptor: FieldDescriptor, value: Any
    ) -> Iterator[tuple[str, Any]]:
        name = descriptor.name
        if name in OPAQUE or (name == "start_request_id" and value not in REQUEST_IDS):
            yield f"{path}.{name}", PRESENT
        elif name in DEADLINES:
            span = seconds(value) - seconds(getattr(message, DEADLINES[name]))
            yield f"{path}.{name}", f"{DEADLINES[name]} + {span:.1f} s"
        elif name == "groups":  # a count's groups come in no set order
            yield f"{path}.{name}", sorted(str(group) for group in value)
        elif descriptor.is_repeated:
            for key, item in value.items() if hasattr(value, "items") else enumerate(value):
                yield from self._value(f"{path}.{name}.{key}", descriptor, item)
        else:
            yield from self._value(f"{path}.{name}", descriptor, value)

    def _value(self, path: str, kind: FieldDescriptor, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, Timestamp):
            yield path, self._time(seconds(value))
        elif isinstance(value, Duration):
            yield path, value.ToJsonString()
        elif isinstance(value, Message):
            yield from list(self._message(path, value)) or [(path, "empty")]
        elif kind.enum_type:
            yield path, kind.enum_type.values_by_number[value].name
        else:
            yield path, f"run {self.runs.index(value) + 1}" if value in self.runs else value

    def _time(self, moment: float) -> str:
        return f"during step {bisect(self.step_times, moment)}"
