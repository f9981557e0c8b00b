"""A Nexus operation that a client runs by itself, with no workflow."""

from collections.abc import Mapping, Sequence
from typing import Any

from temporalio.api.common.v1 import Payloads
from temporalio.api.workflowservice import v1 as api

from perdure.sdk.client.connection import Connection, unique_id
from perdure.sdk.converter import failures, values
from perdure.sdk.definitions import options
from perdure.sdk.definitions.functions import Function, Operation


def refuse(function: Function[..., Any], verb: str) -> None:
    if isinstance(function, Operation):
        raise TypeError(
            f"{function.name} is a Nexus operation, which a client can run() but not {verb}(); "
            "call it from a workflow instead"
        )


async def run(
    connection: Connection,
    operation: Operation[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Any:
    id = unique_id()
    names: Any = {"namespace": connection.namespace, "operation_id": id}
    start = api.StartNexusOperationExecutionRequest(request_id=id, **names)
    operation.fill(start, args, kwargs)
    options.add_summary(start, operation.given)
    poll = api.PollNexusOperationExecutionRequest(
        run_id=(await connection.call(start)).run_id, **names
    )
    while not (reply := await connection.call(poll, persist=True)).run_id:
        pass
    if reply.HasField("failure"):
        raise failures.of_operation(reply.failure, operation.name, id)
    result = Payloads(payloads=[reply.result] * bool(reply.result.ByteSize()))
    return operation.signature.result(values.first(result))
