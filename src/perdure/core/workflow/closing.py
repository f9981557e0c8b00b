"""How a run ends, and the run that may follow it."""

from collections.abc import Collection
from typing import Any

from temporalio.api.common.v1 import Payloads
from temporalio.api.enums.v1 import ContinueAsNewInitiator as Initiator
from temporalio.api.enums.v1 import ParentClosePolicy
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent

from perdure.core import failures
from perdure.core.records import Records
from perdure.core.retry import RetryStop, read_retry_policy
from perdure.core.stream import rules as stream_rules
from perdure.core.time import SECOND, Span, duration
from perdure.core.workflow import (
    cron,
    events,
    history,
    notifying,
    on_failure,
    operations,
    queries,
    signals,
    starting,
    steps,
    system_attributes,
    tasks,
    updates,
    versioning,
)
from perdure.core.workflow.run import Run
from perdure.core.workflow.starting import Start
from perdure.core.workflow.state import Child, Cleanup, Status, Timer, Workflow

_RETRY_IN_PROGRESS = 1
_FAILED = (Status.FAILED, Status.TIMED_OUT)
_SHORTEST_RUN = SECOND  # so that a workflow that only continues cannot spin
_MOST_ENDED_AT_ONCE = 100  # of a run's steps. More are left to its `cleanup`
_OF_THE_CHAIN = (
    "workflow_id",
    "workflow_execution_timeout",
    "workflow_execution_expiration_time",
    "first_execution_run_id",
    "parent_workflow_namespace",
    "parent_workflow_namespace_id",
    "parent_workflow_execution",
    "parent_initiated_event_id",
    "root_workflow_execution",
    "priority",
)


def complete(run: Run, task_id: int, result: Payloads | None) -> HistoryEvent:
    if run.state.may_repeat:
        _follow_cron(run, last_completion_result=result)
    return _close(run, Status.COMPLETED, workflow_task_completed_event_id=task_id, result=result)


def fail(run: Run, task_id: int, failure: Failure) -> HistoryEvent:
    return _close(
        run,
        Status.FAILED,
        workflow_task_completed_event_id=task_id,
        failure=failure,
        retry_state=_follow_failure(run, failure),
    )


def cancel(run: Run, task_id: int, details: Payloads | None) -> HistoryEvent:
    return _close(run, Status.CANCELED, workflow_task_completed_event_id=task_id, details=details)


def time_out(run: Run) -> None:
    tasks.interrupt(run)
    retry_state: int = RetryStop.DEADLINE.value
    if not 0 < run.state.execution_deadline <= run.now:
        failure = failures.timeout(failures.START_TO_CLOSE, "workflow timeout")
        failure.source = "Server"
        retry_state = _follow_failure(run, failure)
    _close(run, Status.TIMED_OUT, retry_state=retry_state)


def terminate(
    run: Run,
    reason: str,
    identity: str = "history-service",
    details: Payloads | None = None,
    spared: frozenset[str] = frozenset(),
) -> HistoryEvent:
    """`spared` names the first runs of children that a reset's new run takes over."""
    tasks.interrupt(run)
    return _close(run, Status.TERMINATED, spared, reason=reason, identity=identity, details=details)


def make_way(records: Records, workflow: Workflow, new_run_id: str) -> None:
    """Terminate a run whose id a new one is taking."""
    details = Payloads.FromString(failures.text_details(f"terminated by new runID: {new_run_id}"))
    terminate(
        run := Run(records, workflow), "TerminateIfRunning WorkflowIdReusePolicy", details=details
    )
    run.save()


def continue_as_new(
    run: Run, task_id: int, start: Start, delay: Span, report: signals.Report, upgrade: int
) -> HistoryEvent:
    """`upgrade` is Temporal's initial versioning behaviour."""
    versioning.pass_on(run.records, run.state, start, with_version=not upgrade)
    start.initiator = start.initiator or Initiator.CONTINUE_AS_NEW_INITIATOR_WORKFLOW
    wait = max(delay, run.state.begins_at + _SHORTEST_RUN - run.now)
    _succeed(run, start, wait, report, wants_ramp=upgrade == versioning.USE_RAMP)
    run.state.unread = ()  # they are the next run's now
    fields = events.pick(
        start,
        "workflow_type",
        "task_queue",
        "input",
        "workflow_run_timeout",
        "workflow_task_timeout",
        "header",
        "memo",
        "search_attributes",
        "last_completion_result",
    )
    return _close(
        run,
        Status.CONTINUED_AS_NEW,
        workflow_task_completed_event_id=task_id,
        backoff_start_interval=duration(delay) if delay else None,
        initial_versioning_behavior=upgrade,
        **fields,
    )


def chain_of(run: Run) -> Start:
    """What any successor inherits."""
    return Start(**events.pick(history.start_of(run.records, run.state), *_OF_THE_CHAIN))


def _again(run: Run, first: Start, initiator: Initiator.ValueType, **changes: Any) -> Start:
    start = starting.carried(first)
    start.MergeFrom(chain_of(run))
    start.ClearField("identity")
    start.ClearField("continued_failure")
    for name, value in changes.items():
        start.ClearField(name)  # type: ignore[arg-type]
        start.MergeFrom(Start(**{name: value}))
    start.initiator = initiator
    is_retry = initiator == Initiator.CONTINUE_AS_NEW_INITIATOR_RETRY
    with_version = is_retry and first.HasField("inherited_pinned_version")
    versioning.pass_on(run.records, run.state, start, with_version=with_version)
    return start


