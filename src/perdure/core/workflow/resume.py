"""A new run that goes on from where a closed one went wrong, and repeats no finished step.

It shares the old history up to the last task that knew nothing of the failure. Steps that were open
then get their later successes, and the others run again. Calls made after that task are `kept`.
"""

from collections import Counter, defaultdict
from functools import partial

from temporalio.api.history.v1 import HistoryEvent

from perdure.core.errors import WrongState
from perdure.core.options import FIRST_KEY_HEADER
from perdure.core.records import Records
from perdure.core.workflow import (
    chains,
    cleanup,
    history,
    reset,
    resume_point,
    reusable_results,
    slices,
    starting,
)
from perdure.core.workflow.events import attributes_of, cause_of, name_of
from perdure.core.workflow.resume_point import Point, has_ended_badly, is_command
from perdure.core.workflow.run import Run
from perdure.core.workflow.slices import Sliced, Staging
from perdure.core.workflow.state import STATUS_NAMES, Child, Status, Timer, Workflow

RESUMABLE = (Status.FAILED, Status.TIMED_OUT, Status.TERMINATED, Status.CANCELED)
_MOST_NAMED = 5


def resume(staging: Staging, base: Workflow, request_id: str, force: bool) -> Sliced[reset.Launch]:
    """Its descendants are all checked first, and then resumed ahead of their parents."""
    family = [base]
    prepared: list[tuple[Workflow, Workflow, Timer | None]] = []
    for member in family:
        _check(staging, member)
        point = yield from resume_point.find(history.walk(staging, member))
        if point.begun_since and not force:
            raise _may_have_compensated(member, point.begun_since)
        # Its close may not have reached its children, and must not once they are resumed.
        yield from cleanup.finish(staging, member.key)
        new = _Resumed(staging, member, point, request_id)
        yield from new.carry_over()
        prepared.append((member, new.state, new.restarted_timer()))
        for child in new.children_to_resume():
            found = chains.last_of_child(staging, base.namespace, child)
            if found is None:
                raise WrongState(
                    f"its child {child.id} is no longer stored; reset {member.id} instead"
                )
            if found.status in RESUMABLE:
                family.append(found)
            yield 2 * slices.EFFORT_OF_A_ROW
        yield slices.EFFORT_OF_A_RUN
    for member, state, timer in reversed(prepared[1:]):
        staging.do(partial(_launch, member, state, timer))
        staging.drafts.remove(state.key)
        yield slices.EFFORT_OF_A_RUN + slices.EFFORT_OF_A_ROW * len(state.deferred)
    return partial(_launch, *prepared[0])


def _launch(base: Workflow, state: Workflow, timer: Timer | None, records: Records) -> Workflow:
    _check(records, base)
    if timer is not None:
        records.put(timer)
    return reset.take_over(Run(records, state), base)


def _check(records: Records, base: Workflow) -> None:
    latest = starting.current(records, base.namespace, base.id)
    if latest is None or latest.key != base.key:
        raise WrongState(f"a later run of {base.id} has followed this one")
    if base.status not in RESUMABLE:
        raise WrongState(
            f"{base.id} has the status {STATUS_NAMES[base.status]}; only a workflow that failed, "
            "timed out, was terminated or cancelled, or is at a limit can be resumed"
        )


def _may_have_compensated(base: Workflow, names: list[str]) -> WrongState:
    counts = Counter(names)
    shown = [name + f" ({n} times)" * (n > 1) for name, n in counts.most_common(_MOST_NAMED)]
    return WrongState(
        f"after it went wrong, {base.id} ran {', '.join(shown)}"
        f"{' and more' * (len(counts) > _MOST_NAMED)}. If that undid earlier steps, reset the "
        "workflow instead. If it did not, resume with force."
    )


