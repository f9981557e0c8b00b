"""A workflow task's start, failure and timeout. `completion` has its success."""

from typing import Any

from msgspec.structs import replace
from temporalio.api.enums.v1 import SuggestContinueAsNewReason as Reason
from temporalio.api.enums.v1 import WorkflowTaskFailedCause as Cause
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent

from perdure.core import failures
from perdure.core.errors import NotFound
from perdure.core.time import SECOND, Span
from perdure.core.workflow import capacity, placement, queries, system_attributes, updates
from perdure.core.workflow.compact import TaskStarted
from perdure.core.workflow.run import Run, as_unstored
from perdure.core.workflow.state import Task, Workflow

_SUGGESTED_BYTES = 4 * 1024 * 1024
_SUGGESTED_UPDATES = capacity.MOST_UPDATES * 9 // 10
_LONGEST_RETRY_DELAY = 5 * SECOND
# What a slow worker fetches and replays in a second.
_REPLAYED_BYTES = 8 * 1024 * 1024
_REPLAYED_EVENTS = 2000
_NEWER_VERSION = HistoryEvent(
    workflow_task_started_event_attributes={"target_worker_deployment_version_changed": True}  # type: ignore[arg-type]
).SerializeToString()


def started_task(workflow: Workflow, pickup: int) -> Task:
    task = workflow.task
    if task is None or not task.started_at or workflow.pickups != pickup or task.is_handed_back:
        raise NotFound("Workflow task not found.")
    return task


def start(run: Run, identity: str, suggested_events: int) -> bool:
    """Gives whether the workflow is told that it should continue as new."""
    state, task = run.state, run.state.task
    assert task is not None
    if task.is_handed_back:
        state.task = replace(task, is_handed_back=False, started_at=run.now)
        _send_messages(run)
        return False
    if task.overtaken:
        state.task, state.task_attempt = None, 1
        run.schedule_task()
        task = replace(task, scheduled_id=state.next_event_id - 1, overtaken=False)
    run.extend_tail()
    state.pickups += 1
    reasons = reasons_to_continue(state, state.next_event_id, suggested_events)
    request_id = f"{state.run_id[:24]}{state.pickups:012x}"
    started_id, unstored = task.scheduled_id + 1, task.unstored
    event = TaskStarted(
        started_id, run.now, task.scheduled_id, identity, request_id, state.history_bytes, reasons
    )
    if state.is_pinned and placement.has_newer_version(run.records, state):
        event.rest = _NEWER_VERSION
    if unstored:
        unstored += as_unstored(event)
    else:
        started_id = run.add(event)
    size = state.stored_bytes() + state.input_bytes
    seconds = size // _REPLAYED_BYTES + started_id // _REPLAYED_EVENTS
    state.task = replace(
        task,
        started_id=started_id,
        started_at=run.now,
        unstored=unstored,
        replay_time=0 if state.is_foreign else seconds * SECOND,
    )
    _send_messages(run)
    return bool(reasons)


def _send_messages(run: Run) -> None:
    if run.state.queries or run.state.updates:
        queries.send(run)
        updates.send(run)


def reasons_to_continue(state: Workflow, started_id: int, suggested_events: int) -> tuple[int, ...]:
    reasons: tuple[int, ...] = ()
    # Inherited signals do not count, or a run could continue for ever without reading them.
    inherited_events, inherited_bytes = state.inherited
    is_heavy = state.large_bytes >= capacity.MOST_BYTES // 4
    if state.history_bytes - inherited_bytes >= _SUGGESTED_BYTES or is_heavy:
        reasons += (Reason.SUGGEST_CONTINUE_AS_NEW_REASON_HISTORY_SIZE_TOO_LARGE,)
    if started_id - inherited_events >= suggested_events:
        reasons += (Reason.SUGGEST_CONTINUE_AS_NEW_REASON_TOO_MANY_HISTORY_EVENTS,)
    if state.updates_completed + len(state.updates) >= _SUGGESTED_UPDATES:
        reasons += (Reason.SUGGEST_CONTINUE_AS_NEW_REASON_TOO_MANY_UPDATES,)
    return reasons


def fail(run: Run, cause: int, failure: Failure | None, identity: str) -> None:
    """End the started task, and schedule it again."""
    # A worker that reports each failure would otherwise have the task back at once, for ever.
    delay = min((run.state.task_attempt - 1) * SECOND, _LONGEST_RETRY_DELAY)
    if failure is not None and cause != Cause.WORKFLOW_TASK_FAILED_CAUSE_UNHANDLED_COMMAND:
        run.state.task_failure = failures.shortened(failure).SerializeToString()
    if cause != Cause.WORKFLOW_TASK_FAILED_CAUSE_UNHANDLED_COMMAND and cause in Cause.values():
        name = Cause.Name(cause).removeprefix("WORKFLOW_TASK_FAILED_CAUSE_")  # type: ignore[arg-type]
        system_attributes.note_failed_task(
            run.state, "WorkflowTaskFailed", name.title().replace("_", "")
        )
    end(run, "workflow_task_failed", cause=cause, failure=failure, identity=identity)
    _retry(run, delay)


def time_out(run: Run) -> None:
    task = run.state.task
    assert task is not None
    kind = failures.START_TO_CLOSE if task.started_at else failures.SCHEDULE_TO_START
    if task.started_at and not run.state.task_failure:
        message = "the workflow task timed out: its worker died, or is stuck"
        run.state.task_failure = failures.timeout(kind, message).SerializeToString()
    if task.started_at:
        system_attributes.note_failed_task(run.state, "WorkflowTaskTimedOut", "StartToClose")
    end(run, "workflow_task_timed_out", timeout_type=kind)
    _retry(run, 0)


def interrupt(run: Run) -> None:
    """Make way for an event that closes the run."""
    task = run.state.task
    if task is not None and task.started_at:
        cause = Cause.WORKFLOW_TASK_FAILED_CAUSE_FORCE_CLOSE_COMMAND
        end(run, "workflow_task_failed", cause=cause, identity="history-service")
    run.state.task = None
    run.flush_buffer()


def end(run: Run, name: str, **fields: Any) -> None:
    """Only a task's first attempt leaves a trace in the history."""
    task = run.state.task
    assert task is not None
    if task.speculative:
        run.store_task()
    if task.speculative or not task.unstored:
        run.write(
            name, scheduled_event_id=task.scheduled_id, started_event_id=task.started_id, **fields
        )
    run.state.task = None


def _retry(run: Run, delay: Span) -> None:
    state = run.state
    # The next worker may do better than the sticky one, and new events may change the outcome.
    is_fresh = run.flush_buffer() or state.sticky
    state.task_attempt = 1 if is_fresh else state.task_attempt + 1
    state.sticky = ""
    run.schedule_task(delay=0 if is_fresh else delay)


def leave_sticky_queue(run: Run) -> None:
    state, task = run.state, run.state.task
    state.sticky = ""
    if task is not None and not task.started_at:
        state.task = replace(task, sticky="")
