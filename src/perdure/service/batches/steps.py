"""Carries a batch operation out, a small step at each wake."""

import logging
from collections.abc import Iterator
from typing import TypeAlias

from msgspec.structs import replace
from temporalio.api.workflowservice import v1 as api

from perdure import query
from perdure.core.batch_job import BatchJob, BatchOrder
from perdure.core.errors import InvalidArgument, NotFound, Refusal
from perdure.core.time import NEVER, Instant
from perdure.engine import Batch, Reader
from perdure.engine.timers import wakes
from perdure.service.batches.actions import Action, Resuming
from perdure.service.nested import raise_if_general

log = logging.getLogger("perdure.engine")

_ROWS_SCANNED = 1000  # in one step, however few of them match
_ROWS_CHANGED = 500  # after which a step ends early, as when it deletes long histories

Position: TypeAlias = tuple[Instant, Instant, int]
# An id and run id, or None for rows that did not match; then how far the filter has come.
Found: TypeAlias = tuple[tuple[str, str] | None, Position]


def action_of(order: BatchOrder) -> Action:
    request = api.StartBatchOperationRequest.FromString(order.request)
    return Resuming(request, order.resumes, order.force) if order.resumes else Action(request)


def condition(reader: Reader, action: Action, started_at: Instant) -> query.Node:
    """The job's filter. Executions that start after the job are left alone."""
    order, fields = action.order, action.listing.fields
    checked = action.listing.filter(reader, order.namespace, order.visibility_query)
    if checked.group_by or checked.where is None:
        raise InvalidArgument("invalid query: a batch needs a condition, and takes no GROUP BY")
    if query.wants_steps(checked.where):
        raise InvalidArgument("a workflow's activities end with it; act on the workflows instead")
    tests = [checked.where, query.Comparison(fields["StartTime"], "<=", (started_at,))]
    if action.only_open:
        tests.append(query.Comparison(fields["CloseTime"], "is_null", ()))
    return query.All(tuple(tests))


@wakes(BatchJob)
def _wake(batch: Batch, job: BatchJob) -> None:
    order = batch.get(BatchOrder, BatchOrder.key_for(*job.key[1:]))
    if order is None:
        raise LookupError("a batch operation's order is missing")
    if job.closed_at:
        batch.remove(order)
        batch.remove(job)
        return
    try:
        batch.put(_step(batch, job, action_of(order)))
    except Refusal as refusal:  # such as that the filter's search attribute has been removed
        raise_if_general(refusal)
        log.warning("batch operation %r has failed: %s", job.key[2], refusal)
        batch.put(replace(job, closed_at=batch.now, stopped=True))


def _step(batch: Batch, job: BatchJob, action: Action) -> BatchJob:
    listed = action.listed()
    found: Iterator[Found] = (
        ((listed[n], (0, 0, n + 1)) for n in range(job.after[2], len(listed)))
        if listed
        else _matching(batch, job, action)
    )
    actions, most_changed = 0, len(batch.changed) + _ROWS_CHANGED
    for target, after in found:
        if actions >= job.step_size() or len(batch.changed) > most_changed:
            break
        job = replace(job, after=after)
        if target is None:
            break
        actions += 1
        try:
            mark = batch.mark()
            action.apply(batch, *target)
            is_done = batch.mark() > mark
            job = replace(
                job, completed=job.completed + is_done, skipped=job.skipped + (not is_done)
            )
        except Refusal as refusal:
            raise_if_general(refusal)
            if isinstance(refusal, NotFound) and not listed:  # it has no such activity
                job = replace(job, skipped=job.skipped + 1)
            else:
                log.info("batch operation %r failed on %r: %s", job.key[2], target[0], refusal)
                job = replace(job, failed=job.failed + 1)
    else:
        return replace(job, closed_at=batch.now)
    return replace(job, due_at=batch.now + job.pause_after(actions, batch.now))


def _matching(batch: Batch, job: BatchJob, action: Action) -> Iterator[Found]:
    kind, namespace, after = action.listing.record, job.key[1], job.after
    wanted = condition(batch.read(), action, job.started_at)
    # Where most rows match, the small window fills the step.
    for size in (min(2 * job.step_size(), _ROWS_SCANNED), _ROWS_SCANNED):
        window = batch.read().page(kind, namespace, None, after, size + 1)
        # The row past the window always matches, so that no search runs on beyond it.
        fence, where = window[-1] if len(window) > size else None, wanted
        if fence is not None:
            at_fence = query.Comparison(action.listing.fields["RunId"], "=", (fence.run_id,))
            where = query.Any((wanted, at_fence))
        while rows := batch.read().page(kind, namespace, where, after, 1):
            after = rows[0][:3]
            if fence is not None and after <= fence[:3]:
                break
            yield (rows[0].id, rows[0].run_id), after
        if fence is None or (action.only_open and fence.closed_at != NEVER):
            return
        after = window[-2][:3]
    yield None, after


def remaining(reader: Reader, job: BatchJob, action: Action) -> int:
    """For a filter it is an estimate: runs come and go, and several can share an instant."""
    if listed := action.listed():
        return len(listed) - job.after[2]
    if job.closed_at:
        return 0
    closed_at, created_at, _ = job.after
    close, start = action.listing.fields["CloseTime"], action.listing.fields["StartTime"]
    ahead: query.Node = query.Comparison(close, "<=", (closed_at,))
    if closed_at == NEVER:
        ahead = query.Any((ahead, query.Comparison(start, "<=", (created_at,))))
    where = query.All((condition(reader, action, job.started_at), ahead))
    return sum(reader.count_by_status(action.listing.record, job.key[1], where).values())
