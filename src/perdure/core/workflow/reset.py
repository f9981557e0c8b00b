"""A new run that shares an old one's history up to one of its tasks."""

from collections.abc import Callable, Collection, Iterable
from itertools import chain
from typing import Any, TypeAlias

from msgspec.structs import replace
from temporalio.api.common.v1 import Memo, SearchAttributes
from temporalio.api.enums.v1 import UpdateAdmittedEventOrigin
from temporalio.api.enums.v1 import WorkflowTaskFailedCause as Cause
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent

from perdure.core import ids
from perdure.core.errors import InvalidArgument, NotFound
from perdure.core.nexus import callbacks
from perdure.core.options import read_priority
from perdure.core.records import Records
from perdure.core.stream import rules as stream_rules
from perdure.core.workflow import (
    closing,
    deferred,
    events,
    history,
    large_values,
    notifying,
    outside,
    properties,
    signals,
    slices,
    starting,
    steps,
)
from perdure.core.workflow.run import Run
from perdure.core.workflow.slices import Sliced, Staging
from perdure.core.workflow.state import Child, Stage, Update, Workflow

REAPPLIED = ("signaled", "update_accepted", "update_admitted", "options_updated")
_CHUNK_EVENTS = 100

# Makes a prepared run its id's current one. It changes nothing but the records.
Launch: TypeAlias = Callable[[Records], Workflow]
Position: TypeAlias = tuple[int, int]  # a run's key, and an event's id


def reset(
    staging: Staging,
    base: Workflow,
    finish_id: int,
    reason: str,
    request_id: str,
    excluded: Collection[str],
    afterwards: Iterable[Callable[[Run], None]] = (),
) -> Sliced[Launch]:
    """`excluded` has "signal" or "update", if those that came later are not to be applied again."""
    if not 1 < finish_id <= base.next_event_id:
        raise InvalidArgument(f"the event to reset to must be from 2 to {base.next_event_id}")
    rebuilt = Rebuilt(staging, base, request_id)
    for event in history.walk(staging, base):
        if event.event_id >= finish_id:
            break
        yield rebuilt.take(event)
    rebuilt.fail_task(base, reason)
    yield from rebuilt.restore()
    seen = yield from _reapply_later(rebuilt.run, (base.key, finish_id), excluded)
    rebuilt.run.extend_tail()
    adopted = frozenset(child.first_run_id for child in rebuilt.children.values())

    def launch(records: Records) -> Workflow:
        run = Run(records, rebuilt.run.state)
        slices.at_once(_reapply_later(run, seen, excluded, with_buffer=True))
        for action in afterwards:
            action(run)
        replaced = starting.current(records, base.namespace, base.id)
        is_same_chain = replaced is not None and replaced.first_run_id == base.first_run_id
        if replaced is not None and is_same_chain:
            run.state.parent = replaced.parent  # which may have been reset, and adopted it
        if replaced is not None and not replaced.closed_at:
            old = Run(records, replaced)
            if is_same_chain:  # otherwise its own callers and parent must learn that it has ended
                old.state.reset_run_id = run.state.run_id
            closing.terminate(old, reason, "history-resetter", spared=adopted)
            old.save()
        return take_over(run, base)

    return launch


def take_over(run: Run, base: Workflow) -> Workflow:
    """Store a rebuilt run as the one that follows `base`."""
    records, state = run.records, run.state
    records.put(replace(_still_stored(records, base.key), reset_run_id=state.run_id))
    latest = records.latest(Workflow, state.namespace, state.id) or base
    state.generation, state.backing_off = latest.generation + 1, False
    last = latest if latest.first_run_id == state.first_run_id else _still_stored(records, base.key)
    state.callbacks = last.callbacks
    if last.callbacks:
        callbacks.attach_again(records, notifying.chain_key(run), last.key)
    if last.streams:
        ended, state.streams = stream_rules.hand_on(last.streams, last.run_id, state.run_id, True)
        records.put(replace(last, streams=ended))
    run.schedule_task()
    if state.deferred:
        run.extend_tail()
        deferred.carry_out(run)
    return outside.save(run)


def _still_stored(records: Records, key: int) -> Workflow:
    if (found := records.get(Workflow, key)) is None:
        raise NotFound("workflow not found: it was deleted")
    return found


