"""A worker's calls: poll for a task, heartbeat, and report how the attempt ended."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from temporalio.api.failure.v1 import Failure
from temporalio.api.workflowservice import v1 as api

from perdure.core import failures, limits
from perdure.core.activity import attempts, rows
from perdure.core.activity.state import Activity, AttemptOwner, Phase
from perdure.core.errors import InvalidArgument
from perdure.core.queue import check_rate
from perdure.core.record import ACTIVITY_QUEUE
from perdure.core.time import Instant
from perdure.engine import Batch, Operation, Poll, activities, admission
from perdure.engine.limiter import Limiter
from perdure.protocol import messages
from perdure.service import callers, lookup
from perdure.service.activities import views
from perdure.service.callers import value_limit
from perdure.service.workers import queues, scaling, versions

Rule = Callable[[Activity, int, Instant], Activity]


def poll_activity_task(request: api.PollActivityTaskQueueRequest) -> Operation:
    queue = (request.namespace, limits.check_queue(request.task_queue.name), ACTIVITY_QUEUE)
    worker = AttemptOwner(limits.check_text("identity", request.identity), sdk=callers.sdk.get())
    instance = limits.check_text("worker instance key", request.worker_instance_key)
    rate, version = None, versions.named_by(request)
    if request.task_queue_metadata.HasField("max_tasks_per_second"):
        rate = check_rate(request.task_queue_metadata.max_tasks_per_second.value)

    def step(batch: Batch) -> Poll:
        queues.note_poller(batch, queue, worker.identity, instance, rate)
        if version:
            versions.note_poll(batch, queue, version)
        return Poll(queue, worker, instance, 1, _deliver, version=version)

    return Operation(step, ends_work=True)


def _deliver(batch: Batch, started: list[Activity]) -> api.PollActivityTaskQueueResponse:
    if not started:
        return api.PollActivityTaskQueueResponse()
    reply = views.task(started[0], rows.input_of(batch, started[0]))
    scaling.advise(reply, reply.current_attempt_scheduled_time, batch.now)
    return reply


def hand_back(request: messages.HandBack) -> Operation:
    address = lookup.ByToken(request.namespace, request.token)

    def step(batch: Batch) -> messages.Done:
        if request.limits:
            admission.settle(batch)  # so that the counters' counts are true
        before = address.find(batch)
        attempts.check_current(before, address.pickup)
        after = attempts.hand_back(before, batch.now)
        if request.limits and not after.closed_at:
            after = rows.with_limits(batch, Limiter(batch).release(after), request.limits)
        activities.save(batch, before, after)
        return messages.Done()

    return Operation(step, address.target, ends_work=True)


def leave_lease(request: messages.LeaveLease) -> Operation:
    address = lookup.ByToken(request.namespace, request.token)
    return _report(address, attempts.leave_lease, messages.Done(), 0)


def record_heartbeat(request: api.RecordActivityTaskHeartbeatRequest) -> Operation:
    address, respond = lookup.address(request), _RESPONSES[type(request)]
    details = request.details.SerializeToString()
    if len(details) > limits.PAYLOAD_BYTES:
        return _fail_as_too_large(address, "Heartbeat details", respond(cancel_requested=True))

    def step(batch: Batch) -> Any:
        activity = address.find(batch)
        if not activity.worker.identity:
            identity = limits.check_text("identity", request.identity)
            activity = replace(activity, worker=replace(activity.worker, identity=identity))
        batch.put(attempts.heartbeat(activity, address.pickup, details, batch.now))
        return respond(
            cancel_requested=activity.phase is Phase.CANCEL_REQUESTED,
            activity_paused=activity.phase is Phase.PAUSE_REQUESTED,
            activity_reset=activity.phase is Phase.RESET_REQUESTED,
        )

    return Operation(step, address.target, len(details), ends_work=True)


def respond_completed(request: api.RespondActivityTaskCompletedRequest) -> Operation:
    address, reply = lookup.address(request), _RESPONSES[type(request)]()
    identity = limits.check_text("identity", request.identity)
    result = request.result.SerializeToString()
    if len(result) > value_limit():
        return _fail_as_too_large(address, "Complete result", reply)
    return _report(address, _Complete(result, identity), reply, len(result))


class _Complete(Struct, gc=False):
    result: bytes
    identity: str

    def __call__(self, activity: Activity, pickup: int, now: Instant) -> Activity:
        return attempts.complete(activity, pickup, self.result, self.identity, now)


def respond_failed(request: api.RespondActivityTaskFailedRequest) -> Operation:
    address, reply = lookup.address(request), _RESPONSES[type(request)]()
    identity = limits.check_text("identity", request.identity)
    failure = request.failure
    if not request.HasField("failure"):
        failure = Failure(message="activity task failed without failure details")
    elif address.pickup != attempts.BY_ID and not failure.HasField("application_failure_info"):
        raise InvalidArgument("a worker's failure must have application failure info")
    if failure.ByteSize() > limits.PAYLOAD_BYTES or failures.is_too_deep(failure):
        failure = failures.too_large("Failure", failure)
        reply.failures.append(failure)
    details = None
    if request.last_heartbeat_details.ByteSize() > limits.PAYLOAD_BYTES:
        reply.failures.append(failures.too_large("Heartbeat details"))
    elif request.HasField("last_heartbeat_details"):
        details = request.last_heartbeat_details.SerializeToString()

    def rule(activity: Activity, pickup: int, now: Instant) -> Activity:
        if details is not None:
            activity = attempts.heartbeat(activity, pickup, details, now)
        return attempts.fail(activity, pickup, failure, identity, now)

    return _report(address, rule, reply, request.ByteSize())


def respond_canceled(request: api.RespondActivityTaskCanceledRequest) -> Operation:
    address, reply = lookup.address(request), _RESPONSES[type(request)]()
    identity = limits.check_text("identity", request.identity)
    details = request.details.SerializeToString()
    if len(details) > limits.PAYLOAD_BYTES:
        return _fail_as_too_large(address, "Cancel details", reply)
    return _report(
        address,
        lambda activity, pickup, now: attempts.confirm_cancel(
            activity, pickup, details, identity, now
        ),
        reply,
        len(details),
    )


def _fail_as_too_large(address: lookup.Address, what: str, reply: Any) -> Operation:
    """Refusing the call would only have the worker, or a retry, send the same again."""
    failure = failures.too_large(what)

    def rule(activity: Activity, pickup: int, now: Instant) -> Activity:
        return attempts.fail(activity, pickup, failure, activity.worker.identity, now)

    return _report(address, rule, reply, 0)


class _Report(Struct, gc=False):
    address: lookup.Address
    rule: Rule
    reply: Any

    def __call__(self, batch: Batch) -> Any:
        activity = self.address.find(batch)
        activities.save(batch, activity, self.rule(activity, self.address.pickup, batch.now))
        return self.reply


def _report(address: lookup.Address, rule: Rule, reply: Any, size: int) -> Operation:
    return Operation(_Report(address, rule, reply), address.target, size, ends_work=True)


_RESPONSES: dict[type, Any] = {
    kind: getattr(api, name.replace("Request", "Response"))
    for name, kind in vars(api).items()
    if name.startswith(("RecordActivityTask", "RespondActivityTask")) and name.endswith("Request")
}
