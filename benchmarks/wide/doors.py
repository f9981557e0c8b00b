"""The ways in other than the native SDK: Temporal's SDK, the HTTP API and the command line."""

import asyncio
import json
import subprocess
import sys
from contextlib import closing
from datetime import timedelta
from http.client import HTTPConnection

from temporalio.api.operatorservice.v1 import CreateNexusEndpointRequest
from temporalio.api.workflowservice import v1 as api

import perdure
from benchmarks.processes import HOST, free_port
from benchmarks.systems.perdure import step
from benchmarks.wide.bench import Bench, adding, expect, scenario
from perdure.core.namespace import DEFAULT_NAMESPACE


async def _start_pollers(bench: Bench, queues: list[str]) -> None:
    """One open poll for each entry. It answers a task with the task's input."""
    from temporalio.client import Client  # late, to keep it out of other scenarios' memory

    service = (await Client.connect(bench.url.removeprefix("grpc://"))).workflow_service

    async def poller(number: int, queue: str) -> None:
        poll = api.PollActivityTaskQueueRequest(
            namespace=DEFAULT_NAMESPACE, task_queue={"name": queue}, identity=f"poller-{number}"
        )
        while True:
            if (task := await service.poll_activity_task_queue(poll)).task_token:
                await service.respond_activity_task_completed(
                    api.RespondActivityTaskCompletedRequest(
                        namespace=DEFAULT_NAMESPACE, task_token=task.task_token, result=task.input
                    )
                )

    for number, queue in enumerate(queues):
        bench.stack.callback(asyncio.create_task(poller(number, queue)).cancel)
    await asyncio.sleep(1)  # for the polls to arrive


@scenario("pollers-idle", 50, "pollers")
async def pollers_idle(bench: Bench) -> None:
    """They wait on queues of their own, beside a native worker's jobs."""
    bench.serve()
    await _start_pollers(bench, [f"idle-{number}" for number in range(bench.size)])
    await bench.time_jobs(await bench.client(step))


@scenario("pollers-one-queue", 50, "pollers")
async def pollers_one_queue(bench: Bench) -> None:
    """They take turns at one caller's jobs, so all but one are idle."""
    bench.serve()
    await _start_pollers(bench, ["default"] * bench.size)
    await bench.time(adding(await bench.client(), step, steps=0), bench.scaled(600), callers=1)


@scenario("http", 100, "jobs")
async def http_api(bench: Bench) -> None:
    bench.serve(http_port := free_port())
    await bench.client(step)
    http = bench.stack.enter_context(closing(HTTPConnection(HOST, http_port)))
    start = {
        "activityType": {"name": step.name},
        "taskQueue": {"name": "default"},
        "startToCloseTimeout": "60s",
    }

    def call(number: int) -> None:
        path = f"/api/v1/namespaces/{DEFAULT_NAMESPACE}/activities/{number}"
        body = json.dumps(start | {"input": [number]})
        http.request("POST", path, body, {"Content-Type": "application/json"})
        expect((reply := http.getresponse()).status, 200)
        reply.read()
        http.request("GET", f"{path}/outcome")
        expect(json.load(http.getresponse())["outcome"]["result"], [number + 1])

    await bench.time(lambda number: asyncio.to_thread(call, number), bench.size, callers=1)


@scenario("command-line", 1, "commands", "command")
async def command_line(bench: Bench) -> None:
    bench.serve()
    await bench.client(step)
    start = [sys.executable, "-m", "perdure", "activity", "start", "--wait", "--db", bench.url]

    async def call(number: int) -> None:
        command = [*start, step.name, str(number)]
        output = await asyncio.to_thread(
            subprocess.check_output, command, stderr=subprocess.DEVNULL
        )
        expect(int(output), number + 1)

    await bench.time(call, bench.size, callers=1)


@scenario("large-starts", 60, "starts of 1 MB at once", "start")
@scenario("large-starts-official", 60, "starts of 1 MB at once", "start", is_official=True)
async def large_starts(bench: Bench, is_official: bool = False) -> None:
    """The figure that matters is the server's memory."""
    from temporalio.client import Client

    bench.serve()
    text, native = "x" * 1_000_000, await bench.client()
    official = await Client.connect(bench.url.removeprefix("grpc://"))
    usual = {"task_queue": "default", "start_to_close_timeout": timedelta(minutes=1)}

    async def call(number: int) -> None:
        if is_official:
            await official.start_activity("echo", text, id=str(number), **usual)
        else:
            await native.start(perdure.remote("echo"), text)

    await bench.time(call, bench.size, callers=bench.size)


quote = perdure.remote("quote", returns=int, endpoint="shop", service="prices")


@perdure.workflow
async def quotes(count: int) -> int:
    return sum(await asyncio.gather(*(perdure.run(quote, 1) for _ in range(count))))


@scenario("nexus-in-workflow", 180, "operations at once", "operation", in_workflow=True)
@scenario("nexus", 300, "operations", "operation")
async def nexus(bench: Bench, in_workflow: bool = False) -> None:
    """Sixteen polls on Temporal's client answer each operation with its input."""
    from temporalio.client import Client

    bench.serve()
    official = await Client.connect(bench.url.removeprefix("grpc://"))
    service, here = official.workflow_service, {"namespace": DEFAULT_NAMESPACE}
    spec = {"name": "shop", "target": {"worker": {"task_queue": "prices", **here}}}
    await official.operator_service.create_nexus_endpoint(CreateNexusEndpointRequest(spec=spec))

    async def handle() -> None:
        poll = api.PollNexusTaskQueueRequest(task_queue={"name": "prices"}, **here)
        while task := await service.poll_nexus_task_queue(poll):
            answer = api.RespondNexusTaskCompletedRequest(task_token=task.task_token, **here)
            result = answer.response.start_operation.sync_success.payload
            result.CopyFrom(task.request.start_operation.payload)
            await service.respond_nexus_task_completed(answer)

    for _ in range(16):
        bench.stack.callback(asyncio.create_task(handle()).cancel)
    client = await bench.client(quotes)
    if in_workflow:
        bench.begin()
        expect(await client.run(quotes, bench.size), bench.size)
        bench.end(bench.size)
    else:
        await bench.time(adding(client, quote, steps=0), bench.size)
