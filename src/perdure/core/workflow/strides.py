"""The short way through a workflow's commonest step: one activity ends, and the next begins.

To any reader it leaves what `steps`, `tasks` and `completion` would. But its events are stored as a
`Stride`, and the next activity takes over the row of the last, whose one attempt the stride has.
"""

from google.protobuf.duration_pb2 import Duration
from msgspec import Struct
from msgspec.structs import replace

from perdure.core import ids
from perdure.core.activity import attempts, rows
from perdure.core.activity.state import Activity, Brief, Claimant, Owner
from perdure.core.options import read_options
from perdure.core.records import Records
from perdure.core.time import Instant
from perdure.core.workflow import history, outside, steps, tasks
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import STRIDE_EVENTS, Stride, Workflow

_MOST_BYTES = 512 * 1024  # of the result and the next input together


class Next(Struct, gc=False):
    """The workflow's one command."""

    command: bytes  # its attributes, but for the id and the input
    id: str
    input: bytes


def can_take(workflow: Workflow, activity: Activity, size: int) -> bool:
    """Whether nothing but its pickup has happened to it, and it is all that the run has."""
    return (
        activity.version == 2
        and workflow.activities == workflow.task_attempt == 1
        and not (activity.gates or activity.rank)
        and not (workflow.kept or workflow.updates or workflow.queries)
        and workflow.next_event_id + STRIDE_EVENTS <= outside.MOST_EVENTS
        and size <= _MOST_BYTES
        and workflow.history_bytes + 2 * _MOST_BYTES <= outside.MOST_HISTORY_BYTES
    )


def take(
    run: Run, done: Activity, result: bytes, woken_at: Instant, next: Next, suggested_events: int
) -> tuple[Stride, Activity]:
    """The stride, which is added to the run, and the next activity, which is yet to be stored."""
    state, records = run.state, run.records
    type, options, scheduled = steps.shape(next.command, state.run_timeout, state.priority)
    now = run.now = max(run.now, woken_at)
    started_id = state.previous_started_id = state.next_event_id + 3
    state.pickups += 1
    steps.note_id(state, next.id)
    stride = Stride(
        done.id,
        done.run_id,
        done.started_at,
        result,
        woken_at,
        now,
        done.worker.identity,
        state.sticky,
        state.pickups,
        state.history_bytes,
        next.id,
        scheduled,
        next.input,
        tasks.reasons_to_continue(state, started_id, suggested_events),
    )
    run.add_stride(stride)
    rows.drop_brief(records, done)
    return stride, Activity(
        done.key,
        done.namespace,
        next.id,
        ids.next_run_id(done.run_id),
        started_id + 2,
        type,
        "",
        options,
        rows.keep_brief(records, done.key, Brief(next.input)),
        now,
        now,
        now,
        done.owner,
    )


def completed(records: Records, workflow: Workflow, id: str, after_id: int) -> list[Activity]:
    """The record of the last one with this id, if a stride has it and it is after that event."""
    found = [
        (first_id - 1, stride)
        for first_id, stride in history.strides(records, workflow, after_id + 1)
        if stride.id == id and first_id - 1 > after_id
    ]
    return [_record(records, workflow, *last) for last in found[-1:]]


def _record(records: Records, workflow: Workflow, scheduled_id: int, stride: Stride) -> Activity:
    event = history.event(records, workflow, scheduled_id, whole=False)
    asked, at = event.activity_task_scheduled_event_attributes, event.event_time.ToMicroseconds()
    options = read_options(asked, Duration())
    activity = Activity(
        ids.key_of(stride.run_id),
        workflow.namespace,
        stride.id,
        stride.run_id,
        scheduled_id,
        asked.activity_type.name,
        "",
        replace(options, priority=options.priority.over(workflow.priority)),
        Brief(),
        at,
        at,
        at,
        Owner(workflow.key, workflow.id, workflow.run_id, workflow.type),
    )
    activity = attempts.pick_up(activity, Claimant(stride.worker), stride.started_at)
    return attempts.complete(activity, 1, b"", stride.worker, stride.woken_at)
