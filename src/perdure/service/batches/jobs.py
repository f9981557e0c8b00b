"""Starting, stopping, describing and listing batch operations."""

import struct
from typing import Any

from msgspec.structs import replace
from temporalio.api.enums.v1 import BatchOperationState as State
from temporalio.api.workflowservice import v1 as api

from perdure.core import limits
from perdure.core.batch_job import FASTEST, SLOWEST, BatchJob, BatchOrder
from perdure.core.errors import AlreadyExists, Exhausted, InvalidArgument, NotFound
from perdure.core.filter_text import bracketed
from perdure.core.time import MINUTE, NEVER, Instant, timestamp
from perdure.engine import Batch, Operation, Read, Reader, Watch
from perdure.protocol.resuming import AwaitBatch, BatchProgress, ResumeAll
from perdure.service import listing, lookup
from perdure.service.batches import steps

_MOST_RUNNING = 10  # in a namespace
_FAILED = "ExecutionStatus IN ('Failed', 'TimedOut')"
_TIME = struct.Struct(">q")


def resume_all(request: ResumeAll) -> Operation:
    filter = request.filter.strip()
    if not request.per_second > 0:
        raise InvalidArgument(f"the rate must be above 0, and is {request.per_second}")
    if "ExecutionStatus" not in filter:  # what someone stopped on purpose must be asked for
        filter = " AND ".join([*[bracketed(filter)] * bool(filter), _FAILED])
    order = api.StartBatchOperationRequest(
        namespace=request.namespace,
        job_id=request.job_id,
        reason=request.reason,
        visibility_query=filter,
        max_operations_per_second=min(request.per_second, FASTEST),
    )
    return start_batch(order, request.kind, request.force)


def start_batch(
    request: api.StartBatchOperationRequest, resumes: str = "", force: bool = False
) -> Operation:
    name = _name(request)
    limits.check_name("reason", request.reason)
    limits.check_size("the request", request.ByteSize())
    rate = request.max_operations_per_second or FASTEST
    if not rate >= SLOWEST:
        raise InvalidArgument(f"operations per second must be at least {SLOWEST}")
    order = BatchOrder(
        BatchOrder.key_for(*name), request.SerializeToString(deterministic=True), resumes, force
    )
    action = steps.action_of(order)
    action.check()

    def step(batch: Batch) -> api.StartBatchOperationResponse:
        lookup.namespace(batch, request.namespace)
        key, now = BatchJob.key_for(*name), batch.now
        if old := batch.get(BatchJob, key):
            # The request has no id, so the same one soon after is taken for a retry.
            if batch.get(BatchOrder, order.key) == order and now - old.started_at < MINUTE:
                return api.StartBatchOperationResponse()
            raise AlreadyExists(f"there is already a batch operation with the id {request.job_id}")
        if sum(not job.closed_at for job in batch.all(BatchJob, name[0])) >= _MOST_RUNNING:
            raise Exhausted(f"{_MOST_RUNNING} batch operations are running; wait for one to end")
        after = (0, 0, 0)
        if not action.listed():
            steps.condition(batch.read(), action, now)
            after = (NEVER, now + 1, 0)
        batch.put(order)
        batch.put(BatchJob(key, action.type, min(rate, FASTEST), now, now, after))
        return api.StartBatchOperationResponse()

    return Operation(step, size=len(order.request))


def stop_batch(request: api.StopBatchOperationRequest) -> Operation:
    name = _name(request)
    limits.check_name("reason", request.reason)

    def step(batch: Batch) -> api.StopBatchOperationResponse:
        lookup.namespace(batch, request.namespace)
        job = batch.get(BatchJob, BatchJob.key_for(*name))
        if job is None:
            raise _unknown(request)
        if not job.closed_at:
            batch.put(replace(job, closed_at=batch.now, stopped=True))
        elif not job.stopped:
            raise NotFound("batch operation already completed")
        return api.StopBatchOperationResponse()

    return Operation(step)


def await_batch(request: AwaitBatch) -> Operation:
    key = BatchJob.key_for(*_name(request))

    def progress(batch: Batch) -> BatchProgress:
        if (job := batch.get(BatchJob, key)) is None:
            raise _unknown(request)
        return BatchProgress(
            job.completed, job.skipped, job.failed, bool(job.closed_at), job.stopped
        )

    def once_over(batch: Batch) -> BatchProgress | None:
        return now if (now := progress(batch)).is_over else None

    return Operation(lambda batch: once_over(batch) or Watch(BatchJob, key, once_over, progress))


def describe_batch(request: api.DescribeBatchOperationRequest) -> Read:
    name = _name(request)

    def run(reader: Reader, _: Instant) -> api.DescribeBatchOperationResponse:
        lookup.read_namespace(reader, request.namespace)
        job = reader.load(BatchJob, BatchJob.key_for(*name))
        order = reader.load(BatchOrder, BatchOrder.key_for(*name))
        if job is None or order is None:
            raise _unknown(request)
        action = steps.action_of(order)
        left = steps.remaining(reader, job, action)
        reply = api.DescribeBatchOperationResponse(
            **_summary(job),
            total_operation_count=job.completed + job.failed + job.skipped + left,
            complete_operation_count=job.completed,
            failure_operation_count=job.failed,
            identity=action.identity,
            reason=action.order.reason,
            query=action.order.visibility_query,
        )
        for id, run_id in action.listed():
            reply.executions.add(type=action.execution_type, business_id=id, run_id=run_id)
        return reply

    return Read(run)


def list_batches(request: api.ListBatchOperationsRequest) -> Read:
    size, token = listing.page_size(request.page_size), request.next_page_token

    def place(job: BatchJob) -> bytes:
        return _TIME.pack(NEVER - job.started_at) + job.key[2].encode()  # the newest first

    def run(reader: Reader, _: Instant) -> api.ListBatchOperationsResponse:
        lookup.read_namespace(reader, request.namespace)
        every = reader.load_all(BatchJob, request.namespace)
        jobs = sorted((job for job in every if place(job) > token), key=place)
        reply = api.ListBatchOperationsResponse()
        for job in jobs[:size]:
            reply.operation_info.add(**_summary(job))
        if len(jobs) > size:
            reply.next_page_token = place(jobs[size - 1])
        return reply

    return Read(run)


def _name(request: Any) -> tuple[str, str]:
    namespace = limits.check_name("namespace", request.namespace)
    return namespace, limits.check_name("job id", request.job_id)


def _unknown(request: Any) -> NotFound:
    return NotFound(f"batch operation not found for ID: {request.job_id}")


def _summary(job: BatchJob) -> dict[str, Any]:
    state = "FAILED" if job.stopped else "COMPLETED" if job.closed_at else "RUNNING"
    return {
        "job_id": job.key[2],
        "operation_type": job.type,
        "state": State.Value(f"BATCH_OPERATION_STATE_{state}"),
        "start_time": timestamp(job.started_at),
        "close_time": timestamp(job.closed_at),
    }
