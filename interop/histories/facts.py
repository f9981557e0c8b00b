"""Reduces what a server says of workflows to flat facts."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from google.protobuf import any_pb2
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.update.v1 import Request

from interop.histories.run import Run, kind
from interop.traces import facts
from interop.traces.facts import Facts
from interop.traces.timers import seconds

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Each server has its own values for these.
OPAQUE = {
    "history_size_bytes",
    "parent_namespace_id",
    "namespace_id",
    "parent_workflow_namespace_id",
}
# Temporal's storage and replication show through in these.
INTERNAL = {"task_id", "version", "parent_initiated_event_version", "backlog_count_hint"}
# Spans that depend on how long a step took.
MEASURED = {"current_retry_interval", "first_workflow_task_backoff"}
PICKUPS = "_task_started_event_attributes"
UNORDERED = {"pending_activities": "activity_id", "pending_children": "initiated_id"}
WINDOW_SECONDS = 600


@dataclass
class Normaliser(facts.Normaliser):
    _events: dict[bytes, Facts] = field(default_factory=dict)

    def run_facts(self, name: str, run: Run) -> Facts:
        described = self.facts(f"describe[{name}]", run.described)
        return described | dict(self._history(f"history[{name}]", run.events))

    def _history(self, path: str, events: Iterable[HistoryEvent]) -> Iterator[tuple[str, Any]]:
        yield f"{path}.outline", " ".join(f"{event.event_id}:{kind(event)}" for event in events)
        for event in events:
            if (key := event.SerializeToString()) not in self._events:
                self._events[key] = {
                    name.removeprefix(f".{event.WhichOneof('attributes')}"): value
                    for name, value in self._message("", event)
                }
            for name, value in self._events[key].items():
                yield f"{path}.{event.event_id}.{kind(event)}{name}", value

    def _field(
        self, path: str, message: Message, descriptor: FieldDescriptor, value: Any
    ) -> Iterator[tuple[str, Any]]:
        name = descriptor.name
        here = f"{path}.{name}"
        if name in INTERNAL or (name == "request_id" and path.endswith(PICKUPS)):
            return
        if isinstance(value, Timestamp) and value.seconds <= 0:  # Go's way to say "never"
            return
        if name in ("memo", "search_attributes") and "describe" in path and not value.ByteSize():
            return
        if name in MEASURED:
            if minutes := round(seconds(value) / 60):
                yield here, f"{minutes} minutes"
            return
        if name in OPAQUE:
            yield here, facts.PRESENT
        elif name == "history":
            yield from self._history(here, value.events)
        elif name in facts.DEADLINES:
            yield here, self._time(seconds(value))
        elif name in UNORDERED:
            for item in value:
                yield from self._message(f"{here}[{getattr(item, UNORDERED[name])}]", item)
        elif name == "queries":
            for query in value.values():
                yield from self._message(here, query)
        elif name == "request_id_infos":
            for request_id, info in value.items():
                key = info.event_id if UUID.search(request_id) else request_id
                yield from self._message(f"{here}[{key}]", info)
        elif name == "message" and message.HasField("server_failure_info"):
            # The cause comes before the colon. The explanation after it is each server's own.
            yield here, value.partition(":")[0]
        else:
            yield from super()._field(path, message, descriptor, value)

    def _value(self, path: str, kind: FieldDescriptor, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, any_pb2.Any) and value.Unpack(request := Request()):
            value = request
        if isinstance(value, bytes):
            value = value.decode("latin-1")
        if isinstance(value, str) and value not in self.runs:
            value = UUID.sub("made up", value)
        return super()._value(path, kind, value)

    def _time(self, moment: float) -> str:
        if (ahead := moment - self.step_times[0]) > WINDOW_SECONDS:
            return f"in {round(ahead / WINDOW_SECONDS) * WINDOW_SECONDS // 60} minutes"
        return super()._time(moment)
