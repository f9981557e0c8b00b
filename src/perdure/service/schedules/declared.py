"""Keeps the schedules that code declares in step with the workers that are alive.

While any worker declares one, it has the definition of the preferred build among them. It stops
once none does and a worker has taken their place. With no worker, as in a restart, it goes on.
"""

from collections.abc import Sequence

from msgspec.structs import replace
from temporalio.api.workflowservice.v1 import CreateScheduleRequest

from perdure.core.builds import registry
from perdure.core.errors import InvalidArgument
from perdure.core.lease import Lease
from perdure.core.schedule.state import Declaration, DeclaredSchedule, Schedule
from perdure.core.time import DAY
from perdure.engine.batch import Batch
from perdure.engine.timers import wakes
from perdure.protocol.schedules import DefineSchedule
from perdure.service.schedules import edits
from perdure.service.schedules.steps import advance

_REMEMBERED_FOR = 30 * DAY


def refuse_taken_ids(batch: Batch, lease: Lease, requests: Sequence[CreateScheduleRequest]) -> None:
    """A worker that shares no queue with this one is of another program, not of another build."""
    for request in requests:
        key = DeclaredSchedule.key_for(lease.namespace, request.schedule_id)
        declared = batch.get(DeclaredSchedule, key)
        for holder, theirs in declared.by_lease.items() if declared else ():
            other = batch.get(Lease, holder)
            name, queue = _function_of(CreateScheduleRequest.FromString(theirs.create))
            is_apart = other and not any(
                _names(other, q) for q in (*lease.serves, *lease.workflows)
            )
            if is_apart and name != _function_of(request)[0]:
                raise InvalidArgument(
                    f"a live worker declares the schedule {request.schedule_id!r} for {name}, on "
                    f"the queue {queue!r}. Give this one another id."
                )


def declare(batch: Batch, lease: Lease, requests: Sequence[CreateScheduleRequest]) -> None:
    """For a lease that has just been made."""
    known = {one.key: one for one in batch.all(DeclaredSchedule, lease.namespace)}
    for request in requests:
        if request.namespace != lease.namespace:
            raise InvalidArgument("a worker declares schedules in its own namespace")
        edits.define_schedule(DefineSchedule(request))  # which checks it
        key = DeclaredSchedule.key_for(lease.namespace, request.schedule_id)
        own = Declaration(lease.build, lease.started_at, request.SerializeToString())
        old = known.get(key) or DeclaredSchedule(key, {}, own, ())
        known[key] = replace(old, by_lease=old.by_lease | {lease.key: own})
    for declared in known.values():
        if lease.key in declared.by_lease:
            _reconcile(batch, declared)  # so that the worker hears what is wrong with its own
        else:
            _look_at(batch, declared)


@wakes(DeclaredSchedule)
def _wake(batch: Batch, declared: DeclaredSchedule) -> None:
    if declared.stopped and not declared.by_lease:
        batch.remove(declared)
    else:
        _look_at(batch, declared)


def _look_at(batch: Batch, declared: DeclaredSchedule) -> None:
    mark = batch.mark()
    try:
        _reconcile(batch, declared)
    except InvalidArgument as refusal:
        batch.undo_to(mark)
        batch.put(replace(declared, check_at=0))
        batch.errors.append(f"the schedule {declared.key[2]} cannot be defined: {refusal}")


def _reconcile(batch: Batch, declared: DeclaredSchedule) -> None:
    namespace = declared.key[1]
    batch.preload(Lease, declared.by_lease)
    live = {key: one for key, one in declared.by_lease.items() if batch.get(Lease, key)}
    if live:
        rollout = registry.rollout_of(batch, namespace)
        ranks = {name: rollout.rank(name) for name in rollout.namespace.builds}
        key = max(live, key=lambda key: (ranks.get(live[key].build, ()), live[key].since))
        request = CreateScheduleRequest.FromString(live[key].create)
        _define(batch, request, declared.stopped)
        name, queue = _function_of(request)
        neighbours = _names(batch.get(Lease, key), queue) - {name}
        batch.put(DeclaredSchedule(declared.key, live, live[key], tuple(sorted(neighbours))))
    elif declared.stopped is None:
        _stop_if_replaced(batch, replace(declared, by_lease={}, check_at=0))


def _define(batch: Batch, request: CreateScheduleRequest, stopped: Schedule | None) -> None:
    is_new = batch.get(Schedule, edits.key_of(request)) is None
    edits.define_schedule(DefineSchedule(request)).step(batch)
    if stopped and is_new:
        new = edits.find(batch, stopped.key)
        kept = {
            name: getattr(stopped, name)
            for name in ("paused", "note", "running", "recent", "started")
        }
        if new.spec == stopped.spec:
            kept |= {"after": stopped.after or new.after, "remaining": stopped.remaining}
        batch.put(advance(batch, replace(new, **kept)))


def _stop_if_replaced(batch: Batch, declared: DeclaredSchedule) -> None:
    name, queue = _function_of(CreateScheduleRequest.FromString(declared.latest.create))
    neighbours, is_replaced, is_sure = set(declared.neighbours), False, False
    for lease in batch.all(Lease):
        if lease.namespace == declared.key[1] and (names := _names(lease, queue)):
            is_sure |= name in names or len(names & neighbours) * 2 > len(neighbours)
            is_replaced |= is_sure or lease.started_at > declared.latest.since
    schedule = batch.get(Schedule, Schedule.key_for(*declared.key[1:]))
    if schedule is None:
        batch.remove(declared)
    elif is_replaced:
        edits.remove(batch, schedule)
        # It may be another program on that queue. Then this one will return, and miss no time.
        stopped = replace(schedule, after=0) if is_sure else schedule
        batch.put(replace(declared, stopped=stopped, check_at=batch.now + _REMEMBERED_FOR))
    else:
        batch.put(declared)


def _function_of(request: CreateScheduleRequest) -> tuple[str, str]:
    action = request.schedule.action.start_workflow
    return action.workflow_type.name, action.task_queue.name


def _names(lease: Lease | None, queue: str) -> set[str]:
    return {*lease.serves.get(queue, ()), *lease.workflows.get(queue, ())} if lease else set()
