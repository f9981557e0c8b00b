"""A new run that shares an old one's history up to one of its tasks."""

from collections.abc import Collection
from typing import Any

from google.protobuf.duration_pb2 import Duration
from msgspec.structs import replace
from temporalio.api.common.v1 import Memo, SearchAttributes
from temporalio.api.enums.v1 import UpdateAdmittedEventOrigin
from temporalio.api.enums.v1 import WorkflowTaskFailedCause as Cause
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent

from perdure.core import ids
from perdure.core.activity.state import Brief
from perdure.core.errors import InvalidArgument
from perdure.core.options import read_options
from perdure.core.records import Records
from perdure.core.workflow import closing, events, history, outside, properties, starting, steps
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Child, Stage, Timer, Update, Workflow

REAPPLIED = ("signaled", "update_accepted", "update_admitted")
_CHUNK_EVENTS = 100


def reset(
    records: Records,
    base: Workflow,
    finish_id: int,
    reason: str,
    request_id: str,
    excluded: Collection[str],
) -> Workflow:
    """`excluded` has "signal" or "update", if those that came later are not to be applied again."""
    if not 1 < finish_id <= base.next_event_id:
        raise InvalidArgument(f"the event to reset to must be from 2 to {base.next_event_id}")
    rebuilt = Rebuilt(successor(records, base, request_id))
    for event in history.walk(records, base):
        if event.event_id >= finish_id:
            break
        rebuilt.take(event)
    run = rebuilt.run
    rebuilt.fail_task(base, reason)
    rebuilt.restore()
    run.state.backing_off = True  # so that one task follows all that is applied again
    for name, event in _later_events(records, base, finish_id):
        reapply(run, name, event, excluded)
    run.state.backing_off = False
    run.schedule_task()

    replaced = starting.current(records, base.namespace, base.id)
    if replaced is not None and not replaced.closed_at:
        old = Run(records, replaced)
        old.state.reset_run_id = run.state.run_id
        spared = frozenset(child.first_run_id for child in rebuilt.children.values())
        closing.terminate(old, reason, "history-resetter", spared=spared)
        old.save()
    base = records.get(Workflow, base.key) or base
    records.put(replace(base, reset_run_id=run.state.run_id))
    return outside.save(run)


def successor(records: Records, base: Workflow, request_id: str) -> Run:
    """With no events yet."""
    start = history.start_of(records, base)
    if start.HasField("workflow_execution_expiration_time"):  # the new run gets its time afresh
        overall = start.workflow_execution_timeout.ToMicroseconds()
        start.workflow_execution_expiration_time.FromMicroseconds(records.now + overall)
    blank = starting.blank(
        records, base.namespace, start, starting.new_run_id(records), base.request_id, 0
    )
    blank.parent, blank.reset_request_id = base.parent, request_id
    return Run(records, blank)


def _later_events(records: Records, base: Workflow, from_id: int) -> list[tuple[str, HistoryEvent]]:
    """Of this run, those buffered included, and of the runs that continued it."""
    found = []
    run: Workflow | None = base
    while run is not None:
        buffered = map(HistoryEvent.FromString, run.buffer)
        for event in (*history.walk(records, run, from_id), *buffered):
            name = events.name_of(event).removeprefix("workflow_execution_")
            if name in REAPPLIED:
                found.append((name, event))
        run = records.get(Workflow, ids.key_of(run.next_run_id)) if run.next_run_id else None
        from_id = 1
    return found


def reapply(run: Run, name: str, event: HistoryEvent, excluded: Collection[str]) -> None:
    about = events.attributes_of(event)
    if name == "signaled":
        if "signal" not in excluded:
            fields = events.pick(about, "signal_name", "input", "identity", "header", "request_id")
            outside.signal(run, about.request_id, links=event.links, **fields)
    elif "update" not in excluded:
        request = about.request if name == "update_admitted" else about.accepted_request
        id = request.meta.update_id
        if id and not run.records.get(Update, Update.key_for(run.state.key, id)):
            origin = UpdateAdmittedEventOrigin.UPDATE_ADMITTED_EVENT_ORIGIN_REAPPLY
            run.receive("workflow_execution_update_admitted", request=request, origin=origin)
            _note_update(run, id, Stage.ADMITTED)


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

    def __init__(self, run: Run) -> None:
        self.run = run
        self.children: dict[int, Child] = {}
        self.pending: dict[int, HistoryEvent] = {}  # by the id of the event that began it
        self._task: list[int] = []  # the ids of its scheduled and started events

    def take(self, event: HistoryEvent) -> None:
        run, state = self.run, self.run.state
        run.append(event)
        if event.event_id % _CHUNK_EVENTS == 0 or event.ByteSize() > 8 * 1024:
            run.end_chunk()
        name, about, id = events.name_of(event), events.attributes_of(event), event.event_id
        if name.startswith("workflow_task_"):
            self._task = [*self._task, id] if name.endswith(("scheduled", "started")) else []
            if name.endswith("completed"):
                state.previous_started_id = about.started_event_id
        elif name.endswith("_initiated") or name in ("activity_task_scheduled", "timer_started"):
            self.pending[id] = event
            if name.startswith("start_child"):
                about_child = about.workflow_id, about.workflow_type.name, about.parent_close_policy
                self.children[id] = Child(Child.key_for(state.key, id), *about_child)
        elif name == "child_workflow_execution_started":
            cause, run_id = about.initiated_event_id, about.workflow_execution.run_id
            self.children[cause] = replace(self.children[cause], first_run_id=run_id, started_id=id)
        elif name.startswith(("workflow_", "upsert_")):
            self._take_own(name.removeprefix("workflow_execution_"), about, id)
        elif name not in ("activity_task_started", "activity_task_cancel_requested"):
            self.pending.pop(cause := events.cause_of(event), None)
            self.children.pop(cause, None)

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

    def restore(self) -> None:
        run, state = self.run, self.run.state
        for id, event in self.pending.items():
            name, about = events.name_of(event), events.attributes_of(event)
            if name == "activity_task_scheduled":
                options = read_options(about, Duration())
                options = replace(options, priority=options.priority.over(state.priority))
                brief = Brief(about.input.SerializeToString(), about.header.SerializeToString())
                steps.schedule(run, id, about.activity_id, about.activity_type.name, options, brief)
            elif name == "timer_started":
                span = about.start_to_fire_timeout.ToMicroseconds()
                due_at = event.event_time.ToMicroseconds() + span
                run.records.put(Timer(Timer.key_for(state.key, about.timer_id), id, due_at))
                state.timers += 1
            elif (child := self.children.get(id)) is not None:
                run.records.put(child)
                state.children += 1
                run.cause(id, child=child if child.first_run_id else None, adopts=True)
            else:
                state.signals_out += name.startswith("signal")
                state.cancels_out += name.startswith("request_cancel")
                run.cause(id, event=event.SerializeToString())
