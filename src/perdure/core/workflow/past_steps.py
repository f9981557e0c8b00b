"""Records for a workflow's closed activities that only its history tells of.

A run that a reset or a resume made shares such events, but not the rows of their activities.
"""

from google.protobuf.duration_pb2 import Duration
from msgspec.structs import replace
from temporalio.api.history.v1 import HistoryEvent

from perdure.core import ids
from perdure.core.activity.state import Activity, Brief, Claimant, Owner, Phase
from perdure.core.options import read_options
from perdure.core.records import Records
from perdure.core.workflow import history
from perdure.core.workflow.events import attributes_of, cause_of, name_of
from perdure.core.workflow.state import Workflow

_ENDS = {
    f"activity_task_{phase.name.lower()}": phase
    for phase in (Phase.COMPLETED, Phase.FAILED, Phase.CANCELED, Phase.TIMED_OUT)
}


def inherited(records: Records, workflow: Workflow, id: str) -> Activity | None:
    first = attributes_of(history.event(records, workflow, 1, whole=False))
    if first.original_execution_run_id == workflow.run_id:
        return None
    found = None
    for event in history.walk(records, workflow):
        name, about = name_of(event), attributes_of(event)
        at = event.event_time.ToMicroseconds()
        if name == "activity_task_scheduled" and about.activity_id == id:
            found = as_scheduled(workflow, event, workflow.run_id)
        elif found is None or cause_of(event) != found.generation:
            continue
        elif name == "activity_task_started":
            worker = Claimant(about.identity)
            found = replace(found, attempt=about.attempt, started_at=at, worker=worker)
        elif name in _ENDS:
            failure = about.failure.SerializeToString() if hasattr(about, "failure") else b""
            return replace(found, phase=_ENDS[name], outcome=failure, ended_at=at, closed_at=at)
    return None


def as_scheduled(workflow: Workflow, event: HistoryEvent, run_id: str) -> Activity:
    asked, at = event.activity_task_scheduled_event_attributes, event.event_time.ToMicroseconds()
    options = read_options(asked, Duration())
    return Activity(
        ids.key_of(run_id),
        workflow.namespace,
        asked.activity_id,
        run_id,
        event.event_id,
        asked.activity_type.name,
        "",
        replace(options, priority=options.priority.over(workflow.priority)),
        Brief(),
        at,
        at,
        at,
        Owner(workflow.key, workflow.id, workflow.run_id, workflow.type),
    )
