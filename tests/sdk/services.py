"""A Nexus service on Temporal's SDK, and a workflow on Perdure's that calls it."""

import asyncio

import nexusrpc
from nexusrpc.handler import StartOperationContext, service_handler, sync_operation
from temporalio import nexus, workflow
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

import perdure

CARDS = {"endpoint": "billing", "service": "Cards"}
quote = perdure.remote("quote", returns=int, **CARDS)
charge = perdure.remote("charge", returns=str, **CARDS)


@workflow.defn
class Charge:
    @workflow.run
    async def run(self, cents: int) -> str:
        if cents < 0:
            raise ApplicationError("no refunds", type="Declined")
        await workflow.wait_condition(lambda: cents > 0)
        return f"charged {cents}"


@service_handler
class Cards:
    @sync_operation
    async def quote(self, _: StartOperationContext, items: int) -> int:
        if items > 1000:
            raise nexusrpc.HandlerError("too many", type=nexusrpc.HandlerErrorType.BAD_REQUEST)
        return items * 100

    @nexus.workflow_run_operation
    async def charge(
        self, context: nexus.WorkflowRunOperationContext, cents: int
    ) -> nexus.WorkflowHandle[str]:
        return await context.start_workflow(Charge.run, cents, id=f"charge-{context.request_id}")


def handlers(client: Client) -> Worker:
    return Worker(
        client,
        task_queue="cards",
        workflows=[Charge],
        nexus_service_handlers=[Cards()],
        workflow_runner=UnsandboxedWorkflowRunner(),
    )


@perdure.workflow
async def checkout(items: int) -> str:
    return await perdure.run(charge, await perdure.run(quote, items))


@perdure.workflow
async def impatient() -> str:
    charging = asyncio.create_task(perdure.run(charge, 0))
    await asyncio.sleep(0.01)
    charging.cancel()
    await asyncio.wait([charging])
    return "canceled" if charging.cancelled() else charging.result()
