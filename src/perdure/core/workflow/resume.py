"""A new run that goes on from where a closed one went wrong, and repeats no finished step.

It shares the old history up to the last task that knew nothing of the failure. Steps that were open
then get their later successes, and the others run again. Calls made after that task are `kept`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec.structs import replace
from temporalio.api.history.v1 import HistoryEvent

from perdure.core.errors import WrongState
from perdure.core.options import FIRST_KEY_HEADER
from perdure.core.records import Records
from perdure.core.workflow import effects, history, kept, outside, reset, resume_point, starting
from perdure.core.workflow.events import attributes_of, cause_of, name_of
from perdure.core.workflow.resume_point import Point, has_ended_badly, is_command
from perdure.core.workflow.state import STATUS_NAMES, Child, Effect, Status, Timer, Workflow

_RESUMABLE = (Status.FAILED, Status.TIMED_OUT, Status.TERMINATED, Status.CANCELED)
_DEEPEST_CHILD = 100
_MOST_NAMED = 5


def resume(
    records: Records, base: Workflow, request_id: str, force: bool, depth: int = 0
) -> Workflow:
    _check(records, base, depth)
    events = list(history.walk(records, base))
    point = resume_point.find(events)
    if point.begun_since and not force:
        raise _may_have_compensated(base, point.begun_since)
    _close_children(records, base)
    new = _Resumed(records, base, point, request_id)
    run = new.carry_over()
    for child in new.children_to_resume():
        found = effects.latest_of_chain(records, base.namespace, child)
        if found is None:
            raise WrongState(f"its child {child.id} is no longer stored; reset {base.id} instead")
        if found.status in _RESUMABLE:
            resume(records, found, request_id, force, depth + 1)
    records.put(replace(records.get(Workflow, base.key) or base, reset_run_id=run.run_id))
    return run


def _check(records: Records, base: Workflow, depth: int) -> None:
    latest = starting.current(records, base.namespace, base.id)
    if latest is None or latest.key != base.key:
        raise WrongState(f"a later run of {base.id} has followed this one")
    if base.status not in _RESUMABLE:
        raise WrongState(
            f"{base.id} has the status {STATUS_NAMES[base.status]}; only a workflow that failed, "
            "timed out, or was terminated or cancelled can be resumed"
        )
    if depth > _DEEPEST_CHILD:
        raise WrongState(f"children nest more than {_DEEPEST_CHILD} deep; resume {base.id} first")


def _may_have_compensated(base: Workflow, names: list[str]) -> WrongState:
    counts = Counter(names)
    shown = [name + f" ({n} times)" * (n > 1) for name, n in counts.most_common(_MOST_NAMED)]
    return WrongState(
        f"after it went wrong, {base.id} ran {', '.join(shown)}"
        f"{' and more' * (len(counts) > _MOST_NAMED)}. If that undid earlier steps, reset the "
        "workflow instead. If it did not, resume with force."
    )


def _close_children(records: Records, base: Workflow) -> None:
    """Its close may not have reached them yet, and must not reach them once they are resumed."""
    for number in range(1, base.children + 1):
        if effect := records.get(Effect, Effect.key_of(base.key, base.next_event_id - 1, number)):
            effects.apply(records, effect)


class _Resumed:
    def __init__(self, records: Records, base: Workflow, point: Point, request_id: str) -> None:
        self._records, self._base, self._point = records, base, point
        self._rebuilt = reset.Rebuilt(reset.successor(records, base, request_id))
        self._keys = {
            activity.generation: activity.run_id
            for activity in records.activities_of(base.key, only_open=False)
        }
        self._news: dict[int, list[HistoryEvent]] = defaultdict(list)  # by the step's first event
        for event in point.later:
            if not is_command(event):
                self._news[cause_of(event)].append(event)
        self._stopped: dict[int, int] = {}  # steps that were asked to stop, and by which event

    def carry_over(self) -> Workflow:
        rebuilt, run = self._rebuilt, self._rebuilt.run
        self._share()
        run.state.backing_off = True  # so that one task follows all that is delivered
        self._deliver()
        self._end_stopped_activities()
        rebuilt.restore()
        self._restart_timer()
        kept.keep(run, [*self._later_calls(), *kept.unused(self._records, self._base)])
        run.state.backing_off = False
        run.schedule_task()
        return outside.save(run)

    def children_to_resume(self) -> list[Child]:
        children = self._rebuilt.children.items()
        return [child for id, child in children if child.first_run_id and id not in self._stopped]

    def _share(self) -> None:
        shared, children = self._point.shared, {}
        ended = {cause_of(event) for event in shared if name_of(event) == "activity_task_completed"}
        for event in shared:
            name, about = name_of(event), attributes_of(event)
            if name == "activity_task_scheduled" and event.event_id not in ended:
                self._note_key(event)
            elif name == "activity_task_cancel_requested":
                self._stopped[about.scheduled_event_id] = event.event_id
            elif name == "start_child_workflow_execution_initiated":
                children[about.workflow_id] = event.event_id
            elif name == "request_cancel_external_workflow_execution_initiated":
                self._stopped[children.get(about.workflow_execution.workflow_id, 0)] = (
                    event.event_id
                )
            self._rebuilt.take(event)

    def _note_key(self, scheduled: HistoryEvent) -> None:
        """An attempt that did not succeed may still have had its effect."""
        fields, key = attributes_of(scheduled).header.fields, self._keys.get(scheduled.event_id)
        if key and FIRST_KEY_HEADER not in fields:
            fields[FIRST_KEY_HEADER].metadata["encoding"] = b"binary/plain"
            fields[FIRST_KEY_HEADER].data = key.encode()

    def _deliver(self) -> None:
        rebuilt = self._rebuilt
        new_ids: dict[int, int] = {}
        for event in self._point.later:
            name = name_of(event).removeprefix("workflow_execution_")
            if name in reset.REAPPLIED:
                reset.reapply(rebuilt.run, name, event, ())
            elif event is not self._point.blamed and (
                name == "cancel_requested" or self._stands(event)
            ):
                about = attributes_of(event)
                if (started := getattr(about, "started_event_id", 0)) in new_ids:
                    about.started_event_id = new_ids[started]
                new_ids[event.event_id] = rebuilt.run.state.next_event_id
                rebuilt.take(event)

    def _stands(self, event: HistoryEvent) -> bool:
        cause = cause_of(event)
        if cause not in self._rebuilt.pending or is_command(event):
            return False
        end = self._news[cause][-1] if name_of(event) == "activity_task_started" else event
        if end is self._point.blamed:
            return False
        is_handled = end.event_id < self._point.undone_from or cause in self._stopped
        return is_handled or not has_ended_badly(end)

    def _end_stopped_activities(self) -> None:
        pending = self._rebuilt.pending
        for id, asked_id in self._stopped.items():
            if id in pending and name_of(pending[id]) == "activity_task_scheduled":
                del pending[id]
                fields = {"scheduled_event_id": id, "latest_cancel_requested_event_id": asked_id}
                self._rebuilt.run.write("activity_task_canceled", 0, **fields)

    def _restart_timer(self) -> None:
        blamed, run = self._point.blamed, self._rebuilt.run
        began = self._rebuilt.pending.get(cause_of(blamed))
        if began is not None and name_of(blamed) == "timer_fired":
            about = attributes_of(began)
            due_at = run.now + about.start_to_fire_timeout.ToMicroseconds()
            run.records.put(
                Timer(Timer.key_for(run.state.key, about.timer_id), began.event_id, due_at)
            )

    def _later_calls(self) -> Iterator[kept.Entry]:
        for event in self._point.later:
            is_activity = name_of(event) == "activity_task_scheduled"
            if is_activity or name_of(event) == "start_child_workflow_execution_initiated":
                news = self._news[event.event_id]
                if news and name_of(news[-1]).endswith("_completed"):
                    yield kept.entry(event, news)
                elif is_activity:
                    self._note_key(event)
                    slim = HistoryEvent(event_type=event.event_type)
                    attributes_of(slim).header.CopyFrom(attributes_of(event).header)
                    yield kept.entry(event, [slim])
