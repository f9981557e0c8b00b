"""Creating, updating, patching and deleting schedules."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace
from temporalio.api.common.v1 import Memo, SearchAttributes
from temporalio.api.errordetails.v1 import WorkflowExecutionAlreadyStartedFailure
from temporalio.api.schedule.v1 import SchedulePatch
from temporalio.api.workflow.v1 import NewWorkflowExecutionInfo
from temporalio.api.workflowservice import v1 as api

from perdure.core import limits, search_attributes
from perdure.core.errors import (
    AlreadyExists,
    InvalidArgument,
    NotFound,
    Unimplemented,
    WrongState,
)
from perdure.core.schedule import rules, spec
from perdure.core.schedule.state import (
    DEFAULT_CATCH_UP,
    MAX_RUNS_MEMO,
    SHORTEST_CATCH_UP,
    Backfill,
    Due,
    LastOutcome,
    Overlap,
    Schedule,
    ScheduleBody,
    Trigger,
)
from perdure.core.schedule.times import read_instant
from perdure.core.time import SECOND, Instant, read_span
from perdure.core.workflow import starting
from perdure.engine import Batch, Operation
from perdure.protocol import messages
from perdure.protocol.schedules import DefineSchedule, Triggered, TriggerSchedule
from perdure.service import lookup
from perdure.service.schedules import runs
from perdure.service.schedules.steps import advance, body_of

_MOST_BACKFILLS = 100
_REQUESTS_REMEMBERED = 20


def key_of(request: Any) -> tuple[str, str, str]:
    namespace = limits.check_name("namespace", request.namespace)
    return Schedule.key_for(namespace, limits.check_name("schedule id", request.schedule_id))


def find(batch: Batch, key: tuple[str, str, str]) -> Schedule:
    if found := batch.get(Schedule, key):
        return found
    lookup.namespace(batch, key[1])
    raise unknown(key)


def unknown(key: tuple[str, str, str]) -> NotFound:
    return NotFound(f"schedule not found for ID: {key[2]}")


def conflict_token(schedule: Schedule) -> bytes:
    return f"{schedule.created_at}.{schedule.revision}".encode()


def create_schedule(request: api.CreateScheduleRequest) -> Operation:
    key, define, patch = key_of(request), _definition(request), _patch(request.initial_patch)
    request_id = limits.check_text("request id", request.request_id)

    def step(batch: Batch) -> api.CreateScheduleResponse:
        lookup.namespace(batch, request.namespace)
        schedule = batch.get(Schedule, key)
        if schedule is None:
            blank = Schedule(key, batch.now, batch.now, requests=(request_id,))
            batch.put(schedule := advance(batch, patch(define(batch, blank), batch.now)))
        elif not request_id or schedule.requests[0] != request_id:
            text = f"there is already a schedule with the id {request.schedule_id}"
            raise AlreadyExists(text, WorkflowExecutionAlreadyStartedFailure())
        return api.CreateScheduleResponse(conflict_token=conflict_token(schedule))

    return Operation(step, (Schedule, key), request.ByteSize())


def define_schedule(request: DefineSchedule) -> Operation:
    create, key = create_schedule(request.create), key_of(request.create)

    def step(batch: Batch) -> messages.Done:
        if (old := batch.get(Schedule, key)) is None:
            create.step(batch)
        else:
            _redefine(batch, advance(batch, old), request.create)
        return messages.Done()

    return Operation(step, create.target, create.size)


def _redefine(batch: Batch, old: Schedule, asked: api.CreateScheduleRequest) -> None:
    body, request = body_of(batch, old), api.CreateScheduleRequest()
    request.CopyFrom(asked)
    memo = Memo.FromString(body.memo)
    is_same_limit = memo.fields.get(MAX_RUNS_MEMO) == asked.memo.fields.get(MAX_RUNS_MEMO)
    request.memo.ParseFromString(body.memo + asked.memo.SerializeToString())
    new = replace(_definition(request)(batch, old), paused=old.paused, note=old.note)
    new = replace(new, remaining=old.remaining) if is_same_limit else new
    before, after = (
        NewWorkflowExecutionInfo.FromString(x.action) for x in (body, body_of(batch, new))
    )
    if new != old or before != after:
        new = replace(new, updated_at=batch.now, revision=old.revision + 1)
    batch.put(advance(batch, new))


def update_schedule(request: api.UpdateScheduleRequest) -> Operation:
    define = _definition(request)

    def update(batch: Batch, schedule: Schedule) -> Schedule:
        if request.conflict_token not in (b"", conflict_token(schedule)):
            raise WrongState(
                "mismatched conflict token: the schedule has changed since it was read"
            )
        return replace(
            define(batch, schedule), updated_at=batch.now, revision=schedule.revision + 1
        )

    return _change(request, update, api.UpdateScheduleResponse())


def patch_schedule(request: api.PatchScheduleRequest) -> Operation:
    patch = _patch(request.patch)
    return _change(request, lambda batch, old: patch(old, batch.now), api.PatchScheduleResponse())


def trigger_schedule(request: TriggerSchedule) -> Operation:
    key, request_id = key_of(request), limits.check_text("request id", request.request_id)
    now: Any = {"overlap_policy": _overlap(request).value}
    patch = _patch(SchedulePatch(trigger_immediately=now))

    def trigger(batch: Batch, before: Schedule) -> Trigger:
        asked = patch(before, batch.now)
        after = advance(batch, asked)
        if after.dropped > before.dropped:
            raise WrongState(f"the schedule cannot start its action: {after.trouble}")
        is_waiting = any(due is asked.waiting[-1] for due in after.waiting)
        has_started = after.started > before.started and not is_waiting
        made = Trigger(request_id, after.recent[-1].id if has_started else "", is_waiting)
        batch.put(replace(after, triggers=(*after.triggers, made)[-_REQUESTS_REMEMBERED:]))
        return made

    def step(batch: Batch) -> Triggered:
        schedule = find(batch, key)
        earlier = (each for each in schedule.triggers if each.request_id == request_id != "")
        made = next(earlier, None) or trigger(batch, advance(batch, schedule))
        if made.started_id:
            return Triggered("started", made.started_id)
        return Triggered("waiting" if made.is_waiting else "skipped")

    return Operation(step, (Schedule, key))


def delete_schedule(request: api.DeleteScheduleRequest) -> Operation:
    key = key_of(request)

    def step(batch: Batch) -> api.DeleteScheduleResponse:
        remove(batch, find(batch, key))
        return api.DeleteScheduleResponse()

    return Operation(step, (Schedule, key))


def remove(batch: Batch, schedule: Schedule) -> None:
    batch.remove(body_of(batch, schedule))
    if last := batch.get(LastOutcome, LastOutcome.key_for(*schedule.key[1:])):
        batch.remove(last)
    batch.remove(schedule)


def _change(request: Any, rule: Callable[[Batch, Schedule], Schedule], reply: Any) -> Operation:
    key, request_id = key_of(request), limits.check_text("request id", request.request_id)

    def step(batch: Batch) -> Any:
        schedule = find(batch, key)
        creation, *latest = schedule.requests
        if not request_id or request_id not in latest:
            # What came due, or failed, before the change is dealt with as things then stood.
            schedule = advance(batch, rule(batch, advance(batch, schedule)))
            requests = (creation, *[*latest, request_id][-_REQUESTS_REMEMBERED:])
            batch.put(replace(schedule, requests=requests))
        return reply

    return Operation(step, (Schedule, key), request.ByteSize())


def _definition(request: Any) -> Callable[[Batch, Schedule], Schedule]:
    """Checks what a create or an update defines, and gives the function that applies it."""
    given, namespace = request.schedule, request.namespace
    limits.check_size("a schedule", given.ByteSize() + request.memo.ByteSize())
    runs.check(namespace, given.action.start_workflow)
    policies, state = given.policies, given.state
    catch_up = DEFAULT_CATCH_UP
    if policies.HasField("catchup_window"):
        catch_up = max(read_span(policies.catchup_window, "catch-up window"), SHORTEST_CATCH_UP)
    fields = {
        "spec": spec.canonical(given.spec).SerializeToString(),
        "overlap": _overlap(policies) or Overlap.SKIP,
        "catch_up": catch_up,
        "pause_on_failure": policies.pause_on_failure,
        "keeps_id": policies.keep_original_workflow_id,
        "paused": state.paused,
        "note": limits.check_text("note", state.notes),
        "remaining": max(state.remaining_actions, 0) if state.limited_actions else None,
    }

    def define(batch: Batch, old: Schedule) -> Schedule:
        action = NewWorkflowExecutionInfo()
        action.CopyFrom(given.action.start_workflow)
        starting.label_attributes(batch, namespace, action.search_attributes)
        key = ScheduleBody.key_for(*old.key[1:])
        body, memo = batch.get(ScheduleBody, key), request.memo.SerializeToString()
        kept = body.memo if body and not request.HasField("memo") else memo
        batch.put(ScheduleBody(key, action.SerializeToString(), kept))
        new = replace(old, **fields)
        if request.HasField("search_attributes"):
            new = replace(new, search_attributes=_checked(batch, request))
        return new if new.spec == old.spec else replace(new, after=max(old.after, batch.now))

    return define


def _checked(batch: Batch, request: Any) -> bytes:
    known = lookup.namespace(batch, request.namespace).search_attributes
    given = request.search_attributes.indexed_fields
    # Clients send back what a description had, which can include Temporal's own.
    own = {name: given[name] for name in given if not name.startswith("Temporal") or name in known}
    return search_attributes.checked(SearchAttributes(indexed_fields=own), known)


def _patch(patch: SchedulePatch) -> Callable[[Schedule, Instant], Schedule]:
    if patch.HasField("time_skipping_config"):
        raise Unimplemented("Perdure does not implement time skipping")
    if patch.pause and patch.unpause:
        raise InvalidArgument("a patch cannot both pause and unpause")
    note = limits.check_text("note", patch.pause or patch.unpause)
    trigger, trigger_overlap = patch.trigger_immediately, _overlap(patch.trigger_immediately)
    backfills = tuple(
        Backfill(read_instant(each.start_time) - 1, read_instant(each.end_time), _overlap(each))
        for each in patch.backfill_request
    )
    if any(backfill.after >= backfill.until for backfill in backfills):
        raise InvalidArgument("a backfill cannot end before it starts")

    def apply(schedule: Schedule, now: Instant) -> Schedule:
        if len(schedule.backfills) + len(backfills) > _MOST_BACKFILLS:
            raise WrongState(f"a schedule can have {_MOST_BACKFILLS} backfills under way")
        schedule = replace(schedule, backfills=schedule.backfills + backfills)
        if patch.HasField("trigger_immediately"):
            if len(schedule.waiting) > rules.MOST_WAITING:
                raise WrongState(f"{rules.MOST_WAITING} starts of this schedule are waiting")
            asked = read_instant(trigger.scheduled_time)
            at = asked if asked >= SECOND else now
            due = Due(at, at, trigger_overlap, manual=True)
            schedule = replace(schedule, waiting=(*schedule.waiting, due))
        if note:
            revision = schedule.revision + 1
            schedule = replace(schedule, paused=bool(patch.pause), note=note, revision=revision)
        return schedule

    return apply


def _overlap(holder: Any) -> Overlap:
    try:
        return Overlap(holder.overlap_policy)
    except ValueError:
        raise InvalidArgument(f"unknown overlap policy {holder.overlap_policy}") from None
