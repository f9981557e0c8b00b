"""Removing a run and all its rows."""

from perdure.core.activity import rows
from perdure.core.records import Records
from perdure.core.workflow import closing
from perdure.core.workflow.large_values import LargeValue
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Child, Kept, SeenRequest, Update, Workflow

_CHUNKS_AT_A_TIME = 100


def delete(records: Records, workflow: Workflow) -> int:
    """Gives the number of rows, as a measure of the work."""
    if not workflow.closed_at:
        closing.terminate(run := Run(records, workflow), "Delete workflow execution")
        workflow = run.save()
    removed = 1
    for activity in records.activities_of(workflow.key, only_open=False):
        rows.delete(records, activity)
        removed += 1
    for kind, any_there in (
        (Child, workflow.children),
        (LargeValue, workflow.large_values),
        (Kept, workflow.kept),
        (SeenRequest, workflow.signals_received),
        (Update, workflow.updates_completed),
    ):
        for part in records.all(kind, workflow.key) if any_there else ():
            records.remove(part)
            removed += 1
    while chunks := records.chunks(workflow.key, 1, _CHUNKS_AT_A_TIME):
        for chunk in chunks:
            records.remove(chunk)
        removed += len(chunks)
    records.remove_run(workflow)
    return removed
