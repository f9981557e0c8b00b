"""Namespaces, size limits, and the gRPC services around the API."""

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from temporalio import activity
from temporalio.api.errordetails.v1 import NamespaceNotFoundFailure
from temporalio.api.workflowservice.v1 import ListWorkflowRulesRequest, RegisterNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from tests.official.support import HOUR, Queue, echo, failure_of, refused, unique_name

WORKFLOW_SERVICE = "temporal.api.workflowservice.v1.WorkflowService"
# Both are over the payload limit; the second is also over gRPC's usual message limit.
oversized = pytest.mark.parametrize("size", [3 * 2**20, 5 * 2**20], ids=["3 MiB", "5 MiB"])


async def test_namespaces_do_not_share_ids_or_queues(address, client, queue):
    namespace = unique_name()
    await client.workflow_service.register_namespace(
        RegisterNamespaceRequest(namespace=namespace, workflow_execution_retention_period=24 * HOUR)
    )
    abroad = Queue(await Client.connect(address, namespace=namespace))
    abroad.name = queue.name
    at_home = await queue.start(echo, "at home")

    handle = await abroad.run(echo, "abroad", id=at_home.id)

    assert await handle.result() == "abroad"
    assert (await at_home.describe()).last_started_time is None


async def test_unknown_namespace_is_named_in_the_refusal(address):
    queue = Queue(await Client.connect(address, namespace="missing"))

    with pytest.raises(RPCError) as caught:
        await queue.start(echo, "hi")

    assert caught.value.status == RPCStatusCode.NOT_FOUND
    assert caught.value.grpc_status.details[0].Unpack(detail := NamespaceNotFoundFailure())
    assert detail.namespace == "missing"


@oversized
async def test_oversized_input_is_refused(queue, size):
    with refused(RPCStatusCode.INVALID_ARGUMENT, match="limit"):
        await queue.start(echo, "x" * size)


@oversized
async def test_oversized_result_fails_once(queue, size):
    @activity.defn
    async def bloat() -> str:
        return "x" * size

    handle = await queue.run(bloat)

    assert "exceeds size limit" in (await failure_of(handle)).message
    assert (await handle.describe()).attempt == 1


async def test_sdk_health_check_passes(client):
    assert await client.service_client.check_health()


@pytest.mark.parametrize("service", ["", WORKFLOW_SERVICE])
def test_grpc_health(address, service):
    with grpc.insecure_channel(address) as channel:
        reply = HealthStub(channel).Check(HealthCheckRequest(service=service), timeout=10)

    assert reply.status == HealthCheckResponse.SERVING


def test_reflection_describes_the_api(address):
    with grpc.insecure_channel(address) as channel:
        reflection = ProtoReflectionDescriptorDatabase(channel)

        assert WORKFLOW_SERVICE in reflection.get_services()
        [service] = reflection.FindFileContainingSymbol(WORKFLOW_SERVICE).service

    assert "StartActivityExecution" in [method.name for method in service.method]


async def test_method_that_is_not_built_says_so(client):
    with refused(RPCStatusCode.UNIMPLEMENTED):
        await client.workflow_service.list_workflow_rules(
            ListWorkflowRulesRequest(namespace="default")
        )
