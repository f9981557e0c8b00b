"""Records for a workflow's closed activities that only its history tells of.

One that completed at its first attempt leaves no row, and a run that a reset or a resume made
shares events, but not rows, with the one before it.
"""

from itertools import chain

from google.protobuf.duration_pb2 import Duration
from msgspec.structs import replace
from temporalio.api.history.v1 import HistoryEvent

from perdure.core.activity import attempts
from perdure.core.activity.state import Activity, ActivityInput, AttemptOwner, Owner, Phase
from perdure.core.options import read_options
from perdure.core.records import Records
from perdure.core.workflow import compact, history
from perdure.core.workflow.compact import ActivityScheduled, ActivityStarted, Event
from perdure.core.workflow.events import attributes_of, cause_of, name_of
from perdure.core.workflow.state import Workflow

_ENDS = {
    f"activity_task_{phase.name.lower()}": phase
    for phase in (Phase.COMPLETED, Phase.FAILED, Phase.CANCELED, Phase.TIMED_OUT)
}


def latest(records: Records, workflow: Workflow, id: str, from_id: int) -> Activity | None:
    """The last that has this id, of those that were scheduled from that event on and have ended."""
    found = None
    scheduled: ActivityScheduled | None = None
    started: ActivityStarted | None = None
    buffered = [compact.from_proto(HistoryEvent.FromString(one)) for one in workflow.buffer]
    for event in chain(history.scan(records, workflow, from_id, workflow.next_event_id), buffered):
        if isinstance(event, ActivityScheduled):
            if event.activity_id == id:
                scheduled, started = event, None
        elif scheduled is None or getattr(event, "scheduled_id", scheduled.id) != scheduled.id:
            continue
        elif isinstance(event, ActivityStarted):
            started = event
        elif ended := _ended(workflow, scheduled, started, event):
            found, scheduled = ended, None
    return found


def _ended(
    workflow: Workflow, scheduled: ActivityScheduled, started: ActivityStarted | None, end: Event
) -> Activity | None:
    proto = compact.to_proto(end)
    if name_of(proto) not in _ENDS or cause_of(proto) != scheduled.id:
        return None
    options = read_options(compact.attributes_of(scheduled), Duration())
    activity = Activity(
        0,
        workflow.namespace,
        scheduled.activity_id,
        started.run_id if started else workflow.run_id,
        scheduled.id,
        scheduled.type,
        "",
        replace(options, priority=options.priority.over(workflow.priority)),
        ActivityInput(),
        scheduled.at,
        scheduled.at,
        scheduled.at,
        Owner(workflow.key, workflow.id, workflow.run_id, workflow.type),
    )
    if started is not None:
        activity = replace(activity, attempt=started.attempt)
        activity = attempts.pick_up(activity, AttemptOwner(started.identity), started.at)
    about = attributes_of(proto)
    failure = about.failure.SerializeToString() if hasattr(about, "failure") else b""
    phase = _ENDS[name_of(proto)]
    return activity.next(end.at, phase=phase, outcome=failure, ended_at=end.at, closed_at=end.at)
