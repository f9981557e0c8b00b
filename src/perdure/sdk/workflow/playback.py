"""Feeds a run its history.

A workflow task goes the same way live and on replay: the events before it take effect one by one,
then its updates, then the local activities that ended in it, in their recorded order.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.protocol.v1 import Message
from temporalio.api.update.v1 import Request

from perdure.core.time import Instant
from perdure.core.workflow import advance
from perdure.core.workflow.commands.forms import Completion, OtherCommand
from perdure.core.workflow.compact import (
    ActivityCompleted,
    Event,
    TaskCompleted,
    TaskStarted,
    attributes_of,
    to_proto,
)
from perdure.sdk.event_loop import rules
from perdure.sdk.event_loop.rules import ORDERED_FLAG, Rules
from perdure.sdk.workflow import markers, patches
from perdure.sdk.workflow.events import COMMAND_EVENTS, HANDLERS
from perdure.sdk.workflow.outbox import mismatch
from perdure.sdk.workflow.run import Run

_SIGNALED = EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED
_MARKER = EventType.EVENT_TYPE_MARKER_RECORDED
_AT_ONCE = {
    *COMMAND_EVENTS,
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED,
    EventType.EVENT_TYPE_WORKFLOW_TASK_FAILED,  # a reset's seed is for the whole task
}
_ACCEPTED = EventType.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED
_CONTINUED = EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW


def catch_up(run: Run, events: Sequence[Event]) -> Iterator[None]:
    """Apply the events, replaying each task that they show completed, and yielding after it."""
    last = len(events) - 1
    for index, event in enumerate(events):
        run.last_id = event.id
        if not isinstance(event, TaskStarted):
            apply(run, event)
        elif index < last and isinstance(completed := events[index + 1], TaskCompleted):
            following = (events[n] for n in range(index + 2, last + 1))
            commands = itertools.takewhile(lambda e: e.kind in COMMAND_EVENTS, following)
            _begin_task(run, event, is_replaying=True)
            _replay_task(run, rules.checked(completed.flags), commands)
            run.outbox.take(run.closing)
            yield


def apply(run: Run, event: Event) -> None:
    if handler := HANDLERS.get(kind := event.kind):
        run.value_bytes += len(event.values())
        if kind in _AT_ONCE:
            handler(run, event)
        else:
            run.news.append(event)


def completed_part(events: Sequence[Event]) -> Sequence[Event]:
    """Up to the commands of the last completed task, which is the state that a query sees."""
    end = len(events)
    while end and events[end - 1].kind != TaskCompleted.kind:
        end -= 1
    while 0 < end < len(events) and events[end].kind in COMMAND_EVENTS:
        end += 1
    return events[:end]


def check_all_matched(run: Run) -> None:
    if run.outbox.sent:
        raise mismatch(None, run.outbox.sent[0])


def _begin_task(run: Run, event: TaskStarted, is_replaying: bool) -> None:
    check_all_matched(run)
    run.task_id, run.task_time, run.is_replaying = event.id, event.at, is_replaying
    run.is_told_to_continue = bool(event.reasons_to_continue)


def _see_news(run: Run) -> None:
    news, run.news = run.news, []
    is_ordered = run.rules is Rules.ORDERED
    if is_ordered:
        for event in news:
            if event.kind == _SIGNALED:
                run.inbox.expect(attributes_of(event).signal_name)
    for event in news:
        if is_ordered and (run.loop.ready or run.is_cancel_due) and run.closing is None:
            run.settle()
        HANDLERS[event.kind](run, event)
    if run.closing is None:
        run.settle()


def _replay_task(run: Run, flags: Sequence[int], commands: Iterable[Event]) -> None:
    if ORDERED_FLAG in flags:
        run.rules = Rules.ORDERED
    else:
        run.rules, run.has_old_tasks = run.old_rules, True
    accepted, marked, taken = [], [], {}
    for command in commands:
        if command.kind == _ACCEPTED:
            accepted.append(attributes_of(command))
        elif command.kind == _MARKER:
            marker = (event := to_proto(command)).marker_recorded_event_attributes
            if marker.marker_name == markers.PATCH:
                taken[markers.read_data(marker)] = event
            elif marker.marker_name in (markers.LOCAL_ACTIVITY, markers.GENERATORS):
                marked.append(event)
    patches.expect(run, flags, taken)
    run.enter(_replay_code, run, accepted, marked)
    patches.check_known(run, taken)


def _replay_code(run: Run, accepted: list[Any], marked: list[HistoryEvent]) -> None:
    unmet = run.inbox.recorded_acceptances = {update.protocol_instance_id for update in accepted}
    _see_news(run)
    for update in (one for one in accepted if one.protocol_instance_id in unmet):
        admitted = run.inbox.admitted.get(update.protocol_instance_id)
        run.inbox.accept(admitted or update.accepted_request)
        run.settle()
    run.inbox.admitted.clear()
    for event in marked:
        marker = event.marker_recorded_event_attributes
        if run.loop.bug is not None:
            break
        if marker.marker_name == markers.LOCAL_ACTIVITY:
            _replay_local(run, event)
        else:
            run.generators.close_recorded(markers.read_data(marker))
            run.settle()


def _replay_local(run: Run, event: HistoryEvent) -> None:
    marker = event.marker_recorded_event_attributes
    data = markers.read_data(marker)
    call = run.local_calls.get(data["id"])
    if call is None or not call.is_same(data["name"], marker.details["input"]):
        instead = call or next(iter(run.local_calls.values()), None)
        run.loop.block(mismatch(event, instead or next(iter(run.outbox.queued), run.closing)))
    call.record(markers.read_outcome(marker))
    run.settle()


def run_task(run: Run, event: Event, messages: Iterable[Message]) -> None:
    """The task that is open now, which `event` started."""
    assert isinstance(event, TaskStarted)
    _begin_task(run, event, is_replaying=False)
    run.rules = Rules.ORDERED
    run.enter(_see_news, run)
    if messages or run.inbox.admitted:
        offers = {id: (r, f"{id}/request", event.id - 1) for id, r in run.inbox.admitted.items()}
        for message in messages:
            if message.body.Unpack(request := Request()):
                offers[message.protocol_instance_id] = request, message.id, message.event_id
        run.inbox.admitted.clear()
        for offer in offers.values():
            if run.closing is None:
                run.enter(run.inbox.offer, *offer)
                run.enter(run.settle)
    if run.generators.due:
        run.enter(run.settle_and_tidy)


def can_run_ahead(run: Run) -> bool:
    """Whether results are all that the run's next task is likely to bring."""
    if run.local_calls or run.news or run.outbox.sent or run.outbox.awaits_other_runs():
        return False
    return run.rules is Rules.ORDERED and not run.is_replaying and run.closing is None


