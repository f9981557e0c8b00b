"""Commands that concern the run alone: activities, timers, markers and properties."""

from typing import Any

from temporalio.api.common.v1 import Memo, SearchAttributes
from temporalio.api.history.v1 import HistoryEvent

from perdure.core import limits
from perdure.core.activity.state import RUNNING, ActivityInput, Phase
from perdure.core.errors import InvalidArgument
from perdure.core.time import read_span
from perdure.core.workflow import (
    compact,
    deferred,
    events,
    large_values,
    properties,
    reusable_results,
    starting,
    steps,
)
from perdure.core.workflow.commands.answer import Answer, BadCommand
from perdure.core.workflow.commands.forms import ScheduleActivity
from perdure.core.workflow.compact import ActivityScheduled


def schedule_activity(answer: Answer, asked: ScheduleActivity) -> None:
    run, state, id = answer.run, answer.state, limits.check_name("activity id", asked.id)
    input = asked.input.SerializeToString()
    limits.check_size("the activity's input", len(input), answer.most_bytes)
    if len(input) > state.most_inline_bytes() and not state.kept:
        input = asked.input.SerializeToString(deterministic=True)
        input = large_values.store(run.records, state, input, is_input=True).SerializeToString()
    shape = steps.shape(asked.shared, state.run_timeout, state.priority)
    event = ActivityScheduled(0, run.now, id, shape.type, answer.task_id, shape.attributes, input)
    header = shape.header
    if asked.header is not None:
        event.header = asked.header.SerializeToString()
        limits.check_size("the activity's header", len(header := header + event.header))
    if asked.user_metadata is not None:
        event.rest = HistoryEvent(user_metadata=asked.user_metadata).SerializeToString()
    if state.activities:
        answer.check_room(state.activities, "PENDING_ACTIVITIES_LIMIT_EXCEEDED")
        if _is_pending(answer, id):
            raise BadCommand("SCHEDULE_ACTIVITY_DUPLICATE_ID", f"activity {id!r} is pending")
    answer.scheduled[id] = event_id = state.next_event_id
    if not state.kept:
        run.add(event)
    elif reusable_results.answers(run, written := run.append(compact.to_proto(event))):
        return
    else:
        header = written.activity_task_scheduled_event_attributes.header.SerializeToString()
    state.activities += 1
    steps.note_id(state, id)
    if answer.is_wide:
        answer.deferred[event_id] = 0
        return
    answer.begun.append(
        key := steps.schedule(run, event_id, id, shape, ActivityInput(input, header))
    )
    if asked.is_eager:
        answer.eager.append(key)


def _is_pending(answer: Answer, id: str) -> bool:
    if steps.number_of(id) > answer.state.highest_activity_id:
        return False
    if id in answer.scheduled:
        return answer.scheduled[id] not in answer.canceled
    found = answer.open_activity(id=id)
    return found is not None and (found.phase in RUNNING or found.generation not in answer.canceled)


def request_cancel_activity_task(answer: Answer, asked: Any) -> HistoryEvent:
    id = asked.scheduled_event_id
    pending = answer.open_activity(event_id=id or -1)
    is_new = id > answer.task_id and id in answer.scheduled.values()
    if (
        id in answer.canceled
        or (pending is not None and pending.phase is Phase.CANCEL_REQUESTED)
        or not (pending or is_new or (id and id in answer.just_ended))
    ):
        raise InvalidArgument(f"no activity that event {id} scheduled can be canceled")
    answer.canceled.add(id)
    event = answer.write("activity_task_cancel_requested", scheduled_event_id=id)
    key = pending.key if pending else 0
    if not (pending or is_new):
        return event
    if answer.is_wide:
        answer.deferred[event.event_id] = key
    else:
        deferred.cancel_activity(answer.run, event, key, answer.identity)
    return event


def start_timer(answer: Answer, asked: Any) -> HistoryEvent:
    id = limits.check_name("timer id", asked.timer_id)
    read_span(span := asked.start_to_fire_timeout, "a timer's duration")
    if id in answer.started or (answer.state.timers and answer.timer(id)):
        raise BadCommand("START_TIMER_DUPLICATE_ID", f"timer {id!r} is pending")
    event = answer.write("timer_started", timer_id=id, start_to_fire_timeout=span)
    answer.state.timers += 1
    answer.carry_out(event, deferred.start_timer)
    if answer.is_wide:
        answer.started[id] = event.event_id
    return event


def cancel_timer(answer: Answer, asked: Any) -> HistoryEvent:
    state, id = answer.state, limits.check_name("timer id", asked.timer_id)
    if started_id := answer.started.pop(id, 0):
        del answer.deferred[started_id]
        state.timers -= 1
    elif timer := answer.timer(id):
        answer.run.records.remove(timer)
        state.timers -= 1
        started_id = timer.started_id
    elif fired := answer.just_ended.pop(id, None):
        at = state.buffer.index(fired)
        state.buffer = state.buffer[:at] + state.buffer[at + 1 :]
        answer.unseen -= 1
        started_id = HistoryEvent.FromString(fired).timer_fired_event_attributes.started_event_id
    else:
        raise InvalidArgument(f"no timer {id!r} is pending")
    return answer.write(
        "timer_canceled", timer_id=id, started_event_id=started_id, identity=answer.identity
    )


def record_marker(answer: Answer, asked: Any) -> HistoryEvent:
    limits.check_name("marker name", asked.marker_name)
    # A native one has a local activity's input as well as its result.
    values = 1 if answer.most_bytes == limits.PAYLOAD_BYTES else 2
    limits.check_size("the marker", asked.ByteSize(), values * answer.most_bytes + 64 * 1024)
    fields = events.pick(asked, "marker_name", "header", "failure")
    return answer.write("marker_recorded", details=dict(asked.details), **fields)


def upsert_workflow_search_attributes(answer: Answer, asked: Any) -> HistoryEvent:
    given = asked.search_attributes.indexed_fields
    if not given:
        raise InvalidArgument("there are no search attributes to upsert")
    changes = SearchAttributes(indexed_fields=dict(given))
    starting.label_changes(answer.run.records, answer.state.namespace, changes)
    merged = properties.merge(SearchAttributes.FromString(answer.state.search_attributes), changes)
    starting.label_attributes(answer.run.records, answer.state.namespace, merged)
    answer.state.search_attributes = merged.SerializeToString()
    return answer.write("upsert_workflow_search_attributes", search_attributes=changes)


def modify_workflow_properties(answer: Answer, asked: Any) -> HistoryEvent:
    if not asked.upserted_memo.fields:
        raise InvalidArgument("there is no memo to upsert")
    memo = properties.merge(
        Memo.FromString(answer.state.memo), asked.upserted_memo
    ).SerializeToString()
    limits.check_size("the memo", max(len(memo), asked.ByteSize()))
    answer.state.memo = memo
    return answer.write("workflow_properties_modified", upserted_memo=asked.upserted_memo)
