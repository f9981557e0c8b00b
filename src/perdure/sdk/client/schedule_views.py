"""What describing and listing schedules give."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from temporalio.api.schedule import v1 as proto
from temporalio.api.workflowservice.v1 import DescribeScheduleResponse

from perdure.core.schedule import spec
from perdure.core.schedule.state import ACTIVITY_MEMO, Overlap
from perdure.core.workflow.state import STATUS_NAMES
from perdure.protocol.messages import Kind
from perdure.sdk.client.views import Status


@dataclass(frozen=True)
class ScheduledRun:
    id: str
    run_id: str
    status: Status
    due_at: datetime
    started_at: datetime


@dataclass(frozen=True)
class ScheduleSummary:
    id: str
    type: str
    when: list[str]  # as cron strings
    exclude: list[str]
    time_zone: str
    paused: bool
    note: str
    upcoming: list[datetime]  # while it is paused, those that it would have

    @classmethod
    def of(cls, entry: proto.ScheduleListEntry) -> "ScheduleSummary":
        info = entry.info
        return cls(
            id=entry.schedule_id,
            type=info.workflow_type.name,
            **_shared(info.spec, info, info.future_action_times),
        )


@dataclass(frozen=True)
class ScheduleDescription(ScheduleSummary):
    kind: Kind
    queue: str
    overlap: str
    runs: int
    runs_left: int | None
    waiting: int  # for an earlier run to end
    skipped: int  # since an earlier run had not ended
    missed: int  # for longer than `catch_up`; after a long outage, at least this many
    error: str | None  # why the latest start was refused
    recent: list[ScheduledRun]

    @classmethod
    def of_reply(cls, id: str, reply: DescribeScheduleResponse) -> "ScheduleDescription":
        schedule, info = reply.schedule, reply.info
        action, state = schedule.action.start_workflow, schedule.state
        return cls(
            id=id,
            type=action.workflow_type.name,
            **_shared(schedule.spec, state, info.future_action_times),
            kind="activity" if ACTIVITY_MEMO in action.memo.fields else "workflow",
            queue=action.task_queue.name,
            overlap=Overlap(schedule.policies.overlap_policy).name.lower(),
            runs=info.action_count,
            runs_left=state.remaining_actions if state.limited_actions else None,
            waiting=info.buffer_size,
            skipped=info.overlap_skipped,
            missed=info.missed_catchup_window,
            error=info.invalid_schedule_error or None,
            recent=[
                ScheduledRun(
                    run.start_workflow_result.workflow_id,
                    run.start_workflow_result.run_id,
                    Status(STATUS_NAMES[run.start_workflow_status]),
                    run.schedule_time.ToDatetime(UTC),
                    run.actual_time.ToDatetime(UTC),
                )
                for run in info.recent_actions
            ],
        )


def _shared(times: proto.ScheduleSpec, state: Any, upcoming: Iterable[Any]) -> dict[str, Any]:
    return {
        "when": [
            *map(spec.cron_text, times.structured_calendar),
            *map(spec.every_text, times.interval),
        ],
        "exclude": [spec.cron_text(calendar) for calendar in times.exclude_structured_calendar],
        "time_zone": times.timezone_name or "UTC",
        "paused": state.paused,
        "note": state.notes,
        "upcoming": [time.ToDatetime(UTC) for time in upcoming],
    }
