"""Feeds a run its history.

A workflow task goes the same way live and on replay: the events before it take effect one by one,
then its updates, then the local activities that ended in it, in their recorded order.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from temporalio.api.common.v1 import Payloads
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.protocol.v1 import Message
from temporalio.api.update.v1 import Request
from temporalio.api.workflowservice.v1 import RespondWorkflowTaskCompletedRequest

from perdure.core.time import Instant
from perdure.core.workflow.state import STRIDE_EVENTS
from perdure.sdk.workflow import markers, patches, rules
from perdure.sdk.workflow.calls import ActivityCall
from perdure.sdk.workflow.events import COMMAND_EVENTS, HANDLERS
from perdure.sdk.workflow.outbox import mismatch
from perdure.sdk.workflow.rules import ORDERED_FLAG, Rules
from perdure.sdk.workflow.run import Run

_TASK_STARTED = EventType.EVENT_TYPE_WORKFLOW_TASK_STARTED
_TASK_COMPLETED = EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
_SIGNALED = EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED
_MARKER = EventType.EVENT_TYPE_MARKER_RECORDED
_AT_ONCE = {*COMMAND_EVENTS, EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED}
_TASK_FAILED = EventType.EVENT_TYPE_WORKFLOW_TASK_FAILED
_OF_A_STRIDE = [
    EventType.EVENT_TYPE_ACTIVITY_TASK_STARTED,
    EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED,
]
_ACCEPTED = EventType.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED
_CONTINUED = EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW


def catch_up(run: Run, events: Sequence[HistoryEvent]) -> Iterator[None]:
    """Apply the events, replaying each task that they show completed, and yielding after it."""
    last = len(events) - 1
    for index, event in enumerate(events):
        kind = event.event_type
        if kind == _TASK_STARTED:
            if index < last and events[index + 1].event_type == _TASK_COMPLETED:
                following = (events[n] for n in range(index + 2, last + 1))
                commands = itertools.takewhile(lambda e: e.event_type in COMMAND_EVENTS, following)
                _begin_task(run, event, is_replaying=True)
                _replay_task(run, rules.flags_of(events[index + 1]), list(commands))
                run.outbox.take(run.closing)
                yield
        elif handler := HANDLERS.get(kind):
            if kind in _AT_ONCE or kind == _TASK_FAILED:  # a reset's seed is for the whole task
                handler(run, event)
            else:
                run.news.append(event)


def completed_part(events: Sequence[HistoryEvent]) -> Sequence[HistoryEvent]:
    """Up to the commands of the last completed task, which is the state that a query sees."""
    end = len(events)
    while end and events[end - 1].event_type != _TASK_COMPLETED:
        end -= 1
    while 0 < end < len(events) and events[end].event_type in COMMAND_EVENTS:
        end += 1
    return events[:end]


def check_all_matched(run: Run) -> None:
    if run.outbox.sent:
        raise mismatch(None, run.outbox.sent[0])


def _begin_task(run: Run, event: HistoryEvent, is_replaying: bool) -> None:
    check_all_matched(run)
    run.task_event, run.task_id, run.is_replaying = event, event.event_id, is_replaying
    run.foreseen_time = 0


def _see_news(run: Run) -> None:
    news, run.news = run.news, []
    is_ordered = run.rules is Rules.ORDERED
    if is_ordered:
        for event in news:
            if event.event_type == _SIGNALED:
                run.inbox.expect(event.workflow_execution_signaled_event_attributes.signal_name)
    for event in news:
        if is_ordered and (run.loop.ready or run.is_cancel_due) and run.closing is None:
            run.settle()
        HANDLERS[event.event_type](run, event)
    if run.closing is None:
        run.settle()


def _replay_task(run: Run, flags: Sequence[int], commands: list[HistoryEvent]) -> None:
    if ORDERED_FLAG in flags:
        run.rules = Rules.ORDERED
    elif [event.event_type for event in run.news] != _OF_A_STRIDE:  # which has no flags
        run.rules, run.has_old_tasks = run.old_rules, True
    accepted, marked, taken = [], [], {}
    for event in commands:
        if event.event_type == _ACCEPTED:
            accepted.append(event.workflow_execution_update_accepted_event_attributes)
        elif event.event_type == _MARKER:
            marker = event.marker_recorded_event_attributes
            if marker.marker_name == markers.PATCH:
                taken[markers.read_data(marker)] = event
            elif marker.marker_name in (markers.LOCAL_ACTIVITY, markers.GENERATORS):
                marked.append(event)
    patches.expect(run, flags, taken)
    run.enter(_replay_code, run, accepted, marked)
    patches.check_known(run, taken)


def _replay_code(run: Run, accepted: list[Any], marked: list[HistoryEvent]) -> None:
    _see_news(run)
    for update in accepted:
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


def run_task(run: Run, event: HistoryEvent, messages: Iterable[Message]) -> None:
    """The task that is open now, which `event` started."""
    _begin_task(run, event, is_replaying=False)
    run.rules = Rules.ORDERED
    run.enter(_see_news, run)
    if messages or run.inbox.admitted:
        offers = {
            id: (r, f"{id}/request", event.event_id - 1) for id, r in run.inbox.admitted.items()
        }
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


def can_run_ahead(run: Run, activity_id: str) -> bool:
    """Whether the activity's completion is all that the run's next task is likely to bring."""
    call = run.lone_call
    is_alone = call is not None and call.id == activity_id and not run.outbox.open
    is_quiet = not (run.inbox.is_in_use or run.local_calls or run.news)
    return is_alone and is_quiet and run.rules is Rules.ORDERED


def run_ahead(run: Run, result: Payloads, now: Instant) -> None:
    """The task that the lone call's completion will start, before the engine has its events."""
    call = run.lone_call
    assert call is not None
    run.outbox.take_as_matched(call, run.task_id + 2)
    run.task_id += STRIDE_EVENTS
    run.foreseen_time, run.has_asked = now, False
    call.end(result)
    run.enter(run.settle_and_tidy)


def take_stride(run: Run) -> ActivityCall | None:
    """End the open task, if its one command is a call that a stride can carry."""
    call = run.outbox.only_step()
    if type(call) is not ActivityCall or not call.fits_a_stride():
        return None
    if run.closing or run.notes or run.new_flags or run.inbox.messages or run.local_calls:
        return None
    run.outbox.take(None)
    run.lone_call = call
    return call


def fill(run: Run, request: RespondWorkflowTaskCompletedRequest) -> None:
    """End the open task, putting its commands in the request."""
    commands, inbox = request.commands, run.inbox
    steps = run.outbox.take(run.closing)
    if run.new_flags:
        request.sdk_metadata.lang_used_flags.extend(run.new_flags)
        run.new_flags = []
    continues = bool(steps) and steps[-1].event_type == _CONTINUED
    if continues:
        command = steps[-1].command.continue_as_new_workflow_execution_command_attributes
        inbox.hand_over_old(command.header)
    if inbox.signals and (report := inbox.report(continues)):
        commands.append(report)
    if run.notes or inbox.messages:
        commands.extend(run.notes)
        request.messages.extend(inbox.messages)
        run.notes, inbox.messages = [], []
    step = None
    for step in steps:
        commands.append(step.command)
        if step.message is not None:
            request.messages.append(step.message)
    run.lone_call = step if type(step) is ActivityCall and len(commands) == 1 else None
