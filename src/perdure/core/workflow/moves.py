"""A run moves to a build that replays its history, and stays away from one that does not."""

from msgspec.structs import replace
from temporalio.api.failure.v1 import Failure

from perdure.core import failures
from perdure.core.builds import registry
from perdure.core.builds.rollout import Verdict
from perdure.core.time import SECOND
from perdure.core.workflow import placement, steps, tasks
from perdure.core.workflow.run import Run

_MOST_REFUSED = 5
_STAY = 5 * SECOND  # so that a run is not replayed at each step while a better build is full


def verdict(run: Run, build: str, is_native: bool = True) -> Verdict:
    rollout = registry.rollout_of(run.records, run.state.namespace)
    return placement.verdict(rollout, run.state, build, is_native)


def advanced_by(run: Run, build: str, is_pinned: bool) -> None:
    """A worker of this build is completing a task."""
    state = run.state
    state.advanced_by, state.wants_ramp = "", False
    if (state.build, state.is_pinned) != (build, is_pinned) or build in state.refused:
        state.is_pinned = is_pinned
        _settle_on(run, build)


def note_overflow(run: Run, build: str) -> bool:
    """For a task that a native worker has taken from the shared queue, and now answers.

    Gives False if its build may no longer have the run, as when it has been retired meanwhile.
    """
    found = verdict(run, build)
    if found is Verdict.LATE:
        run.state.stays_until = run.now + _STAY
    return found is not Verdict.NEVER


def replayed_by(run: Run, build: str) -> None:
    """In the background, while the run has no task under way."""
    state = run.state
    if build != state.build and verdict(run, build) is Verdict.NOW:
        state.advanced_by = state.advanced_by or state.build
        tasks.leave_sticky_queue(run)
        _settle_on(run, build)


def _settle_on(run: Run, build: str) -> None:
    state = run.state
    state.build, state.refused = build, tuple(one for one in state.refused if one != build)
    if not state.refused:
        state.mismatch = b""
    steps.follow_run(run)


def refused_by(run: Run, build: str, failure: Failure) -> None:
    state = run.state
    if build not in state.refused:
        state.refused = (*state.refused, build)[-_MOST_REFUSED:]
        brief = failures.shortened(failure)
        brief.ClearField("stack_trace")
        state.mismatch = brief.SerializeToString()
        steps.follow_run(run)


def decline(run: Run, build: str, failure: Failure) -> bool:
    """The started task has failed on this build. Gives whether another is to have it instead."""
    if not (run.state.previous_started_id and build):
        return False
    refused_by(run, build, failure)
    if is_for_another := verdict(run, build) is Verdict.NEVER:
        hand_back(run)
    return is_for_another


def hand_back(run: Run) -> None:
    """The started task goes back to its queue as it is, and so leaves no trace in the history."""
    state = run.state
    assert state.task is not None
    state.pickups += 1
    state.sticky, state.task = "", replace(state.task, sticky="", is_handed_back=True)
    # If a ramp has begun since it was queued, the same build would otherwise take it for ever.
    state.share = placement.share(
        registry.rollout_of(run.records, state.namespace).namespace, state
    )


def override(run: Run, build: str) -> None:
    """An operator pins the run to a build, frees it with ANY_BUILD, or undoes either with ""."""
    state = run.state
    state.override, state.stays_until = build, 0
    state.refused = tuple(one for one in state.refused if build and one != build)
    tasks.leave_sticky_queue(run)
    steps.follow_run(run)
