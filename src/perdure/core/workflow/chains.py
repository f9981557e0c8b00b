"""The runs that continue, retry or reset one another, and so share a first run."""

from perdure.core import ids
from perdure.core.records import Records
from perdure.core.workflow import starting
from perdure.core.workflow.state import Child, Workflow


def last(records: Records, run: Workflow) -> Workflow | None:
    """The run that stands for this one now. None if that has been deleted."""
    if run.reset_run_id or run.next_run_id:
        run = _far_ahead(records, run)
    found: Workflow | None = run
    while found is not None and (next_id := found.reset_run_id or found.next_run_id):
        found = records.get(Workflow, ids.key_of(next_id))
    return found


def _far_ahead(records: Records, run: Workflow) -> Workflow:
    """A late run of the chain, found without reading those between."""
    latest = records.latest(Workflow, run.namespace, run.id) or run
    if latest.first_run_id == run.first_run_id:
        return latest
    # The id has been used again. A chain's generations follow each other, so halve the range.
    beyond = latest.generation
    while (middle := (run.generation + beyond) // 2) > run.generation:
        found = records.run_from(run.namespace, run.id, middle)
        if found is not None and found.first_run_id == run.first_run_id:
            run = found
        else:
            beyond = middle
    return run


def last_of_child(records: Records, namespace: str, child: Child) -> Workflow | None:
    found = starting.current(records, namespace, child.id)
    if found is not None and found.first_run_id == child.first_run_id:
        return found
    first = records.get(Workflow, ids.key_of(child.first_run_id))
    return first and last(records, first)
