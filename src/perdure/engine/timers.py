"""Fires the timers that are due."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from msgspec import DecodeError
from msgspec.structs import replace

from perdure.core.activity import attempts
from perdure.core.activity.state import RUNNING, Activity
from perdure.core.lease import LEASE_PERIOD, Lease
from perdure.core.record import Part, Record
from perdure.core.set_aside import SetAside
from perdure.core.time import MILLISECOND, NEVER
from perdure.core.worker_report import WorkerReport
from perdure.core.workflow import effects, outside, queries, updates
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Effect, Query, Status, Timer, Update, Workflow
from perdure.engine import activities, leases
from perdure.engine.batch import Batch
from perdure.engine.isolation import Broken

_MOST_PER_BATCH = 250
MOST_CHANGES = 250  # to records, after which the other timers wait for the next turn
_MOST_NEW_EFFECTS = 200
_BUSY_RECHECK = 20 * MILLISECOND
_TURNS = 16
_SHARES = 4  # how many engines can work on a backlog of timers at once

_Timer = tuple[type[Record], Any]
Waker = Callable[[Batch, Any], None]
W = TypeVar("W", bound=Waker)
_WAKERS: dict[type[Record], Waker] = {}


def wakes(kind: type[Record]) -> Callable[[W], W]:
    """Names what runs at a record's `wake_at`. It must move that time on, or remove the record."""

    def register(waker: W) -> W:
        _WAKERS[kind] = waker
        return waker

    return register