def _reapply_later(
    run: Run, position: Position, excluded: Collection[str], with_buffer: bool = False
) -> Sliced[Position]:
    """What a run and those that continued it were sent from there on. Gives how far it came."""
    records, (key, from_id) = run.records, position
    while True:
        source = _still_stored(records, key)
        later: Iterable[HistoryEvent] = history.walk(records, source, from_id)
        if with_buffer:
            buffered = map(HistoryEvent.FromString, source.buffer)
            later = chain(later, (large_values.put_back(records, source, e) for e in buffered))
        for event in later:
            name = events.name_of(event).removeprefix("workflow_execution_")
            # A signal that a later run has inherited is also in the run that it was sent to.
            sender = event.workflow_execution_signaled_event_attributes.identity
            if name in REAPPLIED and sender != signals.INHERITED:
                reapply(run, name, event, excluded)
                yield 2 * slices.EFFORT_OF_A_ROW
            yield slices.effort_of(event)
        following = source.next_run_id and records.get(Workflow, ids.key_of(source.next_run_id))
        if not following:
            return key, max(from_id, source.next_event_id)
        key, from_id = following.key, 1
        yield slices.EFFORT_OF_A_ROW


def _end_full_chunk(run: Run, last: HistoryEvent) -> None:
    if run.state.next_event_id - run.state.tail_from >= _CHUNK_EVENTS or last.ByteSize() > 8 * 1024:
        run.end_chunk()


def reapply(run: Run, name: str, event: HistoryEvent, excluded: Collection[str]) -> None:
    about = events.attributes_of(event)
    if name == "signaled":
        if "signal" not in excluded and not signals.is_repeat(run, about.request_id):
            fields = events.pick(about, "signal_name", "input", "identity", "header", "request_id")
            signals.accept(run, about.request_id, links=event.links, **fields)
    elif name == "options_updated":
        if about.attached_request_id and not notifying.has_request(run, about.attached_request_id):
            fields = events.pick(about, "attached_request_id", "attached_completion_callbacks")
            run.receive("workflow_execution_options_updated", 0, event.links, **fields)
    elif "update" not in excluded:
        request = about.request if name == "update_admitted" else about.accepted_request
        id = request.meta.update_id
        if id and not run.records.get(Update, Update.key_for(run.state.key, id)):
            origin = UpdateAdmittedEventOrigin.UPDATE_ADMITTED_EVENT_ORIGIN_REAPPLY
            run.receive("workflow_execution_update_admitted", request=request, origin=origin)
            _note_update(run, id, Stage.ADMITTED)
    _end_full_chunk(run, event)


def _note_update(run: Run, id: str, stage: Stage, **fields: Any) -> None:
    state = run.state
    run.records.put(Update(Update.key_for(state.key, id), stage, **fields))
    state.updates = tuple(other for other in state.updates if other != id)
    if stage is Stage.COMPLETED:
        state.updates_completed += 1
    else:
        state.updates += (id,)