def run_ahead(run: Run, results: Sequence[tuple[int, bytes]], now: Instant) -> None:
    """The task that these results will start, before the engine has its events.

    Each comes with the id of the event that scheduled its activity.
    """
    run.task_id, run.task_time = advance.started_id(run.last_id, len(results)), now
    run.has_asked = False
    for scheduled_id, result in results:
        apply(run, ActivityCompleted(0, now, scheduled_id, 0, "", result))
    run.enter(_see_news, run)
    if run.generators.due:
        run.enter(run.settle_and_tidy)


def fill(run: Run, completion: Completion) -> None:
    """End the open task, putting its commands in the completion."""
    commands, inbox = completion.commands, run.inbox
    steps = run.outbox.take(run.closing)
    if run.new_flags:
        completion.flags += tuple(run.new_flags)
        run.new_flags = []
    if run.writes:
        completion.writes, run.writes, run.written_bytes = run.writes, [], 0
    if run.maps or run.mapped:
        completion.maps, completion.mapped = [one.report() for one in run.changed_maps], run.mapped
        run.changed_maps.clear()
    continues = bool(steps) and steps[-1].event_type == _CONTINUED
    if continues:
        command = steps[-1].command.continue_as_new_workflow_execution_command_attributes
        inbox.hand_over_old(command.header)
    if inbox.signals and (report := inbox.report(continues)):
        commands.append(OtherCommand(report))
    if run.notes or inbox.messages:
        commands.extend(map(OtherCommand, run.notes))
        completion.messages.extend(inbox.messages)
        run.notes, inbox.messages = [], []
    for step in steps:
        commands.append(step.as_command())
        if step.message is not None:
            completion.messages.append(step.message)