def fire(batch: Batch, broken: Broken) -> None:
    now, store = batch.now, batch.store
    first = store.next_timer(after=0) or NEVER
    if first > now:
        batch.cache.next_timer = first
        return
    is_shared = store.database.is_shared()
    window = _MOST_PER_BATCH * (_SHARES if is_shared else 1)
    seen = [timer for timer in store.timers(now, window + len(broken)) if timer[1] not in broken]
    due = _own_share(batch, seen) if is_shared and seen else seen
    for wanted in {kind for kind, _ in due}:
        batch.try_preload(wanted, [key for kind, key in due if kind is wanted])
    caused = (batch.peek(Effect, key) for kind, key in due[: MOST_CHANGES // 2] if kind is Effect)
    _preload_effects(batch, list(filter(None, caused)))
    enough = batch.mark() + MOST_CHANGES
    for kind, key in due:
        if batch.mark() >= enough:
            batch.cache.next_timer = now
            return
        _wake(batch, kind, key, broken)
    is_more = due and len(seen) >= _MOST_PER_BATCH
    if is_more or any(_has_more_to_do(batch, *timer) for timer in due):
        batch.cache.next_timer = now
    else:
        recheck_at = now + _BUSY_RECHECK if len(due) < len(seen) else NEVER
        batch.cache.next_timer = min(store.next_timer(after=now) or NEVER, recheck_at)


def _own_share(batch: Batch, due: list[_Timer]) -> list[_Timer]:
    """Engines split the timers by owner. Each takes an owner's from the first on, so in order."""
    turns = [_turn_of(*timer) for timer in due]
    most = _TURNS if len(due) <= _MOST_PER_BATCH else _TURNS // _SHARES
    taken = batch.store.database.try_turns(list(dict.fromkeys(turns)), most)
    return [timer for timer, turn in zip(due, turns, strict=True) if turn in taken][
        :_MOST_PER_BATCH
    ]


def _turn_of(kind: type[Record], key: Any) -> int:
    """All effects have the same, since their order matters across runs."""
    owner = key[1] if issubclass(kind, Part) else key
    return zlib.crc32(b"%d" % owner) % _TURNS if type(owner) is int else 0


def _wake(batch: Batch, kind: type[Record], key: Any, broken: Broken) -> None:
    mark = batch.mark()
    try:
        record = batch.get(kind, key)
        if record is not None and 0 < record.wake_at() <= batch.now:
            _WAKERS[kind](batch, record)
    except Exception as error:
        broken.take_blame(batch, mark, key, error)


def _preload_effects(batch: Batch, due: list[Effect]) -> None:
    with suppress(DecodeError):  # it shows when the damaged one is read alone
        effects.preload(batch, due)


def apply_new_effects(batch: Batch, broken: Broken) -> None:
    """Those that this batch has caused need never be stored, unless earlier ones wait."""
    new = [record for record in batch.changed_records() if type(record) is Effect]
    if not new or batch.cache.next_timer <= batch.now:
        return
    if batch.store.database.is_optimistic:  # another engine's may be too new to have been told of
        stored = batch.store.timers(batch.now, _MOST_PER_BATCH)
        if len(stored) == _MOST_PER_BATCH or any(
            kind is Effect and key not in batch.changed for kind, key in stored
        ):
            return
    new = sorted(new, key=lambda effect: (effect.due_at, effect.key))[:_MOST_NEW_EFFECTS]
    _preload_effects(batch, new)
    enough = batch.mark() + _MOST_NEW_EFFECTS * 8
    for effect in new:
        if effect.key not in broken and batch.mark() < enough:
            _wake(batch, Effect, effect.key, broken)


def _has_more_to_do(batch: Batch, kind: type[Record], key: Any) -> bool:
    """Its waker may have asked for the very time that it had, which sets no new timer."""
    record = batch.peek(kind, key) if key in batch.changed else None
    return record is not None and 0 < record.wake_at() <= batch.now


@wakes(Activity)
def _wake_activity(batch: Batch, activity: Activity) -> None:
    if activity.phase in RUNNING:
        options, now, extension = activity.options, batch.now, batch.presence.extension
        attempt = extension(activity.attempt_deadline(), options.start_to_close, now)
        heartbeat = extension(activity.heartbeat_deadline(), options.heartbeat, now)
        before, activity = activity, attempts.extend(activity, attempt, heartbeat)
    else:
        before = activity
    activities.save_and_tell(batch, before, attempts.wake(activity, batch.now))


@wakes(Lease)
def _wake_lease(batch: Batch, lease: Lease) -> None:
    now = batch.now
    if lease.expires_at > now:
        batch.put(replace(lease, check_at=lease.expires_at))
    elif later := batch.presence.extension(lease.expires_at, LEASE_PERIOD, now):
        batch.put(replace(lease, check_at=later))
    else:
        leases.end(batch, lease)


@wakes(Workflow)
def _wake_workflow(batch: Batch, workflow: Workflow) -> None:
    run, task, deadline = Run(batch, workflow), workflow.task, workflow.task_deadline()
    if task and task.started_at:
        later = batch.presence.extension(deadline, workflow.task_time_allowed(), batch.now)
        if later:
            run.state.task = replace(task, replay_time=task.replay_time + later - deadline)
    outside.wake(run)
    after = outside.save(run)
    if after.status is Status.TIMED_OUT and not (workflow.closed_at or after.next_run_id):
        batch.errors.append(f"{after.type} (id {after.id}) timed out for good")


@wakes(Timer)
def _fire_timer(batch: Batch, timer: Timer) -> None:
    workflow = batch.get(Workflow, timer.key[1])
    if workflow is None or workflow.closed_at:  # a wide run's timers are removed in slices
        batch.remove(timer)
    else:
        outside.fire(run := Run(batch, workflow), timer)
        outside.save(run)


@wakes(Update)
def _expire_update(batch: Batch, update: Update) -> None:
    workflow = batch.get(Workflow, update.key[1])
    if workflow is None or not update.request:
        batch.remove(update)
    else:
        updates.expire(run := Run(batch, workflow), update)
        run.save()


@wakes(Query)
def _wake_query(batch: Batch, query: Query) -> None:
    if query.expires_at <= batch.now:
        batch.remove(query)
    else:
        queries.leave_sticky_queue(batch, query)


wakes(Effect)(effects.apply)
wakes(SetAside)(Batch.remove)
wakes(WorkerReport)(Batch.remove)
