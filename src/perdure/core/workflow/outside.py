"""What callers, timers and other runs do to a run."""

from typing import Any

from temporalio.api.enums.v1 import WorkflowTaskFailedCause as Cause

from perdure.core.errors import Exhausted, NotFound
from perdure.core.workflow import capacity, closing, deferred, signals, tasks
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import SeenRequest, Timer, Workflow

# Temporal allows 100. This leaves room for all of a full fan-out to end during one task.
_MOST_BUFFERED = 4100
_MOST_BUFFERED_BYTES = 2 * 1024 * 1024


def check_open(workflow: Workflow) -> None:
    if workflow.closed_at:
        raise NotFound("workflow execution already completed")


def signal(run: Run, dedupe_id: str, **fields: Any) -> None:
    state = run.state
    if signals.is_repeat(run, dedupe_id):
        return
    check_open(state)
    capacity.check_room_for_signal(state)
    if state.wants_to_close and state.task is not None and state.task.started_at:
        # Or a steady flow of signals could keep it from ever closing.
        raise Exhausted.busy("workflow operation can not be applied because workflow is closing")
    signals.accept(run, dedupe_id, **fields)


def request_cancel(run: Run, request_id: str = "", **fields: Any) -> None:
    """A native workflow may have caught the first, so it hears each request that has a new id."""
    state = run.state
    seen = SeenRequest(SeenRequest.key_for(state.key, f"cancel {request_id}"))
    hears_again = request_id and state.previous_started_id and not state.is_foreign
    if state.closed_at or (
        state.cancel_requested and (not hears_again or run.records.get(SeenRequest, seen.key))
    ):
        return
    if request_id:
        run.records.put(seen)
    state.cancel_requested, state.backing_off = True, False
    run.receive("workflow_execution_cancel_requested", **fields)
    run.schedule_task()
    if state.is_held:  # it needs room to clean up
        capacity.extend(run)


def fire(run: Run, timer: Timer) -> None:
    run.records.remove(timer)
    run.state.timers -= 1
    run.receive("timer_fired", timer_id=timer.key[2], started_event_id=timer.started_id)
    run.schedule_task()


def wake(run: Run) -> None:
    state = run.state
    if 0 < state.run_deadline <= run.now:
        closing.time_out(run)
    elif state.deferred:
        deferred.carry_out(run)
    elif state.inherits:
        signals.inherit(run)
    elif state.backing_off and state.begins_at <= run.now:
        state.backing_off = False
        run.schedule_task()
    elif state.task_deadline() <= run.now:
        tasks.time_out(run)


def save(run: Run) -> Workflow:
    """Save the run, once it is within its limits."""
    state = run.state
    buffer = state.buffer
    if (
        buffer
        and state.task is not None
        and (len(buffer) > _MOST_BUFFERED or sum(map(len, buffer)) > _MOST_BUFFERED_BYTES)
    ):
        tasks.fail(
            run, Cause.WORKFLOW_TASK_FAILED_CAUSE_FORCE_CLOSE_COMMAND, None, "history-service"
        )
    run.extend_tail()
    if not (state.closed_at or capacity.is_small(state)):
        if reason := capacity.fatal_excess(state):
            closing.terminate(run, reason)
        else:
            capacity.review(run)
    return run.save()
