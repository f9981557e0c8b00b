"""What callers, timers and other runs do to a run."""

from typing import Any

from temporalio.api.enums.v1 import WorkflowTaskFailedCause as Cause

from perdure.core.errors import Exhausted, InvalidArgument, NotFound
from perdure.core.workflow import closing, tasks
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import SeenRequest, Timer, Workflow

MOST_SIGNALS = 10_000
MOST_EVENTS = 51_200
MOST_HISTORY_BYTES = 50 * 1024 * 1024
# Temporal allows 100. This leaves room for all of a full fan-out to end during one task.
_MOST_BUFFERED = 4100
_MOST_LARGE_BYTES = 1024**3  # a replay holds them all in memory
_MOST_BUFFERED_BYTES = 2 * 1024 * 1024


def check_open(workflow: Workflow) -> None:
    if workflow.closed_at:
        raise NotFound("workflow execution already completed")


def is_repeat(run: Run, request_id: str) -> bool:
    key = SeenRequest.key_for(run.state.key, request_id)
    return bool(request_id and run.state.signals_received and run.records.get(SeenRequest, key))


def signal(run: Run, dedupe_id: str, **fields: Any) -> None:
    state = run.state
    if is_repeat(run, dedupe_id):
        return
    check_open(state)
    if state.signals_received >= MOST_SIGNALS:
        raise InvalidArgument(
            f"exceeded workflow execution limit for signal events: {MOST_SIGNALS}"
        )
    if state.wants_to_close and state.task is not None and state.task.started_at:
        # Or a steady flow of signals could keep it from ever closing.
        raise Exhausted.overloaded(
            "workflow operation can not be applied because workflow is closing"
        )
    if dedupe_id:
        run.records.put(SeenRequest(SeenRequest.key_for(state.key, dedupe_id)))
    state.signals_received += 1
    run.receive("workflow_execution_signaled", **fields)
    run.schedule_task()


def request_cancel(run: Run, **fields: Any) -> None:
    state = run.state
    if not state.closed_at and not state.cancel_requested:
        state.cancel_requested, state.backing_off = True, False
        run.receive("workflow_execution_cancel_requested", **fields)
        run.schedule_task()


def fire(run: Run, timer: Timer) -> None:
    run.records.remove(timer)
    run.state.timers -= 1
    run.receive("timer_fired", timer_id=timer.key[2], started_event_id=timer.started_id)
    run.schedule_task()


def wake(run: Run) -> None:
    state = run.state
    if 0 < state.run_deadline <= run.now:
        closing.time_out(run)
    elif state.backing_off and state.begins_at <= run.now:
        state.backing_off = False
        run.schedule_task()
    elif state.task_deadline() <= run.now:
        tasks.time_out(run)


def save(run: Run) -> Workflow:
    """Save the run, once it is within its limits."""
    state = run.state
    buffer = state.buffer
    if len(buffer) > _MOST_BUFFERED or sum(map(len, buffer)) > _MOST_BUFFERED_BYTES:
        tasks.fail(
            run, Cause.WORKFLOW_TASK_FAILED_CAUSE_FORCE_CLOSE_COMMAND, None, "history-service"
        )
    run.extend_tail()
    if not state.closed_at:
        if state.next_event_id > MOST_EVENTS:
            closing.terminate(run, "Workflow history count exceeds limit.")
        elif state.history_bytes > MOST_HISTORY_BYTES:
            closing.terminate(run, "Workflow history size exceeds limit.")
        elif state.large_bytes > _MOST_LARGE_BYTES:
            closing.terminate(run, "The workflow's values over 2 MiB exceed 1 GiB in all.")
    return run.save()
