"""Perdure's SDK calls handlers in another namespace, which run on Temporal's."""

import pytest
from temporalio.api.operatorservice import v1 as operator
from temporalio.client import Client, WorkflowExecutionStatus

import perdure
from perdure.cli.support.showing import _event_row
from tests.sdk import services
from tests.sdk.services import charge, checkout, impatient, quote
from tests.sdk.support import Place, eventually


async def test_operations_give_results_and_errors_and_can_be_canceled(served, shared_server):
    namespace = Place.new_namespace_on(shared_server).namespace
    official = await Client.connect(shared_server.address, namespace=namespace)
    target = {"worker": {"namespace": namespace, "task_queue": "cards"}}
    await official.operator_service.create_nexus_endpoint(
        operator.CreateNexusEndpointRequest(spec={"name": "billing", "target": target})
    )

    async def one_is_canceled():
        statuses = [run.status async for run in official.list_workflows()]
        return WorkflowExecutionStatus.CANCELED in statuses

    async with services.handlers(official), perdure.Worker(served, [checkout, impatient]):
        handle = await served.start(checkout, 3)
        assert await handle == "charged 300"
        rows = map(_event_row, (await handle.history()).events)
        assert "quote 3" in [row["details"] for row in rows]
        assert await served.run(charge, 7) == "charged 7"
        with pytest.raises(perdure.Failed, match="no refunds"):
            await served.run(checkout, -1)
        with pytest.raises(perdure.Failed, match="too many"):
            await served.run(quote, 2000)
        assert await served.run(impatient) == "canceled"
        await eventually(one_is_canceled)


async def test_mistakes_are_named(embedded):
    with pytest.raises(TypeError, match="one argument"):
        await embedded.run(quote, 1, 2)
    with pytest.raises(TypeError, match="call it from a workflow"):
        await embedded.start(quote, 1)
    with pytest.raises(perdure.Error, match="perdure endpoint create"):
        await embedded.run(quote, 1)
