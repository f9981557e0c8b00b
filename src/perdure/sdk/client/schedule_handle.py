"""One schedule, from the outside."""

from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from temporalio.api.common.v1 import Memo
from temporalio.api.workflow.v1 import NewWorkflowExecutionInfo
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import AlreadyExists, NotFound, WrongState
from perdure.protocol.schedules import Triggered, TriggerSchedule
from perdure.sdk.client.connection import Connection, unique_id
from perdure.sdk.client.schedule import Overlap, Schedule, overlap_policy, to_timestamp
from perdure.sdk.client.schedule_views import ScheduleDescription, ScheduleSummary
from perdure.sdk.converter import values

_MAX_RUNS_MEMO = "perdure.max_runs"
_MOST_TRIES = 20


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

    async def _define(self, schedule: Schedule, action: NewWorkflowExecutionInfo) -> None:
        """Create it or replace it, however many processes do so at once."""
        for _ in range(_MOST_TRIES - 1):
            with suppress(AlreadyExists, NotFound, WrongState):  # another process came between
                await self._try_to_define(schedule, action)
                return
        await self._try_to_define(schedule, action)

    async def _try_to_define(self, schedule: Schedule, action: NewWorkflowExecutionInfo) -> None:
        new = schedule.to_proto()
        new.action.start_workflow.CopyFrom(action)
        limit = values.first(values.encode(schedule.max_runs, "max_runs"))
        fields: dict[str, Any] = {"schedule": new, "request_id": unique_id()}
        try:
            old = await self._call(api.DescribeScheduleRequest)
        except NotFound:
            await self._call(
                api.CreateScheduleRequest, memo=Memo(fields={_MAX_RUNS_MEMO: limit}), **fields
            )
            return
        # A program that starts again must not undo an operator's pause, or the count of runs.
        was = old.schedule.state
        new.state.paused, new.state.notes = was.paused, was.notes
        if old.memo.fields.get(_MAX_RUNS_MEMO) == limit:
            new.state.CopyFrom(was)
            if new == old.schedule:
                return
        old.memo.fields[_MAX_RUNS_MEMO].CopyFrom(limit)
        await self._call(
            api.UpdateScheduleRequest, memo=old.memo, conflict_token=old.conflict_token, **fields
        )

    async def _patch(self, **patch: Any) -> None:
        await self._call(api.PatchScheduleRequest, patch=patch, request_id=unique_id())

    async def _call(self, request_type: Any, **fields: Any) -> Any:
        request = request_type(namespace=self._connection.namespace, schedule_id=self.id, **fields)
        return await self._connection.call(request)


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
