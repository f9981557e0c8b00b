"""Reading a run's history."""

import json
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from google.protobuf import json_format
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.history import v1 as proto
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice import v1 as api

from perdure.core import value_store
from perdure.core.errors import InvalidArgument
from perdure.core.workflow.compact import ActivityScheduled, Event
from perdure.protocol.workflows import GetEvents, WorkflowTask
from perdure.sdk.client.connection import Connection


@dataclass(frozen=True)
class History:
    """One run's events, which are Temporal's messages."""

    events: Sequence[HistoryEvent] = field(repr=False)

    def to_json(self) -> str:
        """As `temporal workflow show --output json` writes it."""
        return json_format.MessageToJson(proto.History(events=self.events))

    @classmethod
    def from_json(cls, text: str | bytes) -> "History":
        try:
            document = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
            events = {"events": document["events"]}
            return cls(json_format.ParseDict(events, proto.History(), True).events)
        except (ValueError, KeyError, TypeError, RecursionError, json_format.Error) as error:
            raise InvalidArgument(f"this is not a workflow's history as JSON: {error!r}") from None


async def pages(
    connection: Connection, execution: WorkflowExecution, **fields: Any
) -> AsyncIterator[Sequence[HistoryEvent]]:
    fields |= {"namespace": connection.namespace, "execution": execution}
    while True:
        reply = await connection.call(api.GetWorkflowExecutionHistoryRequest(**fields))
        yield reply.history.events
        if not reply.next_page_token:
            return
        fields["next_page_token"] = reply.next_page_token


async def read(
    connection: Connection, execution: WorkflowExecution, **fields: Any
) -> list[HistoryEvent]:
    return [event async for page in pages(connection, execution, **fields) for event in page]


async def for_task(
    connection: Connection, task: WorkflowTask, after: int, with_inputs: bool
) -> list[Event]:
    """The events that follow `after`, up to the task's last, fetching those that it lacks."""
    events: list[Event] = []
    at_hand = [one for one in task.events if not _lacks_input(one)] if with_inputs else task.events
    for carried in (*at_hand, None):
        until_id = task.last_id + 1 if carried is None else carried.id
        while (from_id := after + len(events) + 1) < until_id:
            request = GetEvents(connection.namespace, task.run_id, from_id, until_id, with_inputs)
            if not (page := (await connection.call(request)).events):
                raise LookupError(f"the history of {task.id!r} lacks event {from_id}")
            events += page
        if carried is not None and carried.id > after:
            events.append(carried)
    return events


def _lacks_input(event: Event) -> bool:
    return isinstance(event, ActivityScheduled) and value_store.REFERENCE in event.input
