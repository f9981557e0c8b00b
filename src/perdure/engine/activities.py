"""Saving an activity, which for a workflow's may add to the history."""

from msgspec.structs import replace
from temporalio.api.common.v1 import Payloads
from temporalio.api.failure.v1 import Failure

from perdure.core import links
from perdure.core.activity import rows, stragglers
from perdure.core.activity.state import FAILED, RUNNING, Activity, Pause, Phase
from perdure.core.nexus import callbacks
from perdure.core.workflow import on_failure, outside, steps, system_attributes
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Workflow
from perdure.engine.batch import Batch


def save(batch: Batch, before: Activity, after: Activity) -> None:
    if after.phase is Phase.TIMED_OUT and not before.closed_at:  # no worker is there to say so
        why = Failure.FromString(after.outcome).message
        id = f"{after.id} of {after.owner.id}" if after.owner else after.id
        batch.errors.append(f"{after.type} (id {id}) timed out for good: {why}")
    if after.phase in FAILED and not before.closed_at:
        on_failure.of_activity(batch, after)
    if after.closed_at and after.owner is not None and after is not before:
        workflow = batch.get(Workflow, after.owner.key)
        if workflow is None:
            raise LookupError(f"the workflow of activity {after.id!r} is missing")
        steps.record_close(run := Run(batch, workflow), before, after)
        outside.save(run)
    elif after is not before:
        rows.store(batch, before, after)
        if after.callbacks and after.closed_at and not before.closed_at:
            _call_back(batch, after)
    if after.pause and after.owner and before.is_paused() != after.is_paused():
        batch.shared.setdefault(Pause, set()).add(after.owner.key)


def note_pauses(batch: Batch) -> None:
    """Once for each run whose steps this batch has paused or unpaused, however many."""
    for key in sorted(batch.shared.pop(Pause, ())):
        if (workflow := batch.get(Workflow, key)) and not workflow.closed_at:
            system_attributes.note_pauses(batch, state := replace(workflow))
            batch.put(state)


def _call_back(batch: Batch, activity: Activity) -> None:
    if activity.phase is Phase.COMPLETED:
        told = callbacks.success(Payloads.FromString(activity.outcome))
    else:
        told = callbacks.failure(Failure.FromString(activity.outcome))
    link = links.to_execution("activity", activity)
    callbacks.release(batch, callbacks.waiting(batch, activity.key), activity, link, told)


def save_and_tell(batch: Batch, before: Activity, after: Activity) -> None:
    """Save a change that the attempt's worker did not make, and may have to stop for."""
    if before.phase in RUNNING and after.phase not in RUNNING:
        is_retried = not after.closed_at
        if stragglers.leave(batch, before, is_retried) and is_retried:
            after = replace(after, straggles=True)
    elif after.phase is not before.phase:
        rows.tell_worker(batch, before)
    save(batch, before, after)
