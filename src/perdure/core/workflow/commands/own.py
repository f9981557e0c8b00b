"""Commands that concern the run alone: activities, timers, markers and properties."""

from typing import Any

from temporalio.api.command import v1 as command_api
from temporalio.api.common.v1 import Memo, SearchAttributes
from temporalio.api.history.v1 import HistoryEvent

from perdure.core import limits
from perdure.core.activity.state import Brief, Phase
from perdure.core.errors import InvalidArgument
from perdure.core.time import MILLISECOND, read_span
from perdure.core.workflow import events, kept, properties, starting, steps
from perdure.core.workflow.commands.answer import Answer, BadCommand
from perdure.core.workflow.state import Timer


def schedule_activity_task(
    answer: Answer, asked: command_api.ScheduleActivityTaskCommandAttributes
) -> HistoryEvent:
    state, id = answer.state, limits.check_name("activity id", asked.activity_id)
    input = asked.input.SerializeToString()
    limits.check_size("the activity's input", len(input), answer.most_bytes)
    shared = command_api.ScheduleActivityTaskCommandAttributes()
    shared.CopyFrom(asked)
    for name in ("activity_id", "input", "header"):
        shared.ClearField(name)
    type, options, scheduled = steps.shape(
        shared.SerializeToString(), state.run_timeout, state.priority
    )
    header = None
    if asked.HasField("header"):
        limits.check_size("the activity's header", len(header := asked.header.SerializeToString()))
    answer.check_room(state.activities, "PENDING_ACTIVITIES_LIMIT_EXCEEDED")
    if steps.is_pending(answer.run, id):
        raise BadCommand("SCHEDULE_ACTIVITY_DUPLICATE_ID", f"activity {id!r} is pending")
    event = answer.write("activity_task_scheduled", activity_id=id)
    about = event.activity_task_scheduled_event_attributes
    about.MergeFromString(scheduled)
    if input:
        about.input.MergeFromString(input)
    if header is not None:
        about.header.CopyFrom(asked.header)
    if state.kept:
        if kept.answers(answer.run, event):
            return event
        header = about.header.SerializeToString()
    brief = Brief(input, header or b"")
    key = steps.schedule(answer.run, event.event_id, id, type, options, brief)
    if asked.request_eager_execution:
        answer.eager.append(key)
    return event


def request_cancel_activity_task(answer: Answer, asked: Any) -> HistoryEvent:
    id, run = asked.scheduled_event_id, answer.run
    pending = run.records.activities_of(answer.state.key, only_open=True, event_id=id or -1)
    has_just_ended = answer.buffered(lambda _, about: getattr(about, "scheduled_event_id", 0) == id)
    if (not pending and not has_just_ended) or (
        pending and pending[0].phase is Phase.CANCEL_REQUESTED
    ):
        raise InvalidArgument(f"no activity that event {id} scheduled can be canceled")
    event = answer.write("activity_task_cancel_requested", scheduled_event_id=id)
    if pending:
        steps.cancel(run, pending[0], event.event_id, answer.identity)
    return event


def start_timer(answer: Answer, asked: Any) -> HistoryEvent:
    run = answer.run
    key = Timer.key_for(answer.state.key, limits.check_name("timer id", asked.timer_id))
    span = read_span(asked.start_to_fire_timeout, "a timer's duration")
    if answer.state.timers and run.records.get(Timer, key):
        raise BadCommand("START_TIMER_DUPLICATE_ID", f"timer {asked.timer_id!r} is pending")
    event = answer.write("timer_started", **events.pick(asked, "timer_id", "start_to_fire_timeout"))
    run.records.put(Timer(key, event.event_id, run.now + max(span, MILLISECOND)))
    answer.state.timers += 1
    return event


def cancel_timer(answer: Answer, asked: Any) -> HistoryEvent:
    state, id = answer.state, limits.check_name("timer id", asked.timer_id)
    if timer := answer.run.records.get(Timer, Timer.key_for(state.key, id)):
        answer.run.records.remove(timer)
        state.timers -= 1
        started_id = timer.started_id
    elif fired := answer.buffered(
        lambda name, about: name == "timer_fired" and about.timer_id == id
    ):
        state.buffer = tuple(event for event in state.buffer if event is not fired)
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
