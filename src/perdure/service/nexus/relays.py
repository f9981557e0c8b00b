"""What comes in over HTTP: an outside caller's request, and an outside handler's callback."""

from typing import Any

from google.protobuf.message import DecodeError
from msgspec.structs import replace
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.api.nexus import v1 as nexus

from perdure.core import limits, links
from perdure.core.errors import InvalidArgument
from perdure.core.nexus import deliveries, endpoints, errors, operations
from perdure.core.nexus.state import Delivery, Purpose, Status
from perdure.core.time import MINUTE
from perdure.engine import Batch, Operation, Watch
from perdure.engine import nexus as attempts
from perdure.protocol.messages import Done
from perdure.protocol.nexus import CompleteOperation, Relayed, RelayRequest
from perdure.service import lookup
from perdure.service.nexus.endpoints import find


def complete_operation(request: CompleteOperation) -> Operation:
    token, outcome = request.operation_token, request.outcome
    limits.check_size("the operation's token", len(token.encode()), operations.TOKEN_BYTES)
    if outcome.status not in (Status.COMPLETED, Status.FAILED, Status.CANCELED):
        raise InvalidArgument("an operation ends as succeeded, failed or canceled")
    try:
        (Payload if outcome.status is Status.COMPLETED else Failure).FromString(outcome.value)
        links.check(links.decode(outcome.links))
    except DecodeError:
        raise InvalidArgument("the operation's outcome is malformed") from None

    def step(batch: Batch) -> Any:
        return attempts.complete(batch, request.callback_token, token, outcome) or Done()

    return Operation(step, size=len(outcome.value), ends_work=True)


def relay_request(asked: RelayRequest) -> Operation:
    limits.check_size("the operation's input", asked.request.start_operation.payload.ByteSize())
    if asked.endpoint_id and asked.namespace:
        raise InvalidArgument("a request goes to an endpoint or to a queue, not to both")

    def step(batch: Batch) -> Watch:
        request, namespace, queue = nexus.Request(), asked.namespace, asked.queue
        request.CopyFrom(asked.request)
        if asked.endpoint_id:
            endpoint = find(batch, asked.endpoint_id)
            if endpoint.url:
                raise InvalidArgument("this endpoint leads to a URL, and not to workers")
            request.endpoint, namespace, queue = endpoint.key[2], endpoint.namespace, endpoint.queue
        lookup.namespace(batch, namespace)
        relay = deliveries.make(batch, namespace, Purpose.RELAY, 0, request.SerializeToString())
        relay = endpoints.at_queue(batch, relay, namespace, limits.check_queue(queue))
        span = min(asked.timeout or MINUTE, MINUTE)
        batch.put(replace(deliveries.scheduled(batch, relay), check_at=batch.now + span))
        return _watch(relay.key)

    return Operation(step, size=asked.request.ByteSize())


def _watch(key: int) -> Watch:
    def once_answered(batch: Batch) -> Relayed | None:
        relay = batch.get(Delivery, key)
        return None if relay is not None and not relay.is_over() else at_last(batch)

    def at_last(batch: Batch) -> Relayed:
        if (relay := batch.get(Delivery, key)) is not None:
            batch.remove(relay)
        if relay is None or not relay.is_over():
            return Relayed(failure=errors.of_handler("UPSTREAM_TIMEOUT", "upstream timeout"))
        if relay.last_failure:
            return Relayed(failure=Failure.FromString(relay.last_failure))
        return Relayed(nexus.Response.FromString(relay.response))

    return Watch(Delivery, key, once_answered, at_last)
