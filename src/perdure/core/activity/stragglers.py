"""Attempts that the engine ends while their code runs on.

A thread cannot be killed. So until its worker lets go of such an attempt, or is lost, the attempt
counts towards its limits and its retry waits.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from perdure.core.activity.state import Activity, Standing
from perdure.core.lease import Lease, Straggler
from perdure.core.limit_counters import LimitCounter
from perdure.core.records import Records


def leave(records: Records, attempt: Activity, is_retried: bool = False) -> bool:
    """Tell the worker that a running attempt is over. Gives whether there is a worker to tell."""
    lease = records.get(Lease, key) if (key := attempt.held_by()) else None
    if lease is None:
        return False
    counters, known = (
        attempt.counters if attempt.standing is Standing.RUNNING else (),
        lease.stragglers,
    )
    if counters or is_retried:
        _count(records, lease, counters, 1)
        known = {**known, attempt.token(): Straggler(attempt.key, attempt.pickups, counters)}
    records.put(replace(lease, notices=lease.notices + 1, stragglers=known))
    return True


def release(records: Records, lease: Lease, tokens: Iterable[bytes]) -> Lease:
    """Gives the lease without them, for the caller to store."""
    left = dict(lease.stragglers)
    for straggler in filter(None, [left.pop(token, None) for token in tokens]):
        _count(records, lease, straggler.counters, -1)
        activity = records.get(Activity, straggler.activity)
        if activity and activity.straggles and activity.pickups == straggler.pickup:
            records.put(replace(activity, straggles=False))
    return replace(lease, stragglers=left)


def _count(records: Records, lease: Lease, counters: Iterable[str], change: int) -> None:
    for name in counters:
        if counter := records.get(LimitCounter, LimitCounter.key_for(lease.namespace, name)):
            check_at = records.now if change < 0 and counter.waiting else counter.check_at
            records.put(replace(counter, running=counter.running + change, check_at=check_at))