class Rebuilt:
    """Copies events to the new run, and works out what they leave pending."""

    def __init__(self, staging: Staging, base: Workflow, request_id: str) -> None:
        start = history.start_of(staging, base)
        if start.HasField("workflow_execution_expiration_time"):  # it gets its time afresh
            overall = start.workflow_execution_timeout.ToMicroseconds()
            start.workflow_execution_expiration_time.FromMicroseconds(staging.now + overall)
        run_id = starting.new_run_id(staging)
        state = starting.blank(staging, base.namespace, start, run_id, base.request_id, 0)
        state.parent, state.reset_request_id = base.parent, request_id
        state.is_foreign, state.extensions = base.is_foreign, base.extensions
        state.inherited, state.mapped, state.handling = base.inherited, base.mapped, base.handling
        state.build, state.is_pinned, state.override = base.build, base.is_pinned, base.override
        state.backing_off = True  # so that one task follows all that is applied again
        staging.drafts.add(state.key)
        self.run = Run(staging, state)
        self.children: dict[int, Child] = {}
        self.pending: dict[int, HistoryEvent] = {}  # by the id of the event that began it
        # Of operations, by the events that scheduled them: the events of a start, and of a cancel.
        self._started: dict[int, int] = {}
        self._canceling: dict[int, int] = {}
        self._task: list[int] = []  # the ids of its scheduled and started events

    def take(self, event: HistoryEvent) -> int:
        """Gives the effort."""
        run, state = self.run, self.run.state
        run.note_request(run.append(event))
        _end_full_chunk(run, event)
        name, about, id = events.name_of(event), events.attributes_of(event), event.event_id
        if name.startswith("workflow_task_"):
            self._task = [*self._task, id] if name.endswith(("scheduled", "started")) else []
            if name.endswith("completed"):
                state.previous_started_id = about.started_event_id
        elif name.endswith("_initiated") or name in ("activity_task_scheduled", "timer_started"):
            self.pending[id] = event
            if name.startswith("start_child"):
                self.children[id] = deferred.child_of(run, event)
        elif name.startswith("nexus_operation_"):
            self._take_operation(name.removeprefix("nexus_operation_"), event)
        elif name == "child_workflow_execution_started":
            cause, run_id = about.initiated_event_id, about.workflow_execution.run_id
            self.children[cause] = replace(self.children[cause], first_run_id=run_id, started_id=id)
        elif name.startswith(("workflow_", "upsert_")):
            self._take_own(name.removeprefix("workflow_execution_"), about, id)
            return slices.EFFORT_OF_A_ROW + slices.effort_of(event)
        elif name not in ("activity_task_started", "activity_task_cancel_requested"):
            self.pending.pop(cause := events.cause_of(event), None)
            self.children.pop(cause, None)
        return slices.effort_of(event)

    def _take_operation(self, name: str, event: HistoryEvent) -> None:
        id, scheduled_id = event.event_id, events.cause_of(event)
        if name == "started":
            self._started[scheduled_id] = id
        elif name == "scheduled":
            self.pending[id] = event
        elif name == "cancel_requested":
            if scheduled_id in self.pending:
                self.pending[id], self._canceling[scheduled_id] = event, id
        else:
            self.pending.pop(self._canceling.pop(scheduled_id, 0), None)
            if not name.startswith("cancel_request_"):
                self.pending.pop(scheduled_id, None)

    def _take_own(self, name: str, about: Any, id: int) -> None:
        run, state = self.run, self.run.state
        match name:
            case "signaled":
                state.signals_received += 1
            case "cancel_requested":
                state.cancel_requested = True
            case "upsert_workflow_search_attributes":
                old = SearchAttributes.FromString(state.search_attributes)
                merged = properties.merge(old, about.search_attributes)
                state.search_attributes = merged.SerializeToString()
            case "workflow_properties_modified":
                memo = properties.merge(Memo.FromString(state.memo), about.upserted_memo)
                state.memo = memo.SerializeToString()
            case "options_updated" if about.HasField("priority"):
                state.priority = read_priority(about.priority)
            case "update_admitted":
                _note_update(run, about.request.meta.update_id, Stage.ADMITTED)
            case "update_accepted":
                _note_update(run, about.protocol_instance_id, Stage.ACCEPTED, accepted_id=id)
            case "update_completed":
                outcome = about.outcome.SerializeToString()
                _note_update(run, about.meta.update_id, Stage.COMPLETED, outcome=outcome)

    def fail_task(self, base: Workflow, reason: str) -> None:
        run = self.run
        if not self._task:
            raise InvalidArgument("no workflow task is pending just before the event to reset to")
        scheduled_id, *started = self._task
        if not started:
            fields = {"scheduled_event_id": scheduled_id, "identity": "history-service"}
            run.extend_tail()
            fields["history_size_bytes"] = run.state.history_bytes
            started = [run.write("workflow_task_started", 0, **fields).event_id]
        failure = Failure(message=reason)
        failure.reset_workflow_failure_info.SetInParent()
        run.write(
            "workflow_task_failed",
            scheduled_event_id=scheduled_id,
            started_event_id=started[0],
            cause=Cause.WORKFLOW_TASK_FAILED_CAUSE_RESET_WORKFLOW,
            failure=failure,
            identity="history-service",
            base_run_id=base.run_id,
            new_run_id=run.state.run_id,
        )

    def restore(self) -> Sliced[None]:
        """Count the pending steps, and leave it to the new run to begin them again."""
        state = self.run.state
        for id, event in self.pending.items():
            name = events.name_of(event)
            if name == "activity_task_scheduled":
                state.activities += 1
                steps.note_id(state, events.attributes_of(event).activity_id)
            elif (child := self.children.get(id)) is not None:
                state.children += 1
                if child.first_run_id:
                    self.run.records.put(child)
            state.operations += name == "nexus_operation_scheduled"
            state.timers += name == "timer_started"
            state.signals_out += name.startswith("signal")
            state.cancels_out += name.startswith("request_cancel")
            yield 2
        state.deferred = tuple((id, self._started.get(id, 0)) for id in self.pending)
