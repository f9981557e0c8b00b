"""One commit for steps that have ended, and for the workflow task that follows them.

The worker has run the workflow's code on those results already. That stands only if the code saw
what a real task would have shown it, and then the ordinary rules apply, one after another.
"""

from collections.abc import Sequence
from typing import NamedTuple

from perdure.core.activity import attempts
from perdure.core.activity.state import Activity
from perdure.core.errors import WrongState
from perdure.core.time import SECOND, Instant
from perdure.core.workflow import placement, steps, tasks
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Task

_MOST_DRIFT = SECOND  # between the time that the workflow was told and the engine's


class Ended(NamedTuple):
    activity: Activity
    pickup: int
    result: bytes


def started_id(last_id: int, results: int) -> int:
    """Of the task that follows so many results: each has two events, and so has the task."""
    return last_id + 2 * results + 2


def start_task(
    run: Run,
    last_id: int,
    ended: Sequence[Ended],
    identity: str,
    build: str,
    told: tuple[Instant, bool] | None,
    suggested_events: int,
) -> Task:
    """`last_id` is the last event that the code saw. `told` is the time and the advice to continue
    as new, if it asked for either."""
    state, now = run.state, run.now
    if state.task is not None or state.next_event_id != last_id + 1:
        raise WrongState("the workflow has had other events")
    if state.closed_at or 0 < state.run_deadline <= now:
        raise WrongState("the workflow has ended")
    if build != state.build or placement.is_leaving(
        placement.in_play(run.records, state), state, now
    ):
        raise WrongState("the workflow is for another build")
    if told is not None:
        if told[0] < state.updated_at or abs(told[0] - now) > _MOST_DRIFT:
            raise WrongState("the workflow was told another time than the engine's")
        run.now = told[0]
    for activity, pickup, result in ended:
        steps.record_close(
            run, activity, attempts.complete(activity, pickup, result, identity, run.now)
        )
    if run.state.task is None:
        raise WrongState("the workflow cannot have a task now")
    should_continue = tasks.start(run, identity, suggested_events)
    if told is not None and told[1] != should_continue:
        raise WrongState("the workflow should now continue as new")
    run.now = max(now, run.now)
    return run.state.task
