"""Removes old executions and abandoned queues, a small step at each wake."""

import logging
from collections.abc import Collection, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from perdure.core import retention
from perdure.core.activity import rows
from perdure.core.activity.state import Activity
from perdure.core.namespace import Namespace
from perdure.core.nexus import operations
from perdure.core.nexus.state import Operation
from perdure.core.queue import Queue
from perdure.core.record import Record
from perdure.core.retention import BEGINNING, QUEUE_MEMORY, QueueSweep, Shrink, Sweep
from perdure.core.time import DAY, MILLISECOND, MINUTE, NEVER, SECOND, Instant, Span
from perdure.core.workflow.state import Workflow
from perdure.engine.batch import Batch
from perdure.engine.timers import wakes
from perdure.store import expired

log = logging.getLogger("perdure.engine")

_KINDS: dict[str, type[Record]] = {
    "activities": Activity,
    "workflows": Workflow,
    "operations": Operation,
}
# Steps are as small as they can be while they keep up with the runs that expire.
_LEAST_EFFORT = 200
_MOST_EFFORT = 1600
_BYTES_PER_EFFORT = 4096
_EFFORT_OF_A_QUERY = 4
_BREATH = 5 * MILLISECOND
_SHORTEST_REST = SECOND // 4
_SHORTEST_IDLE = 10 * SECOND
_QUEUES_PER_STEP = 500


def apply(batch: Batch, namespace: Namespace) -> None:
    """Call this when a namespace's retention is set."""
    for name in _KINDS:
        key = Sweep.key_for(namespace.key, name)
        if (sweep := batch.get(Sweep, key)) or namespace.retention:
            batch.put(Sweep(key, batch.now, remains=sweep.remains if sweep else ()))


def remains_of(batch: Batch, runs: Collection[int], due_at: Instant) -> Sweep:
    """A sweep that removes the rows of these runs, which are gone or never came to be."""
    return Sweep(Sweep.key_for("", str(batch.new_key())), due_at, remains=tuple(runs))


def remove_some_rows(batch: Batch, run: int) -> bool:
    """Of a run that is gone. Gives whether any are left."""
    sweep = Sweep(Sweep.key_for("", ""), batch.now, remains=(run,))
    return bool(_Step(batch, 2 * _LEAST_EFFORT).clear_remains(sweep).remains)


@wakes(Sweep)
def _wake(batch: Batch, sweep: Sweep) -> None:
    if batch.shared.get(Sweep, 0) >= _LEAST_EFFORT:
        batch.put(replace(sweep, due_at=batch.now + 1))  # ahead of those that have had their turn
        return
    namespace = batch.get(Namespace, sweep.key[1])
    step = _Step(batch, max(sweep.effort, _LEAST_EFFORT))
    mark, sweep = batch.mark(), step.clear_remains(sweep)
    if not sweep.remains:
        if namespace is None or not namespace.retention:
            batch.remove(sweep)
            shrink_soon(batch)
            return
        sweep = step.clear_remains(step.expire(sweep, namespace.retention))
    if batch.mark() > mark:
        shrink_soon(batch)
    batch.put(replace(sweep, due_at=batch.now + _BREATH) if sweep.remains else sweep)


def shrink_soon(batch: Batch) -> None:
    """Call this after removing executions."""
    key, database = Shrink.key_for("", ""), batch.store.database
    if not database.is_optimistic and batch.get(Shrink, key) is None:
        batch.flush()
        if database.shrink():
            batch.put(Shrink(key, batch.now + _BREATH))


@wakes(Shrink)
def _shrink(batch: Batch, due: Shrink) -> None:
    if batch.store.database.shrink():
        batch.put(replace(due, due_at=batch.now + _BREATH))
    else:
        batch.remove(due)


