"""A native worker's calls: its lease, and polls for many tasks at once."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from perdure.core import ids, limits
from perdure.core.activity import attempts, rows, stragglers
from perdure.core.activity.state import COMPLETED, Activity, AttemptOwner, Phase
from perdure.core.builds import registry
from perdure.core.errors import InvalidArgument, NotFound
from perdure.core.lease import LEASE_PERIOD, RENEWAL_INTERVAL, Lease, Straggler
from perdure.core.queue import Queue
from perdure.core.record import ACTIVITY_QUEUE, QueueKey
from perdure.engine import Batch, Operation, Poll, Watch, activities, leases
from perdure.protocol import messages
from perdure.service import lookup

_MOST_NAMESAKES = 1000
_STOP_REASONS = {
    Phase.CANCEL_REQUESTED: "cancel",
    Phase.PAUSE_REQUESTED: "pause",
    Phase.RESET_REQUESTED: "reset",
}


def poll_tasks(request: messages.PollTasks) -> Operation:
    queue = (request.namespace, limits.check_queue(request.queue), ACTIVITY_QUEUE)
    identity = limits.check_text("identity", request.identity)
    if request.most < 1 or not 0 <= request.poll < 2**63:
        raise InvalidArgument("a poll needs a number, and must ask for at least one task")
    worker = AttemptOwner(identity, _check_key(request.lease), request.poll)

    def step(batch: Batch) -> Poll:
        lease = batch.get(Lease, request.lease)
        if lease is None or lease.namespace != request.namespace:
            raise NotFound("this worker's lease has lapsed; it must renew it before it polls")
        state = batch.get(Queue, queue)
        if state is None:
            batch.put(Queue(queue))  # the cache keeps a record, but not the lack of one
        elif state.pollers_rate is not None and not state.recent_pollers(batch.now):
            batch.put(replace(state, pollers_rate=None, next_start_at=0))  # it left with them
        return Poll(queue, worker, str(request.lease), request.most, _deliver, lease=request.lease)

    return Operation(step, ends_work=True)


def _deliver(batch: Batch, started: list[Activity]) -> messages.Tasks:
    if started:
        leases.note_claim(batch, started[0].worker.lease)
    return messages.Tasks([task(batch, activity) for activity in started])


def task(batch: Batch, activity: Activity) -> messages.Task:
    return messages.Task(
        activity.token(),
        activity.type,
        activity.id,
        activity.run_id,
        activity.attempt,
        activity.options,
        rows.input_of(batch, activity),
        activity.created_at,
        activity.due_at,
        activity.started_at,
        activity.heartbeat_details,
        activity.owner,
        activity.unspent,
        activity.generation,
    )


def renew_lease(request: messages.RenewLease, on_new: Callable[[Batch, Lease], None]) -> Operation:
    key = _check_key(request.lease)
    identity = limits.check_text("identity", request.identity)
    held = {token: ids.read_task_token(token) for token in request.held}
    open_polls, told = set(request.open_polls), request.told
    about: dict[str, Any] = {
        "identity": identity,
        "serves": request.serves,
        "workflows": request.workflows,
        "accepted": request.accepted,
        "flow_queue": request.flow_queue,
        "build": request.build and registry.check_name(request.build),
        "slots": request.slots,
        "has_schedules": bool(request.schedules),
    }

    def step(batch: Batch) -> messages.LeaseRenewed | Watch:
        lookup.namespace(batch, request.namespace)
        old = _own_lease(batch, request.namespace, key)
        expires_at = batch.now + LEASE_PERIOD
        lease = old or Lease(key, request.namespace, identity, {}, expires_at, expires_at)
        lease = replace(lease, expires_at=expires_at, **about)
        if old is None or (old.build, old.program()) != (lease.build, lease.program()):
            lease = replace(lease, started_at=lease.started_at or batch.now)
            for one, step in ((lease, 1), (old, -1)):
                if one is not None and one.build:
                    registry.count_worker(batch, one.namespace, one.build, one.program(), step)
        if lease.stragglers:
            lease = stragglers.release(batch, lease, lease.stragglers.keys() - held.keys())
        batch.put(lease)
        if old is None:
            _hold_retries(batch, lease, held.values())
            on_new(batch, lease)
        elif old.accepted != lease.accepted:  # its open polls may now take more
            for queue in filter(None, (batch.get(Queue, one) for one in _queues(lease))):
                batch.put(queue)
        for activity in leases.attempts_on(batch, key):
            poll = activity.worker.poll
            was_answered = poll < request.next_poll and poll not in open_polls
            if was_answered and activity.token() not in held:
                activities.save(batch, activity, attempts.hand_back(activity, batch.now))
        news = stops(batch)
        # A busy worker always holds some that it has just completed, and would never rest.
        is_urgent = any(not _has_completed(batch, held[token][0]) for token, _ in news.stop)
        if is_urgent or news.notices != request.notices:
            return replace(news, namesakes=[] if old else _namesakes(batch, lease))
        return Watch(Lease, key, on_notice, reply, RENEWAL_INTERVAL)

    def on_notice(batch: Batch) -> messages.LeaseRenewed | None:
        lease = batch.get(Lease, key)
        return None if lease and lease.notices == request.notices else stops(batch)

    def reply(batch: Batch) -> messages.LeaseRenewed:
        lease = batch.get(Lease, key)
        return replace(stops(batch), namesakes=_namesakes(batch, lease) if lease else [])

    def stops(batch: Batch) -> messages.LeaseRenewed:
        batch.try_preload(Activity, [ids.key_of(run_id) for run_id, _ in held.values()])
        reasons = (
            (token, _stop_reason(batch, request.namespace, *attempt))
            for token, attempt in held.items()
        )
        lease = batch.get(Lease, key)
        stop = [
            (token, reason) for token, reason in reasons if reason and reason != told.get(token)
        ]
        rollouts = registry.rollout_of(batch, request.namespace).namespace.rollouts
        return messages.LeaseRenewed(lease.notices if lease else -1, stop, [], rollouts)

    return Operation(step, (Lease, key), ends_work=True)


def _queues(lease: Lease) -> list[QueueKey]:
    """Those on which it tells namesakes apart."""
    return [(lease.namespace, q, type) for type, queues in lease.accepted.items() for q in queues]


def _namesakes(batch: Batch, lease: Lease) -> list[tuple[QueueKey, str]]:
    """Only the worker can tell whether such a task is for a function of its own that has moved."""
    found = []
    for queue in _queues(lease):
        if queue not in batch.cache.empty_queues and (served := lease.served(queue)):
            found += [(queue, r) for r in batch.store.routes(queue) if served.has_namesake(r)]
    return found[:_MOST_NAMESAKES]


def _hold_retries(batch: Batch, lease: Lease, held: Iterable[tuple[str, int]]) -> None:
    """The worker was taken for lost, and still runs these attempts."""
    found = {}
    for run_id, pickup in held:
        activity = batch.get(Activity, ids.key_of(run_id))
        is_next = activity and (activity.run_id, activity.pickups) == (run_id, pickup)
        is_own = activity and activity.namespace == lease.namespace
        if activity and is_next and is_own and activity.phase is Phase.SCHEDULED:
            batch.put(replace(activity, straggles=True))
            found[activity.token()] = Straggler(activity.key, pickup, ())
    batch.put(replace(lease, stragglers=found))


def let_go(request: messages.LetGo) -> Operation:
    key = _check_key(request.lease)

    def step(batch: Batch) -> messages.Done:
        lease = _own_lease(batch, request.namespace, key)
        if lease is not None and request.token in lease.stragglers:
            batch.put(stragglers.release(batch, lease, [request.token]))
        return messages.Done()

    return Operation(step, (Lease, key), ends_work=True)


def _stop_reason(batch: Batch, namespace: str, run_id: str, pickup: int) -> str | None:
    activity = batch.get(Activity, ids.key_of(run_id))
    if activity is None or (activity.namespace, activity.run_id) != (namespace, run_id):
        return "ended"
    if not attempts.is_current(activity, pickup):
        return "ended"
    return _STOP_REASONS.get(activity.phase)


def _has_completed(batch: Batch, run_id: str) -> bool:
    activity = batch.get(Activity, ids.key_of(run_id))
    return activity is None or activity.phase is COMPLETED or activity.run_id != run_id


def end_lease(request: messages.EndLease) -> Operation:
    key = _check_key(request.lease)

    def step(batch: Batch) -> messages.Done:
        if lease := _own_lease(batch, request.namespace, key):
            leases.end(batch, lease, begun=set(request.held))
        return messages.Done()

    return Operation(step, (Lease, key), ends_work=True)


def _own_lease(batch: Batch, namespace: str, key: int) -> Lease | None:
    lease = batch.get(Lease, key)
    if lease is not None and lease.namespace != namespace:
        raise InvalidArgument("this lease is from another namespace")
    return lease


def _check_key(key: int) -> int:
    if not -(2**63) < key < 0:
        raise InvalidArgument("a lease's key must be a negative 64-bit number")
    return key
