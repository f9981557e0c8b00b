"""Describing, listing and counting schedules, and the times that one matches."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace
from temporalio.api.common.v1 import Memo, SearchAttributes
from temporalio.api.schedule.v1 import ScheduleActionResult, ScheduleSpec
from temporalio.api.workflow.v1 import NewWorkflowExecutionInfo
from temporalio.api.workflowservice import v1 as api

from perdure import query
from perdure.core import limits, search_attributes
from perdure.core.errors import InvalidArgument
from perdure.core.schedule import rules
from perdure.core.schedule.state import Schedule, ScheduleBody, Started
from perdure.core.schedule.times import read_instant, times_of
from perdure.core.time import Instant, duration, timestamp
from perdure.core.workflow.state import Status
from perdure.engine import Batch, Operation, Read, Reader
from perdure.query.matching import matches
from perdure.service import listing, lookup
from perdure.service.schedules import edits
from perdure.service.schedules import runs as schedule_runs
from perdure.service.schedules.steps import body_of

_FIELDS = (query.Field("ScheduleId", "Keyword"), query.Field("TemporalSchedulePaused", "Bool"))
_SCHEDULES = listing.Listing("workflow", Schedule, {field.name: field for field in _FIELDS}, {})
_PAGE_BYTES = 2 * 1024 * 1024
# How far each call searches for times, in steps. A year with none takes from 24 to 366.
_EFFORT_TO_DESCRIBE = 1000
_EFFORT_TO_LIST = 200
_EFFORT_TO_MATCH = 50_000


def describe_schedule(request: api.DescribeScheduleRequest) -> Operation:
    key = edits.key_of(request)

    def step(batch: Batch) -> api.DescribeScheduleResponse:
        schedule = edits.find(batch, key)
        body = body_of(batch, schedule)

        def as_now(run: Started) -> Started:
            if run.status is not Status.RUNNING:
                return run
            return replace(run, status=schedule_runs.outcome(batch, request.namespace, run)[0])

        running = [run for run in map(as_now, schedule.running) if run.status is Status.RUNNING]
        info: Any = {
            "action_count": schedule.started,
            "missed_catchup_window": schedule.missed,
            "overlap_skipped": schedule.skipped,
            "buffer_dropped": schedule.dropped,
            "buffer_size": len(schedule.waiting),
            "running_workflows": [_execution(run) for run in running],
            "recent_actions": _results(map(as_now, schedule.recent)),
            "future_action_times": _upcoming(schedule, batch.now, 10, _EFFORT_TO_DESCRIBE),
            "create_time": timestamp(schedule.created_at),
            "update_time": timestamp(schedule.updated_at),
            "invalid_schedule_error": schedule.trouble,
        }
        return api.DescribeScheduleResponse(
            schedule=_definition(schedule, body),
            info=info,
            conflict_token=edits.conflict_token(schedule),
            **_labels(schedule, body),
        )

    return Operation(step, (Schedule, key))


def list_matching_times(request: api.ListScheduleMatchingTimesRequest) -> Read:
    key = edits.key_of(request)
    if not (request.HasField("start_time") and request.HasField("end_time")):
        raise InvalidArgument("a start time and an end time are required")
    after, until = read_instant(request.start_time), read_instant(request.end_time)

    def run(reader: Reader, _: Instant) -> api.ListScheduleMatchingTimesResponse:
        lookup.read_namespace(reader, request.namespace)
        if (schedule := reader.load(Schedule, key)) is None:
            raise edits.unknown(key)
        reply, times = api.ListScheduleMatchingTimesResponse(), times_of(schedule.spec)
        for step, (nominal, is_match) in enumerate(times.walk(after)):
            at = times.delayed(nominal, key[2]) if is_match else nominal
            if at > until or len(reply.start_time) == limits.PAGE_SIZE:
                break
            if step * times.cost > _EFFORT_TO_MATCH:
                raise InvalidArgument("this range takes too long to search; ask for a shorter one")
            if is_match:
                reply.start_time.add().FromMicroseconds(at)
        return reply

    return Read(run)


def list_schedules(request: api.ListSchedulesRequest) -> Read:
    size, token = listing.page_size(request.maximum_page_size), request.next_page_token

    def run(reader: Reader, now: Instant) -> api.ListSchedulesResponse:
        later = [each for each in _matching(reader, request) if each.key[2].encode() > token]
        later.sort(key=lambda schedule: schedule.key[2].encode())
        reply, room = api.ListSchedulesResponse(), _PAGE_BYTES
        for schedule in later:
            if len(reply.schedules) == size or room < 0:
                reply.next_page_token = reply.schedules[-1].schedule_id.encode()
                break
            if body := reader.load(ScheduleBody, ScheduleBody.key_for(*schedule.key[1:])):
                info = {
                    "spec": ScheduleSpec.FromString(schedule.spec),
                    "workflow_type": NewWorkflowExecutionInfo.FromString(body.action).workflow_type,
                    "notes": schedule.note,
                    "paused": schedule.paused,
                    "recent_actions": _results(schedule.recent[-5:]),
                    "future_action_times": _upcoming(schedule, now, 5, _EFFORT_TO_LIST),
                }
                labels = _labels(schedule, body)
                entry = reply.schedules.add(schedule_id=schedule.key[2], info=info, **labels)
                room -= entry.ByteSize()
        return reply

    return Read(run)


def count_schedules(request: api.CountSchedulesRequest) -> Read:
    return Read(lambda reader, _: api.CountSchedulesResponse(count=len(_matching(reader, request))))


def _matching(reader: Reader, request: Any) -> list[Schedule]:
    where = _SCHEDULES.filter(reader, request.namespace, request.query).where

    def values(schedule: Schedule) -> dict[str, Any]:
        custom = msgspec.json.decode(search_attributes.searchable(schedule.search_attributes))
        return {**custom, "ScheduleId": schedule.key[2], "TemporalSchedulePaused": schedule.paused}

    every = reader.load_all(Schedule, request.namespace)
    words = search_attributes.words
    return [each for each in every if where is None or matches(where, values(each), words)]


def _definition(schedule: Schedule, body: ScheduleBody) -> Any:
    return {
        "spec": ScheduleSpec.FromString(schedule.spec),
        "action": {"start_workflow": NewWorkflowExecutionInfo.FromString(body.action)},
        "policies": {
            "overlap_policy": schedule.overlap.value,
            "catchup_window": duration(schedule.catch_up),
            "pause_on_failure": schedule.pause_on_failure,
            "keep_original_workflow_id": schedule.keeps_id,
        },
        "state": {
            "notes": schedule.note,
            "paused": schedule.paused,
            "limited_actions": schedule.remaining is not None,
            "remaining_actions": schedule.remaining,
        },
    }


def _labels(schedule: Schedule, body: ScheduleBody) -> dict[str, Any]:
    attributes = schedule.search_attributes
    return {
        "memo": Memo.FromString(body.memo) if body.memo else None,
        "search_attributes": SearchAttributes.FromString(attributes) if attributes else None,
    }


def _upcoming(schedule: Schedule, now: Instant, most: int, effort: int) -> list[Any]:
    return [timestamp(at) for at in rules.upcoming(schedule, now, most, effort)]


def _execution(run: Started) -> Any:
    return {"workflow_id": run.id, "run_id": run.run_id}


def _results(runs: Iterable[Started]) -> list[ScheduleActionResult]:
    return [
        ScheduleActionResult(
            schedule_time=timestamp(run.due_at),
            actual_time=timestamp(run.started_at),
            start_workflow_result=_execution(run),
            start_workflow_status=run.status.proto,
        )
        for run in runs
    ]