class _Resumed:
    def __init__(self, staging: Staging, base: Workflow, point: Point, request_id: str) -> None:
        self._records, self._base, self._point = staging, base, point
        self._rebuilt = reset.Rebuilt(staging, base, request_id)
        self.state = self._rebuilt.run.state
        self._keys = staging.unsuccessful_activities(base.key)
        self._news: dict[int, list[HistoryEvent]] = defaultdict(list)  # by the step's first event
        self._stopped: dict[int, int] = {}  # steps that were asked to stop, and by which event

    def carry_over(self) -> Sliced[None]:
        rebuilt, run = self._rebuilt, self._rebuilt.run
        for event in self._point.later:
            if not is_command(event):
                self._news[cause_of(event)].append(event)
            yield 1
        yield from self._share()
        yield from self._deliver()
        yield from self._end_stopped_activities()
        yield from rebuilt.restore()
        calls = yield from self._later_calls()
        yield from reusable_results.keep(
            run, calls + (yield from reusable_results.unused(self._records, self._base))
        )
        run.extend_tail()

    def children_to_resume(self) -> list[Child]:
        children = self._rebuilt.children.items()
        return [child for id, child in children if child.first_run_id and id not in self._stopped]

    def _share(self) -> Sliced[None]:
        children = {}
        for event in self._point.shared:
            name, about = name_of(event), attributes_of(event)
            if name == "activity_task_scheduled":
                self._note_key(event)
            elif name in ("activity_task_cancel_requested", "nexus_operation_cancel_requested"):
                self._stopped[about.scheduled_event_id] = event.event_id
            elif name == "start_child_workflow_execution_initiated":
                children[about.workflow_id] = event.event_id
            elif name == "request_cancel_external_workflow_execution_initiated":
                self._stopped[children.get(about.workflow_execution.workflow_id, 0)] = (
                    event.event_id
                )
            yield 1 + self._rebuilt.take(event)

    def _note_key(self, scheduled: HistoryEvent) -> None:
        """An attempt that did not succeed may still have had its effect."""
        key = self._keys.get(scheduled.event_id)
        if key and FIRST_KEY_HEADER not in (fields := attributes_of(scheduled).header.fields):
            fields[FIRST_KEY_HEADER].metadata["encoding"] = b"binary/plain"
            fields[FIRST_KEY_HEADER].data = key.encode()

    def _deliver(self) -> Sliced[None]:
        rebuilt = self._rebuilt
        new_ids: dict[int, int] = {}
        for event in self._point.later:
            name = name_of(event).removeprefix("workflow_execution_")
            if name in reset.REAPPLIED:
                reset.reapply(rebuilt.run, name, event, ())
                yield 2 * slices.EFFORT_OF_A_ROW + slices.effort_of(event)
            elif event is not self._point.blamed and (
                name == "cancel_requested" or self._stands(event)
            ):
                about = attributes_of(event)
                if (started := getattr(about, "started_event_id", 0)) in new_ids:
                    about.started_event_id = new_ids[started]
                new_ids[event.event_id] = rebuilt.run.state.next_event_id
                yield rebuilt.take(event)
            yield 1

    def _stands(self, event: HistoryEvent) -> bool:
        cause = cause_of(event)
        if cause not in self._rebuilt.pending or is_command(event):
            return False
        if "_cancel_request_" in name_of(event):  # it answers a command that is being undone
            return False
        is_start = name_of(event) in ("activity_task_started", "nexus_operation_started")
        end = self._news[cause][-1] if is_start else event
        if end is self._point.blamed:
            return False
        is_handled = end.event_id < self._point.undone_from or cause in self._stopped
        return is_handled or not has_ended_badly(end)

    def _end_stopped_activities(self) -> Sliced[None]:
        pending = self._rebuilt.pending
        for id, asked_id in self._stopped.items():
            if id in pending and name_of(pending[id]) == "activity_task_scheduled":
                del pending[id]
                fields = {"scheduled_event_id": id, "latest_cancel_requested_event_id": asked_id}
                self._rebuilt.run.write("activity_task_canceled", 0, **fields)
            yield 1

    def restarted_timer(self) -> Timer | None:
        """The one that ended the run. Others keep their due times."""
        blamed, run = self._point.blamed, self._rebuilt.run
        began = self._rebuilt.pending.get(cause_of(blamed))
        if began is None or name_of(blamed) != "timer_fired":
            return None
        run.state.deferred = tuple(one for one in run.state.deferred if one[0] != began.event_id)
        about = attributes_of(began)
        due_at = run.now + about.start_to_fire_timeout.ToMicroseconds()
        return Timer(Timer.key_for(run.state.key, about.timer_id), began.event_id, due_at)

    def _later_calls(self) -> Sliced[list[reusable_results.Entry]]:
        calls = []
        for event in self._point.later:
            is_activity = name_of(event) == "activity_task_scheduled"
            if is_activity or name_of(event) == "start_child_workflow_execution_initiated":
                news = self._news[event.event_id]
                if news and name_of(news[-1]).endswith("_completed"):
                    calls.append(reusable_results.entry(event, news))
                elif is_activity:
                    self._note_key(event)
                    slim = HistoryEvent(event_type=event.event_type)
                    attributes_of(slim).header.CopyFrom(attributes_of(event).header)
                    calls.append(reusable_results.entry(event, [slim]))
            yield slices.effort_of(event)
        return calls
