"""The task that a batch's reset goes back to, which differs from run to run."""

from temporalio.api.common.v1 import ResetOptions

from perdure.core import ids
from perdure.core.errors import WrongState
from perdure.core.records import Records
from perdure.core.workflow import compact, history
from perdure.core.workflow.state import Workflow


def find(
    records: Records, run: Workflow, target: str, options: ResetOptions
) -> tuple[Workflow, int]:
    """The run, which may be an earlier one of the chain, and the event's id."""
    if target == "workflow_task_id":
        return run, options.workflow_task_id
    if target == "build_id":
        return _first_on_build(records, run, options)
    point = 0
    for event in history.scan(records, run, 1, run.next_event_id):
        if type(event) is compact.TaskCompleted:
            point = event.id
            if target == "first_workflow_task":
                break
        elif type(event) is compact.TaskScheduled:
            point = point or event.id + 1
    if not point:
        raise WrongState("the workflow has had no task to go back to")
    return run, point


def _first_on_build(records: Records, run: Workflow, options: ResetOptions) -> tuple[Workflow, int]:
    found = None
    member: Workflow | None = run
    while member is not None:
        for event in history.scan(records, member, 1, member.next_event_id):
            is_task = type(event) is compact.TaskCompleted
            if is_task and compact.attributes_of(event).worker_version.build_id == options.build_id:
                found = member, event.id
                break
        earlier = history.start_of(records, member).continued_execution_run_id
        is_last = options.current_run_only or not earlier or (found and found[0] is not member)
        member = None if is_last else records.get(Workflow, ids.key_of(earlier))
    if found is None:
        raise WrongState(f"the workflow has had no task on the build {options.build_id!r:.200}")
    return found
