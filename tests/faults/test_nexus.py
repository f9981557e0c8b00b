"""The server is killed between each two steps of an operation."""

import asyncio
from contextlib import suppress

from temporalio.api.operatorservice import v1 as operator
from temporalio.api.workflowservice import v1 as api
from temporalio.client import Client
from temporalio.service import RPCError

from tests.engine.workflows import command, finish
from tests.harness import NAMESPACE, payload
from tests.serving import ServerProcess


async def test_an_operation_survives_kill_9_after_each_step(tmp_path):
    with ServerProcess(tmp_path / "perdure.db") as server:

        async def do(method, request, **fields):
            client = await Client.connect(server.address)
            reply = await getattr(client.workflow_service, method)(
                request(namespace=NAMESPACE, **fields)
            )
            server.kill()
            await asyncio.to_thread(server.start)
            return reply

        async def start(id, **fields):
            named = {"workflow_id": id, "workflow_type": {"name": id}, "task_queue": {"name": id}}
            request = api.StartWorkflowExecutionRequest
            reply = await do(
                "start_workflow_execution", request, request_eager_execution=True, **named, **fields
            )
            return reply.eager_workflow_task

        async def complete(task, *commands):
            request = api.RespondWorkflowTaskCompletedRequest
            fields = {"task_token": task.task_token, "commands": commands}
            await do("respond_workflow_task_completed", request, **fields)

        target = {"worker": {"namespace": NAMESPACE, "task_queue": "handlers"}}
        await (await Client.connect(server.address)).operator_service.create_nexus_endpoint(
            operator.CreateNexusEndpointRequest(spec={"name": "billing", "target": target})
        )
        patient = {"workflow_task_timeout": {"seconds": 120}}
        call = {"endpoint": "billing", "service": "cards", "operation": "charge"}
        await complete(await start("order", **patient), command("schedule_nexus_operation", **call))
        task = await do(
            "poll_nexus_task_queue", api.PollNexusTaskQueueRequest, task_queue={"name": "handlers"}
        )
        asked = task.request.start_operation
        callback = {"nexus": {"url": asked.callback, "header": asked.callback_header}}
        work = await start("work", completion_callbacks=[callback], **patient)
        with suppress(RPCError):  # on a slow machine, the attempt's time may be up
            await do(
                "respond_nexus_task_completed",
                api.RespondNexusTaskCompletedRequest,
                task_token=task.task_token,
                response={"start_operation": {"async_success": {"operation_token": "work"}}},
            )
        await complete(work, finish("paid"))

        order = (await Client.connect(server.address)).get_workflow_handle("order")
        async for event in order.fetch_history_events(wait_new_event=True):
            if event.HasField("nexus_operation_completed_event_attributes"):
                break
    assert event.nexus_operation_completed_event_attributes.result == payload("paid")
