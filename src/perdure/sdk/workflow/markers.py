"""What a workflow notes in its own history: local activities' outcomes, and patches."""

from collections import deque
from dataclasses import dataclass
from typing import Any, Protocol

from temporalio.api.command.v1 import Command
from temporalio.api.common.v1 import Payloads
from temporalio.api.enums.v1 import CommandType, EventType
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import MarkerRecordedEventAttributes as Marker

from perdure.core.stream.state import Write
from perdure.sdk.converter import values
from perdure.sdk.definitions import call_headers, options
from perdure.sdk.workflow.calls import Call, Caller, show_call
from perdure.sdk.workflow.steps import Owner, Step

LOCAL_ACTIVITY = "perdure_local_activity"
PATCH = "perdure_patch"
GENERATORS = "perdure_closed_generators"


@dataclass
class LocalOutcome:
    value: Payloads | Failure
    attempt: int
    stop: int = 0


class LocalCaller(Caller, Protocol):
    local_calls: "dict[str, LocalCall]"
    local_news: "deque[LocalCall]"
    writes: list[Write]


class LocalCall(Call):
    """It has no command until it ends. The worker finds it in `run.local_calls`."""

    run: LocalCaller
    lane = "local activity"

    def _prepare(self, number: str) -> None:
        self.number = self.id = number
        self.input = Payloads()
        self.writes: list[Write] = []  # they are stored with its outcome, and so only once

    def _begin(self) -> None:
        self.is_sent = True
        self.run.local_calls[self.number] = self
        self.run.local_news.append(self)

    def _ask_to_stop(self) -> None:
        self.run.local_news.append(self)

    def record(self, outcome: LocalOutcome) -> None:
        command = Command(command_type=CommandType.COMMAND_TYPE_RECORD_MARKER)
        marker = command.record_marker_command_attributes
        marker.marker_name = LOCAL_ACTIVITY
        options.add_summary(command, self.function.given)
        about = {"id": self.number, "name": self.function.name}
        about_attempts = {"attempt": outcome.attempt, "retry_state": int(outcome.stop)}
        values.add(marker.details["data"], about | about_attempts, "a marker")
        marker.details["input"].CopyFrom(self.input)
        if self.shared_header.endswith(call_headers.MAP_ITEM):
            marker.header.MergeFromString(call_headers.MAP_ITEM)
        self.run.writes += self.writes
        del self.run.local_calls[self.number]
        self.attempt = outcome.attempt
        if isinstance(outcome.value, Failure):
            marker.failure.CopyFrom(outcome.value)
            self.fail(outcome.value, outcome.stop)
        else:
            marker.details["result"].CopyFrom(outcome.value)
            self.end(outcome.value)
        step = Step(self.run, command, EventType.EVENT_TYPE_MARKER_RECORDED, "ends a local call")
        step.size = self.size + outcome.value.ByteSize()
        self.run.outbox.add(step)


def read_data(marker: Marker) -> Any:
    return values.peek(marker.details["data"])


def read_outcome(marker: Marker) -> LocalOutcome:
    data = read_data(marker)
    value = marker.failure if marker.HasField("failure") else marker.details["result"]
    return LocalOutcome(value, data["attempt"], data["retry_state"])


def label(marker: Marker) -> str:
    if marker.marker_name != LOCAL_ACTIVITY:
        return f"records the marker {marker.marker_name}"
    return f"runs local activity {show_call(read_data(marker)['name'], marker.details['input'])}"


def patch(name: str) -> Command:
    return _marker(PATCH, name)


def closed_generators(run: Owner, names: list[str]) -> Step:
    recorded = EventType.EVENT_TYPE_MARKER_RECORDED
    step = Step(run, _marker(GENERATORS, names), recorded, "closes a generator")
    step.size = sum(map(len, names))
    return step


def _marker(name: str, data: Any) -> Command:
    command = Command(command_type=CommandType.COMMAND_TYPE_RECORD_MARKER)
    marker = command.record_marker_command_attributes
    marker.marker_name = name
    values.add(marker.details["data"], data, "a marker")
    return command
