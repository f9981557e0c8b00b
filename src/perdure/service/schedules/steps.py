"""Moves a schedule on, a bounded step at a time, at its timer and after each change."""

import logging

from msgspec.structs import replace
from temporalio.api.failure.v1 import Failure
from temporalio.api.workflow.v1 import NewWorkflowExecutionInfo

from perdure.core.errors import AlreadyExists, Refusal
from perdure.core.schedule import rules
from perdure.core.schedule.state import Due, LastOutcome, Schedule, ScheduleBody
from perdure.core.workflow.state import Status
from perdure.engine import Batch
from perdure.engine.timers import wakes
from perdure.service.nested import raise_if_general
from perdure.service.schedules import runs

log = logging.getLogger("perdure.engine")

# In steps of the search for times, which take some tens of microseconds at most.
_EFFORT_PER_BATCH = 4000
_EFFORT_OF_A_START = 20


@wakes(Schedule)
def _wake(batch: Batch, schedule: Schedule) -> None:
    if batch.shared.get(Schedule, 0) > _EFFORT_PER_BATCH:
        batch.put(replace(schedule, check_at=batch.now + rules.BREATH))
    else:
        batch.put(advance(batch, schedule))


def advance(batch: Batch, schedule: Schedule) -> Schedule:
    schedule, next_at, effort = rules.gather(_notice_ends(batch, schedule), batch.now)
    schedule, backfill_effort = rules.gather_backfills(schedule)
    schedule, starts, stop = rules.decide(schedule)
    if stop:
        for run in schedule.running:
            if run.exclusive:
                runs.stop(batch, schedule.key[1], run, stop)
        schedule, more, _ = rules.decide(_notice_ends(batch, schedule))
        starts += more
    if starts:
        action = NewWorkflowExecutionInfo.FromString(body_of(batch, schedule).action)
        for due in starts:
            schedule = _start(batch, schedule, action, due)
    effort += backfill_effort + len(starts) * _EFFORT_OF_A_START
    batch.shared[Schedule] = batch.shared.get(Schedule, 0) + effort
    return replace(schedule, check_at=rules.check_at(schedule, next_at, batch.now))


def body_of(batch: Batch, schedule: Schedule) -> ScheduleBody:
    body = batch.get(ScheduleBody, ScheduleBody.key_for(*schedule.key[1:]))
    if body is None:
        raise LookupError(f"the action of schedule {schedule.key[2]!r} is missing")
    return body


def _start(
    batch: Batch, schedule: Schedule, action: NewWorkflowExecutionInfo, due: Due
) -> Schedule:
    if not (due.manual or schedule.is_active()):
        return schedule  # an earlier start of this step was the last one allowed
    try:
        return rules.note_start(schedule, due, runs.start(batch, schedule, action, due))
    except AlreadyExists:
        return replace(schedule, skipped=schedule.skipped + 1)
    except Refusal as refusal:
        raise_if_general(refusal)
        if str(refusal) != schedule.trouble:
            log.warning("schedule %r cannot start its action: %s", schedule.key[2], refusal)
        return replace(schedule, dropped=schedule.dropped + 1, trouble=str(refusal))


def _notice_ends(batch: Batch, schedule: Schedule) -> Schedule:
    for run in schedule.running:
        status, value = runs.outcome(batch, schedule.key[1], run)
        if status is Status.RUNNING:
            continue
        cause = "" if status is Status.COMPLETED else Failure.FromString(value).message
        schedule = rules.note_end(schedule, run, status, cause)
        if run.exclusive and not run.is_activity:
            key = LastOutcome.key_for(*schedule.key[1:])
            last = batch.get(LastOutcome, key) or LastOutcome(key)
            if status is Status.COMPLETED:
                batch.put(LastOutcome(key, value))
            elif status is Status.FAILED:
                batch.put(replace(last, failure=value))
    return schedule
