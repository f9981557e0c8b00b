"""A paused run gets no task, and starts no attempt. What happens to it is still recorded."""

from perdure.core.errors import WrongState
from perdure.core.workflow import outside, steps, system_attributes, tasks
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Pause, Status


def pause(run: Run, identity: str, reason: str, request_id: str) -> None:
    if _note(run, "paused", identity, reason, request_id):
        run.state.status, run.state.pause = Status.PAUSED, Pause(run.now, identity, reason)
        tasks.leave_sticky_queue(run)
        steps.follow_run(run)
        system_attributes.note_pauses(run.records, run.state)


def unpause(run: Run, identity: str, reason: str, request_id: str) -> None:
    if _note(run, "unpaused", identity, reason, request_id):
        run.state.status, run.state.pause = Status.RUNNING, None
        steps.follow_run(run)
        system_attributes.note_pauses(run.records, run.state)
        run.schedule_task()


def _note(run: Run, change: str, identity: str, reason: str, request_id: str) -> bool:
    """Gives False for a request that is sent again."""
    state = run.state
    if request_id and request_id == state.pause_request_id:
        return False
    outside.check_open(state)
    if (state.pause is not None) == (change == "paused"):
        raise WrongState(f"{state.id} is {'already' if state.pause else 'not'} paused")
    state.pause_request_id = request_id
    fields = {"identity": identity, "reason": reason, "request_id": request_id}
    run.receive(f"workflow_execution_{change}", 0, (), **fields)
    return True
