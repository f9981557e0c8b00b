"""Saving an activity, which for a workflow's may add to the history."""

from perdure.core.activity import rows
from perdure.core.activity.state import Activity
from perdure.core.workflow import outside, steps
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Workflow
from perdure.engine.batch import Batch


def save(batch: Batch, before: Activity, after: Activity) -> None:
    if after.closed_at and after.owner is not None and after is not before:
        workflow = batch.get(Workflow, after.owner.key)
        if workflow is None:
            raise LookupError(f"the workflow of activity {after.id!r} is missing")
        steps.record_close(run := Run(batch, workflow), before, after)
        outside.save(run)
    elif after is not before:
        rows.store(batch, before, after)


def save_and_tell(batch: Batch, before: Activity, after: Activity) -> None:
    """Save a change that the attempt's worker did not make, and may have to stop for."""
    save(batch, before, after)
    if after.phase is not before.phase:
        rows.tell_worker(batch, before)