class _Step:
    def __init__(self, batch: Batch, effort: int) -> None:
        self._batch = batch
        self._database = batch.store.database
        self._effort = self._left = effort

    def clear_remains(self, sweep: Sweep) -> Sweep:
        if not sweep.remains or self._left <= 0:
            return sweep
        self._batch.flush()
        found = expired.rows_of(self._database, sweep.remains, self._effort)
        seen = removed = 0
        for record in self._load(found):
            seen += 1
            if record is not None:
                self._remove(record)
                removed += 1
        if removed and (seen < len(found) or len(found) == self._effort):
            return replace(sweep, effort=self._next_effort(is_behind=len(sweep.remains) > 1))
        self._left = max(self._left, 1)
        return replace(sweep, remains=())

    def expire(self, sweep: Sweep, span: Span) -> Sweep:
        batch, now, kind = self._batch, self._batch.now, _KINDS[sweep.key[2]]
        cutoff, began_at = now - span, sweep.after[0]
        batch.flush()
        found = expired.closed_runs(self._database, kind, sweep.key[1], sweep.after, self._effort)
        old = [(kind, at[2], size) for at, size in found if at[0] <= cutoff]
        done, gone, has_passed_over = 0, [], sweep.has_passed_over
        for run in self._load(old):
            done += 1
            if run is None or self._must_stay(run, cutoff):
                has_passed_over = True
            else:
                self._remove(run)
                if kind is Workflow or run.callbacks or (kind is Activity and run.streams):
                    gone.append(run.key)
        sweep = replace(
            sweep,
            after=found[done - 1][0] if done else sweep.after,
            has_passed_over=has_passed_over,
            remains=tuple(gone),
        )
        if done < len(old) or done == self._effort:
            is_behind = sweep.after[0] - began_at < 2 * (now - sweep.due_at + _BREATH)
            return replace(sweep, due_at=now + _BREATH, effort=self._next_effort(is_behind))
        # Whatever has not closed yet expires no sooner than a whole period from now.
        due_at = found[done][0][0] + span if done < len(found) else now + max(span, _SHORTEST_IDLE)
        return _resting(sweep, now, max(due_at, now + _SHORTEST_REST), span)

    def _next_effort(self, is_behind: bool) -> int:
        return min(self._effort * 2, _MOST_EFFORT) if is_behind else self._effort * 3 // 4

    def _load(self, found: list[tuple[type[Record], Any, int]]) -> Iterator[Any]:
        """As many as the step has room for, and at least one. None stands for a damaged one."""
        chosen, room = [], self._left
        for kind, key, size in found:
            chosen.append((kind, key, effort := 1 + size // _BYTES_PER_EFFORT))
            if (room := room - effort) <= 0:
                break
        for wanted in {kind for kind, _, _ in chosen}:
            self._batch.try_preload(wanted, [key for kind, key, _ in chosen if kind is wanted])
        for kind, key, effort in chosen:
            self._spend(effort)
            try:
                record = self._batch.get(kind, key)
            except msgspec.DecodeError:
                log.error("record %s is damaged, so retention passes over it", key)
                record = None
            yield record
            if self._left <= 0:
                return

    def _spend(self, effort: int) -> None:
        self._left -= effort
        self._batch.shared[Sweep] = self._batch.shared.get(Sweep, 0) + effort

    def _must_stay(self, run: Activity | Workflow | Operation, cutoff: Instant) -> bool:
        if isinstance(run, Operation):
            return False
        if run.generation > 1 or getattr(run, "parent", None):
            self._spend(_EFFORT_OF_A_QUERY)
        try:
            return retention.is_needed(self._batch, run, cutoff) or self._follows_a_kept_run(run)
        except msgspec.DecodeError:
            return True

    def _follows_a_kept_run(self, run: Activity | Workflow) -> bool:
        """Waiters and resets go from a run to all that follow it, so a chain has no gaps."""
        if isinstance(run, Activity) or run.first_run_id == run.run_id:
            return False
        self._spend(_EFFORT_OF_A_QUERY)
        key = expired.run_before(self._database, run)
        earlier = self._batch.get(Workflow, key) if key else None
        return earlier is not None and earlier.first_run_id == run.first_run_id

    def _remove(self, record: Record) -> None:
        batch, mark = self._batch, self._batch.mark()
        if isinstance(record, Workflow):
            batch.remove_run(record)
        elif isinstance(record, Operation):
            operations.delete(batch, record)
        elif not isinstance(record, Activity):
            batch.remove(record)
        else:
            try:
                if record.input is None:
                    self._spend(rows.input_of(batch, record).size() // _BYTES_PER_EFFORT)
                rows.delete(batch, record)
            except (msgspec.DecodeError, LookupError):
                log.error("activity %r has a damaged row, which retention leaves", record.id)
                batch.remove(record)
        self._spend(batch.mark() - mark - 1)


def _resting(sweep: Sweep, now: Instant, due_at: Instant, span: Span) -> Sweep:
    """It has caught up. Now and then it begins again, for the runs that it has passed over."""
    interval = min(max(span, MINUTE), DAY)
    again_at = sweep.begin_again_at or now + interval
    if again_at <= now:
        soonest = now + _BREATH if sweep.has_passed_over else due_at
        return Sweep(sweep.key, soonest, BEGINNING, remains=sweep.remains)
    due_at = min(due_at, again_at if sweep.has_passed_over else NEVER)
    return replace(sweep, due_at=due_at, begin_again_at=again_at, effort=sweep.effort // 2)


def watch_queues(batch: Batch, namespace: str) -> None:
    """Call this for each new workflow queue, since every worker has a sticky one of its own."""
    key = QueueSweep.key_for(namespace, "")
    if batch.get(QueueSweep, key) is None:
        batch.put(QueueSweep(key, batch.now + QUEUE_MEMORY))


@wakes(QueueSweep)
def _sweep_queues(batch: Batch, sweep: QueueSweep) -> None:
    batch.flush()
    keys = expired.queues(batch.store.database, sweep.key[1], sweep.after, _QUEUES_PER_STEP)
    batch.try_preload(Queue, keys)
    any_left = sweep.has_passed_over
    for key in keys:
        queue = batch.get(Queue, key)
        if queue is None or queue.is_configured() or queue.shares:
            continue
        if batch.now - max(queue.pollers.values(), default=0) >= QUEUE_MEMORY:
            batch.remove(queue)
        else:
            any_left = True
    if len(keys) == _QUEUES_PER_STEP:
        batch.put(QueueSweep(sweep.key, batch.now + _BREATH, keys[-1][1], any_left))
    elif any_left:
        batch.put(QueueSweep(sweep.key, batch.now + QUEUE_MEMORY))
    else:
        batch.remove(sweep)