def _follow_failure(run: Run, failure: Failure) -> int:
    """Begin a retry or the next cron run, if there is one. Gives the retry state."""
    if not run.state.may_repeat:
        return RetryStop.NO_POLICY.value
    first = history.start_of(run.records, run.state)
    stop = RetryStop.NO_POLICY
    if first.HasField("retry_policy"):
        policy = read_retry_policy(first.retry_policy)
        asked = failure.application_failure_info.next_retry_delay.ToMicroseconds()
        delay = asked if asked > 0 else policy.delay_after(first.attempt)
        stop = policy.refuses(failure, first.attempt)
        if not stop and 0 < run.state.execution_deadline <= run.now + delay:
            stop = RetryStop.DEADLINE
        if not stop:
            retry = Initiator.CONTINUE_AS_NEW_INITIATOR_RETRY
            start = _again(run, first, retry, continued_failure=failure, attempt=first.attempt + 1)
            _succeed(run, start, delay)
            return _RETRY_IN_PROGRESS
    _follow_cron(run, continued_failure=failure)
    return stop.value


def _follow_cron(run: Run, **changes: Any) -> None:
    first = history.start_of(run.records, run.state)
    if first.cron_schedule:
        # Times that passed during this run are skipped.
        delay = cron.delay(first.cron_schedule, run.state.begins_at, run.now)
        start = _again(run, first, Initiator.CONTINUE_AS_NEW_INITIATOR_CRON_SCHEDULE, **changes)
        _succeed(run, start, delay)


def _succeed(
    run: Run,
    start: Start,
    delay: Span,
    report: signals.Report = signals.NO_REPORT,
    wants_ramp: bool = False,
) -> None:
    state = run.state
    start.continued_execution_run_id = state.run_id
    start.completion_callbacks.extend(notifying.of_the_chain(run))
    successor = starting.begin(
        run.records,
        state.namespace,
        start,
        request_id=state.request_id,
        delay=delay,
        parent=state.parent,
    )
    successor.state.wants_ramp, successor.state.handling = wants_ramp, state.handling
    successor.state.callbacks = state.callbacks
    if state.streams:
        is_retry = start.initiator == Initiator.CONTINUE_AS_NEW_INITIATOR_RETRY
        state.streams, successor.state.streams = stream_rules.hand_on(
            state.streams, state.run_id, successor.state.run_id, is_retry
        )
    if state.pause is not None:  # a task that was under way, or a timeout, must not end the pause
        successor.state.status, successor.state.pause = Status.PAUSED, state.pause
        system_attributes.note_pauses(run.records, successor.state)
    signals.count_unread(successor.state, report.unread)
    if report.handed_over:
        successor.state.inherits = state.key, report.handed_over
    successor.schedule_task()
    state.next_run_id = successor.save().run_id


def _close(
    run: Run, status: Status, spared: frozenset[str] = frozenset(), /, **fields: Any
) -> HistoryEvent:
    state = run.state
    if state.next_run_id:
        fields["new_execution_run_id"] = state.next_run_id
    event = run.write(f"workflow_execution_{status.name.lower()}", 0, **fields)
    state.status, state.closed_at, state.sticky = status, run.now, ""
    state.task, state.buffer, state.backing_off, state.task_failure = None, (), False, b""
    state.inherits, state.is_held, state.pause = None, False, None
    if state.system_attributes:
        system_attributes.note_close(state)
    if status in _FAILED and fields["retry_state"] != _RETRY_IN_PROGRESS:
        on_failure.of_workflow(run, fields.get("failure"))
    updates.abort(run)
    queries.release(run)
    if state.callbacks and not (state.next_run_id or state.reset_run_id):
        notifying.chain_ended(run, event)
    pending = state.activities + state.timers + state.children + state.operations
    if state.deferred or pending > _MOST_ENDED_AT_ONCE:
        run.records.put(Cleanup(Cleanup.key_for(0, state.key), run.now, tuple(sorted(spared))))
    else:
        _end_steps(run, event.event_id, spared)
    state.activities = state.timers = state.operations = 0
    if state.parent is not None and not state.next_run_id and not state.reset_run_id:
        run.cause(event.event_id, event=event.SerializeToString(), parent=state.parent)
    return event


def _end_steps(run: Run, event_id: int, spared: frozenset[str]) -> None:
    state, records = run.state, run.records
    if state.activities:
        steps.abandon(run, records.activities_of(state.key, only_open=True))
    if state.operations:
        operations.abandon(run, records.open_operations(state.key, _MOST_ENDED_AT_ONCE))
    for timer in records.all(Timer, state.key) if state.timers else ():
        records.remove(timer)
    for number, child in enumerate(records.all(Child, state.key) if state.children else (), 1):
        if ends_with_parent(child, spared):
            run.cause(event_id, number, child=child)


def ends_with_parent(child: Child, spared: Collection[str]) -> bool:
    is_abandoned = child.close_policy == ParentClosePolicy.PARENT_CLOSE_POLICY_ABANDON
    return bool(child.first_run_id) and not is_abandoned and child.first_run_id not in spared
