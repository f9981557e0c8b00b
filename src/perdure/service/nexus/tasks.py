"""Taking deliveries, and saying how their attempts ended."""

from typing import Any

from temporalio.api.common.v1 import Callback
from temporalio.api.failure.v1 import Failure
from temporalio.api.nexus import v1 as nexus
from temporalio.api.workflowservice import v1 as api

from perdure.core import ids, limits
from perdure.core.activity.state import AttemptOwner
from perdure.core.errors import InvalidArgument, NotFound
from perdure.core.nexus import errors, operations
from perdure.core.nexus import state as stored
from perdure.core.nexus.state import NEXUS_QUEUE, OUTBOUND_QUEUE, Delivery, Purpose, Stage
from perdure.core.time import MILLISECOND, NEVER
from perdure.engine import Batch, Operation, Poll
from perdure.engine import nexus as attempts
from perdure.protocol.nexus import Outbound, Outbounds, PollOutbound
from perdure.service.workers import presence, queues, scaling, versions


def poll_nexus_task(request: api.PollNexusTaskQueueRequest) -> Operation:
    queue = (request.namespace, limits.check_queue(request.task_queue.name), NEXUS_QUEUE)
    worker = AttemptOwner(limits.check_text("identity", request.identity))
    instance = limits.check_text("worker instance key", request.worker_instance_key)
    version, heartbeats = versions.named_by(request), presence.record_heartbeats(request)

    def deliver(batch: Batch, started: list[Delivery]) -> api.PollNexusTaskQueueResponse:
        if not started:
            return api.PollNexusTaskQueueResponse()
        [task] = started
        reply = api.PollNexusTaskQueueResponse(
            task_token=task.token(), request=_request(batch, task)
        )
        scaling.advise(reply, reply.request.scheduled_time, batch.now)
        return reply

    def step(batch: Batch) -> Poll:
        queues.note_poller(batch, queue, worker.identity, instance)
        heartbeats.step(batch)
        if version:
            versions.note_poll(batch, queue, version)
        return Poll(queue, worker, instance, 1, deliver, version=version)

    return Operation(step, ends_work=True)


def poll_outbound(request: PollOutbound) -> Operation:
    queue = ("", limits.check_name("host", request.host), OUTBOUND_QUEUE)
    if request.most < 1:
        raise InvalidArgument("a poll must ask for at least one task")

    def deliver(batch: Batch, started: list[Delivery]) -> Outbounds:
        return Outbounds(
            [Outbound(one.token(), one.url, _request(batch, one), one.outcome) for one in started]
        )

    return Operation(
        lambda _: Poll(queue, AttemptOwner(), "", request.most, deliver), ends_work=True
    )


def _request(batch: Batch, delivery: Delivery) -> nexus.Request:
    if delivery.purpose is Purpose.CALLBACK:
        return nexus.Request(header=Callback.FromString(delivery.request).nexus.header)
    request, now = nexus.Request.FromString(delivery.request), batch.now
    request.scheduled_time.FromMicroseconds(delivery.due_at)
    request.capabilities.temporal_failure_responses = True
    request.endpoint = delivery.endpoint[0] if delivery.endpoint else request.endpoint
    answer_by = delivery.check_at
    if delivery.purpose is Purpose.START and (
        call := batch.get(stored.Operation, delivery.subject)
    ):
        answer_by = min(answer_by, call.wake_at() or NEVER)
        left = min(call.deadline() - now, call.timeouts.start_to_close or NEVER)
        if left < NEVER // 2:
            request.header.setdefault("operation-timeout", f"{left // MILLISECOND}ms")
    request.header["request-timeout"] = f"{max((answer_by - now) // MILLISECOND, 1)}ms"
    return request


def respond_completed(request: api.RespondNexusTaskCompletedRequest) -> Operation:
    response = nexus.Response()
    response.CopyFrom(request.response)
    start = response.start_operation
    if start.HasField("async_success"):
        token = start.async_success.operation_token or start.async_success.operation_id
        if not token:
            raise InvalidArgument("an operation that has started needs a token")
        limits.check_size("the operation's token", len(token.encode()), operations.TOKEN_BYTES)
        start.async_success.operation_token = token
    elif start.HasField("operation_error"):
        failure = errors.from_proto(start.operation_error.failure)
        is_canceled = start.operation_error.operation_state == "canceled"
        start.failure.CopyFrom(errors.as_canceled(failure) if is_canceled else failure)
    return _respond(request, response, api.RespondNexusTaskCompletedResponse())


def respond_failed(request: api.RespondNexusTaskFailedRequest) -> Operation:
    failure, older = request.failure, request.error
    if request.HasField("error") and not request.HasField("failure"):
        cause = errors.from_proto(older.failure)
        failure = errors.of_handler(older.error_type, "", cause, older.retry_behavior)
    if not failure.HasField("nexus_handler_failure_info"):
        raise InvalidArgument("a Nexus task's failure must be a handler error")
    return _respond(request, failure, api.RespondNexusTaskFailedResponse())


def _respond(request: Any, answer: nexus.Response | Failure, reply: Any) -> Operation:
    id, pickup = ids.read_task_token(request.task_token, b"n")

    def step(batch: Batch) -> Any:
        delivery = batch.get(Delivery, ids.key_of(id))
        is_latest = delivery and (delivery.id, delivery.pickups) == (id, pickup)
        if not (delivery and delivery.queue and is_latest and delivery.stage >= Stage.RUNNING):
            raise NotFound("Nexus task not found, or already expired")
        if request.namespace not in ("", delivery.queue[0]):
            raise InvalidArgument("this task token is from another namespace")
        is_empty = isinstance(answer, nexus.Response) and not answer.start_operation.ListFields()
        if is_empty and delivery.purpose is Purpose.START:
            raise InvalidArgument("the answer to a start needs a result, a token or a failure")
        if not delivery.is_over():  # as when the work's callback has come first
            attempts.end_attempt(batch, delivery, answer)
        return reply

    return Operation(step, (Delivery, ids.key_of(id)), request.ByteSize(), ends_work=True)
