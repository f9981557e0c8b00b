"""An activity's rows: the record, its brief and its attempt log."""

from msgspec.structs import replace

from perdure.core.activity.state import (
    LOGGED_FIRST,
    LOGGED_LATEST,
    Activity,
    Attempt,
    Brief,
    LargeBrief,
    Phase,
)
from perdure.core.lease import Lease
from perdure.engine.batch import Batch

_INLINE_BRIEF_BYTES = 1024


def keep_brief(batch: Batch, key: int, brief: Brief) -> Brief | None:
    """The value for a new activity's `brief` field."""
    if brief.size() <= _INLINE_BRIEF_BYTES:
        return brief
    batch.put(LargeBrief(("brief", key), brief))
    return None


def brief_of(batch: Batch, activity: Activity) -> Brief:
    if activity.brief is not None:
        return activity.brief
    large = batch.get(LargeBrief, ("brief", activity.key))
    if large is None:
        raise LookupError(f"the input of activity {activity.id!r} is missing")
    return large.brief


def save(batch: Batch, before: Activity, after: Activity) -> None:
    if after is before:
        return
    batch.put(after)
    if after.failures > before.failures:
        batch.put(_entry(before, after.failures, after.ended_at, after.last_failure))
        if (oldest := after.failures - LOGGED_LATEST) > LOGGED_FIRST:
            _remove_entry(batch, after, oldest)


def save_and_tell(batch: Batch, before: Activity, after: Activity) -> None:
    """Save a change that the attempt's worker did not make, and may have to stop for."""
    save(batch, before, after)
    if after.phase is not before.phase:
        _tell_worker(batch, before)


def delete(batch: Batch, activity: Activity) -> None:
    _tell_worker(batch, activity)
    for number in _logged_numbers(activity):
        _remove_entry(batch, activity, number)
    if activity.brief is None and (large := batch.get(LargeBrief, ("brief", activity.key))):
        batch.remove(large)
    if activity.owner:
        batch.remove(activity)
    else:
        batch.remove_run(activity)


def attempt_log(batch: Batch, activity: Activity) -> list[Attempt]:
    keys = [(activity.key, number) for number in _logged_numbers(activity)]
    batch.preload(Attempt, keys)
    entries = [entry for key in keys if (entry := batch.get(Attempt, key))]
    if activity.unlogged:
        failure = b"" if activity.phase is Phase.COMPLETED else activity.outcome
        entries.append(_entry(activity, activity.failures + 1, activity.closed_at, failure))
    return entries


def _entry(activity: Activity, number: int, ended_at: int, failure: bytes) -> Attempt:
    worker = activity.worker.identity
    key = (activity.key, number)
    return Attempt(key, activity.attempt, worker, activity.started_at, ended_at, failure)


def _logged_numbers(activity: Activity) -> list[int]:
    first = range(1, min(LOGGED_FIRST, activity.failures) + 1)
    latest_from = max(LOGGED_FIRST, activity.failures - LOGGED_LATEST) + 1
    return [*first, *range(latest_from, activity.failures + 1)]


def _remove_entry(batch: Batch, activity: Activity, number: int) -> None:
    if entry := batch.get(Attempt, (activity.key, number)):
        batch.remove(entry)


def _tell_worker(batch: Batch, activity: Activity) -> None:
    if (key := activity.held_by()) and (lease := batch.get(Lease, key)):
        batch.put(replace(lease, notices=lease.notices + 1))
