"""The short way through a workflow's commonest step: one activity ends, and the next begins.

To any reader it leaves what `steps`, `tasks` and `completion` would. But its events are stored as a
`Stride`, and the next activity takes over the row of the last, whose one attempt the stride has.
"""

from msgspec import Struct
from msgspec.structs import replace

from perdure.core import ids
from perdure.core.activity import attempts, rows
from perdure.core.activity.state import Activity, Brief, Claimant
from perdure.core.records import Records
from perdure.core.time import Instant
from perdure.core.workflow import history, past_steps, steps, tasks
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
        and activity.generation == workflow.highest_scheduled_id  # see `completed`
        and workflow.activities == workflow.task_attempt == 1
        and not (activity.gates or activity.rank)
        and not (workflow.kept or workflow.updates or workflow.queries)
        and size <= _MOST_BYTES
    )


def take(
    run: Run, done: Activity, result: bytes, woken_at: Instant, asked: Next, suggested_events: int
) -> tuple[Stride, Activity]:
    """The stride, which is added to the run, and the next activity, which is yet to be stored."""
    state, records = run.state, run.records
    type, origin, options, scheduled = steps.shape(asked.command, state.run_timeout, state.priority)
    now = run.now = max(run.now, woken_at)
    started_id = state.previous_started_id = state.next_event_id + 3
    state.pickups += 1
    state.is_foreign = False
    steps.note_id(state, asked.id, started_id + 2)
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
        asked.id,
        scheduled,
        asked.input,
        tasks.reasons_to_continue(state, started_id, suggested_events),
    )
    run.add_stride(stride)
    rows.drop_brief(records, done)
    return stride, Activity(
        done.key,
        done.namespace,
        asked.id,
        ids.next_run_id(done.run_id),
        started_id + 2,
        type,
        "",
        options,
        rows.keep_brief(records, done.key, Brief(asked.input)),
        now,
        now,
        now,
        done.owner,
        origin=origin,
    )


def completed(records: Records, workflow: Workflow, id: str) -> Activity | None:
    """The record of the one with this id, if a stride has it.

    A stride has only an id that was a higher number than any before, so they are in order.
    """
    number, low, high = steps.number_of(id), 1, workflow.tail_from
    while low < high and 0 < number <= workflow.highest_activity_id:
        middle = (low + high) // 2
        first_id, stride = next(history.strides(records, workflow, middle, high), (0, None))
        if stride is None or steps.number_of(stride.id) > number:
            high = middle
        elif stride.id == id:
            return _record(records, workflow, first_id - 1, stride)
        else:
            low = first_id + STRIDE_EVENTS
    return None


def _record(records: Records, workflow: Workflow, scheduled_id: int, stride: Stride) -> Activity:
    event = history.event(records, workflow, scheduled_id, whole=False)
    activity = replace(past_steps.as_scheduled(workflow, event, stride.run_id), id=stride.id)
    activity = attempts.pick_up(activity, Claimant(stride.worker), stride.started_at)
    return attempts.complete(activity, 1, b"", stride.worker, stride.woken_at)
