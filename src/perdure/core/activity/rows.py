"""An activity's rows: the record, its input and its attempt log."""

from collections.abc import Sequence

from msgspec.structs import replace
from temporalio.api.common.v1 import Header, Payloads

from perdure.core import declaring, limit_counters, value_store
from perdure.core.activity import stragglers
from perdure.core.activity.state import (
    LOGGED_FIRST,
    LOGGED_LATEST,
    Activity,
    ActivityInput,
    Attempt,
    LargeInput,
    Phase,
)
from perdure.core.lease import Lease
from perdure.core.limit_counters import Asked
from perdure.core.records import Records

_INLINE_INPUT_BYTES = 1024


def keep_input(records: Records, key: int, input: ActivityInput) -> ActivityInput | None:
    """The value for a new activity's `input` field."""
    if input.size() <= _INLINE_INPUT_BYTES:
        return input
    records.put(LargeInput(("brief", key), input))
    return None


def input_of(records: Records, activity: Activity) -> ActivityInput:
    if (input := activity.input) is None:
        if (large := records.get(LargeInput, ("brief", activity.key))) is None:
            raise LookupError(f"the input of activity {activity.id!r} is missing")
        input = large.input
    if activity.owner and value_store.REFERENCE in input.payloads:
        return _with_value(records, activity.owner.key, input)
    return input


def _with_value(records: Records, workflow: int, input: ActivityInput) -> ActivityInput:
    stored = Payloads.FromString(input.payloads)
    value = value_store.is_reference(stored) and value_store.read(records, workflow, stored)
    return replace(input, payloads=value) if value else input


def with_limits(records: Records, activity: Activity, more: Sequence[Asked]) -> Activity:
    """Under further limits. No counter may be counting it."""
    input = input_of(records, activity)
    header = Header.FromString(input.header)
    limit_counters.write_header(header, [*declaring.asked_in(input.header).asked, *more])
    input = replace(input, header=header.SerializeToString())
    declared = declaring.asked_in(input.header)
    names = declaring.declare(records, activity.namespace, declared)
    drop_input(records, activity)
    return replace(
        activity,
        counters=names,
        costs=declared.costs,
        input=keep_input(records, activity.key, input),
    )


def drop_input(records: Records, activity: Activity) -> None:
    if activity.input is None and (large := records.get(LargeInput, ("brief", activity.key))):
        records.remove(large)


def store(records: Records, before: Activity, after: Activity) -> None:
    records.put(after)
    if after.failures > before.failures:
        records.put(_entry(before, after.failures, after.ended_at, after.last_failure))
        if (oldest := after.failures - LOGGED_LATEST) > LOGGED_FIRST:
            _remove_entry(records, after, oldest)


def delete(records: Records, activity: Activity) -> None:
    stragglers.leave(records, activity)
    for number in _logged_numbers(activity):
        _remove_entry(records, activity, number)
    drop_input(records, activity)
    if activity.owner:
        records.remove(activity)
    else:
        records.remove_run(activity)


def attempt_log(records: Records, activity: Activity) -> list[Attempt]:
    keys = [(activity.key, number) for number in _logged_numbers(activity)]
    records.preload(Attempt, keys)
    entries = [entry for key in keys if (entry := records.get(Attempt, key))]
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


def _remove_entry(records: Records, activity: Activity, number: int) -> None:
    if entry := records.get(Attempt, (activity.key, number)):
        records.remove(entry)


def tell_worker(records: Records, activity: Activity) -> None:
    if (key := activity.held_by()) and (lease := records.get(Lease, key)):
        records.put(replace(lease, notices=lease.notices + 1))
