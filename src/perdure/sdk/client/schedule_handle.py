"""One schedule, from the outside."""

import json
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any

from google.protobuf import json_format
from temporalio.api.common.v1 import Payload
from temporalio.api.workflow.v1 import NewWorkflowExecutionInfo
from temporalio.api.workflowservice import v1 as api
from temporalio.api.workflowservice.v1 import StartActivityExecutionRequest

from perdure.core.errors import InvalidArgument
from perdure.core.schedule.state import ACTIVITY_MEMO, MAX_RUNS_MEMO
from perdure.core.workflow import events
from perdure.protocol.schedules import Triggered, TriggerSchedule
from perdure.sdk.client.connection import Connection, unique_id
from perdure.sdk.client.schedule_views import ScheduleDescription, ScheduleSummary
from perdure.sdk.converter import values
from perdure.sdk.definitions.functions import Function
from perdure.sdk.definitions.schedule import Overlap, Schedule, overlap_policy, to_timestamp


class ScheduleHandle:
    def __init__(self, connection: Connection, id: str) -> None:
        self._connection = connection
        self.id = id

    def __repr__(self) -> str:
        return f"<schedule {self.id}>"

    async def describe(self) -> ScheduleDescription:
        return ScheduleDescription.of_reply(self.id, await self._call(api.DescribeScheduleRequest))

    async def times(self, start: datetime, end: datetime) -> list[datetime]:
        """Its first 1,000 times after `start`, up to and including `end`."""
        reply = await self._call(api.ListScheduleMatchingTimesRequest, **_between(start, end))
        return [time.ToDatetime(UTC) for time in reply.start_time]

    async def pause(self, note: str = "") -> None:
        """Times that come while it is paused are skipped. What is running goes on."""
        await self._patch(pause=note or f"paused by {self._connection.identity}")

    async def unpause(self, note: str = "") -> None:
        await self._patch(unpause=note or f"unpaused by {self._connection.identity}")

    async def trigger(self, overlap: Overlap | None = None) -> Triggered:
        """Run it now, even while paused. The schedule's own `overlap` applies by default."""
        triggered: Triggered = await self._call(
            TriggerSchedule, request_id=unique_id(), overlap_policy=overlap_policy(overlap)
        )
        return triggered

    async def backfill(
        self, start: datetime, end: datetime, overlap: Overlap = "buffer_all"
    ) -> None:
        """Run it for each of its times from `start` to `end`, by default one after another."""
        asked = {"overlap_policy": overlap_policy(overlap), **_between(start, end)}
        await self._patch(backfill_request=[asked])

    async def delete(self) -> None:
        """What it has started goes on."""
        await self._call(api.DeleteScheduleRequest)

    async def _patch(self, **patch: Any) -> None:
        await self._call(api.PatchScheduleRequest, patch=patch, request_id=unique_id())

    async def _call(self, request_type: Any, **fields: Any) -> Any:
        request = request_type(namespace=self._connection.namespace, schedule_id=self.id, **fields)
        return await self._connection.call(request)


def definition(
    when: Schedule, function: Function[..., Any], start: Any
) -> api.CreateScheduleRequest:
    """`start` is the request that would start the function once."""
    request = api.CreateScheduleRequest(
        namespace=start.namespace, schedule_id=when.id, schedule=when.to_proto()
    )
    request.schedule.action.start_workflow.CopyFrom(
        _action(start, function.given.get("id") or when.id)
    )
    request.memo.fields[MAX_RUNS_MEMO].CopyFrom(
        values.first(values.encode(when.max_runs, "max_runs"))
    )
    return request


def _action(start: Any, id: str) -> NewWorkflowExecutionInfo:
    is_activity = isinstance(start, StartActivityExecutionRequest)
    if (start.start_delay if is_activity else start.workflow_start_delay).ToMicroseconds():
        raise InvalidArgument("what is scheduled cannot have a delay; shift the schedule's times")
    if hasattr(start, "signal_name"):
        raise InvalidArgument("what is scheduled cannot start with a signal")
    shared = set(NewWorkflowExecutionInfo.DESCRIPTOR.fields_by_name) - {"workflow_id_reuse_policy"}
    action = NewWorkflowExecutionInfo(**events.pick(start, *shared))
    action.workflow_id = id
    if is_activity:
        action.workflow_type.name = start.activity_type.name
        fields = json_format.MessageToDict(start)
        timeouts = {name: fields[name] for name in fields if name.endswith("Timeout")}
        marker = Payload(metadata={"encoding": b"json/plain"}, data=json.dumps(timeouts).encode())
        action.memo.fields[ACTIVITY_MEMO].CopyFrom(marker)
    return action


async def list_schedules(connection: Connection, filter: str) -> AsyncIterator[ScheduleSummary]:
    request = api.ListSchedulesRequest(namespace=connection.namespace, query=filter)
    while True:
        page = await connection.call(request)
        for entry in page.schedules:
            yield ScheduleSummary.of(entry)
        if not page.next_page_token:
            return
        request.next_page_token = page.next_page_token


def _between(start: datetime, end: datetime) -> dict[str, Any]:
    return {"start_time": to_timestamp(start, "start"), "end_time": to_timestamp(end, "end")}
