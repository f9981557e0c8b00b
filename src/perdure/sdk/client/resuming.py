"""Resuming all that a filter finds."""

from dataclasses import dataclass

from perdure.core.errors import InvalidArgument, WrongState
from perdure.protocol.messages import Kind
from perdure.protocol.resuming import AwaitBatch, BatchProgress, ResumeAll
from perdure.sdk.client.connection import Connection, unique_id


@dataclass(frozen=True)
class ResumeReport:
    resumed: int
    passed_over: int  # they had completed, or a later run had followed them
    refused: int  # workflows that need `force`, or can no longer be resumed


async def resume_all(
    connection: Connection, filter: str, kind: Kind | None, per_second: float
) -> ResumeReport:
    """Without a kind, each kind that has the fields that the filter names, one after the other."""
    kinds: tuple[Kind, ...] = (kind,) if kind else ("activity", "workflow")
    ends, refusals = [], []
    for one in kinds:
        request = ResumeAll(connection.namespace, unique_id(), one, filter, float(per_second))
        try:
            await connection.call(request)
        except InvalidArgument as refusal:
            refusals.append(refusal)
        else:
            ends.append(await _end_of(connection, request.job_id))
    if not ends:
        raise refusals[-1 if "workflow" in filter.lower() else 0]
    return ResumeReport(
        *map(sum, zip(*((e.done, e.passed_over, e.failed) for e in ends), strict=True))
    )


async def _end_of(connection: Connection, job_id: str) -> BatchProgress:
    while True:
        now: BatchProgress = await connection.call(
            AwaitBatch(connection.namespace, job_id), persist=True
        )
        if now.is_stopped:
            raise WrongState(f"the batch was stopped after {now.done:,} had been resumed")
        if now.is_over:
            return now
