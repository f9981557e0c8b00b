"""What happens to a lease's attempts when it ends."""

from collections.abc import Collection
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from perdure.core.activity import attempts, stragglers
from perdure.core.activity.state import Activity
from perdure.core.builds import registry
from perdure.core.lease import Lease
from perdure.core.queue import Queue
from perdure.core.record import WORKFLOW_QUEUE
from perdure.core.schedule.state import DeclaredSchedule
from perdure.engine import activities
from perdure.engine.batch import Batch


def attempts_on(batch: Batch, lease: int) -> list[Activity]:
    keys = [key for _, key in batch.store.leased(lease)]
    batch.try_preload(Activity, keys)
    found = []
    for key in keys:
        with suppress(msgspec.DecodeError):  # a damaged row must not hold the others
            found.append(batch.get(Activity, key))
    return [activity for activity in found if activity and activity.held_by() == lease]


def note_claim(batch: Batch, key: int) -> None:
    """Whoever puts attempts on a lease calls this, so that no other batch can end it unawares."""
    if batch.store.database.is_optimistic and (lease := batch.get(Lease, key)):
        batch.put(replace(lease, claims=lease.claims + 1))


def end(batch: Batch, lease: Lease, begun: Collection[bytes] | None = None) -> None:
    """Attempts outside `begun` are handed back. Without it, all may have begun."""
    for activity in attempts_on(batch, lease.key):
        has_begun = begun is None or activity.token() in begun
        rule = attempts.lose_worker if has_begun else attempts.hand_back
        activities.save(batch, activity, rule(activity, batch.now))
    for name in lease.workflows:
        if queue := batch.get(Queue, (lease.namespace, name, WORKFLOW_QUEUE)):
            batch.put(queue.left_by(lease.identity))
    for declared in batch.all(DeclaredSchedule, lease.namespace) if lease.has_schedules else ():
        if lease.key in declared.by_lease:
            batch.put(replace(declared, check_at=batch.now))
    if lease.build:
        registry.count_worker(batch, lease.namespace, lease.build, lease.program(), -1)
    batch.remove(stragglers.release(batch, lease, lease.stragglers))
