"""Fires the timers that are due."""

from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from perdure.core.activity import attempts
from perdure.core.activity.state import Activity
from perdure.core.lease import LEASE_PERIOD, Lease
from perdure.core.record import Record
from perdure.core.time import MILLISECOND, NEVER, Instant
from perdure.engine import activities, leases
from perdure.engine.batch import Batch
from perdure.engine.isolation import blame

_MOST_PER_BATCH = 500
_LEASE_RECHECK = 500 * MILLISECOND


def fire(batch: Batch, present_since: Instant, broken: Collection[Any]) -> None:
    """`present_since` is since when this process has reached the database without a gap."""
    now, store = batch.now, batch.store
    due = [t for t in store.timers(now, _MOST_PER_BATCH + len(broken)) if t[2] not in broken]
    batch.try_preload(Activity, [key for _, kind, key in due if kind is Activity])
    for _, kind, key in due:
        try:
            record = batch.get(kind, key)
            if record is not None and 0 < record.wake_at() <= now:
                _wake(batch, record, present_since)
        except Exception as error:
            raise blame(key, error) from error
    if len(due) >= _MOST_PER_BATCH:
        batch.cache.next_timer = now
    else:
        batch.cache.next_timer = store.next_timer(after=now) or NEVER


def _wake(batch: Batch, record: Record, present_since: Instant) -> None:
    now = batch.now
    if isinstance(record, Activity):
        activities.save_and_tell(batch, record, attempts.wake(record, now))
    elif isinstance(record, Lease):
        if record.expires_at > now:
            batch.put(replace(record, check_at=record.expires_at))
        elif now - present_since < LEASE_PERIOD:
            # The worker may have been unable to renew for the same reason that we were away.
            batch.put(replace(record, check_at=now + _LEASE_RECHECK))
        else:
            leases.end(batch, record)
