"""Restate's server, calling a Python service on granian, driven over its HTTP ingress."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

import aiohttp
import restate

from benchmarks.measure import STEPS, Running, gathered
from benchmarks.processes import HOST, START_SECONDS, free_port, serving

SETTINGS = {
    "RESTATE_DISABLE_TELEMETRY": "true",
    "RESTATE_LISTEN_MODE": "tcp",
    "RESTATE_BIND_IP": HOST,
    "RESTATE_ADVERTISED_HOST": HOST,
    "RESTATE_LOG_FILTER": "error",
    # On one node, the local log skips the replicated one's protocol. It syncs every batch.
    "RESTATE_BIFROST__DEFAULT_PROVIDER": "local",
    "RESTATE_BIFROST__LOCAL__ROCKSDB_DISABLE_WAL_FSYNC": "false",
    # The default of 24 makes small batches. The other cores run the service and the callers.
    "RESTATE_DEFAULT_NUM_PARTITIONS": str(max(1, (os.cpu_count() or 1) // 2)),
    # Work that the results do not need.
    "RESTATE_DEFAULT_JOURNAL_RETENTION": "0s",
    "RESTATE_DISABLE_PROMETHEUS": "true",
    "RESTATE_ROCKSDB_DISABLE_STATISTICS": "true",
    "RESTATE_ROCKSDB_DISABLE_WAL_COMPRESSION": "true",
    "RESTATE_ROCKSDB_PERF_LEVEL": "disable",
}

service = restate.Service("Benchmark")


async def step(number: int) -> int:
    return number + 1


@service.handler()
async def job(_context: restate.Context, number: int) -> int:
    # The call and its result are both logged, so a step inside would be a third write.
    return await step(number)


@service.handler()
async def pipeline(context: restate.Context, number: int) -> int:
    for _ in range(STEPS):
        number = await context.run_typed("step", step, number=number)
    return number


@service.handler()
async def fanout(context: restate.Context, number: int) -> int:
    steps = [context.run_typed("step", step, number=number) for _ in range(STEPS)]
    await restate.gather(*steps)
    return gathered(number, [await one for one in steps])


@service.handler()
async def guarded(context: restate.Context, number: int) -> int:
    """Its steps have no limits or heartbeats, so this is the plain chain with a timer set."""
    context.sleep(timedelta(minutes=10))
    for _ in range(STEPS):
        number = await context.run_typed("step", step, number=number)
    return number


@service.handler()
async def remote(context: restate.Context, number: int) -> int:
    for _ in range(STEPS):
        number = await context.service_call(job, number)
    return number


@service.handler()
async def children(context: restate.Context, number: int) -> int:
    calls = [context.service_call(job, number) for _ in range(STEPS)]
    await restate.gather(*calls)
    return gathered(number, [await one for one in calls])


signalled = restate.Workflow("Signalled")


@signalled.main()
async def run(context: restate.WorkflowContext, number: int) -> int:
    for turn in range(STEPS):
        await context.promise(f"go{turn}").value()
        number = await context.run_typed("step", step, number=number)
    return number


@signalled.handler()
async def go(context: restate.WorkflowSharedContext, turn: int) -> None:
    await context.promise(f"go{turn}").resolve(turn)


app = restate.app([service, signalled])


@asynccontextmanager
async def single_node(workload: str, directory: Path) -> AsyncIterator[Running]:
    service_port, node_port, admin_port, ingress_port = (free_port() for _ in range(4))
    granian = [sys.executable, "-m", "granian", f"{__name__}:app", "--interface", "asginl"]
    granian += ["--host", HOST, "--port", service_port, "--http", "2", "--no-ws"]
    granian += ["--loop", "uvloop", "--log-level", "error"]
    env = SETTINGS | {
        "RESTATE_BIND_ADDRESS": f"{HOST}:{node_port}",
        "RESTATE_ADMIN__BIND_ADDRESS": f"{HOST}:{admin_port}",
        "RESTATE_INGRESS__BIND_ADDRESS": f"{HOST}:{ingress_port}",
    }
    with (
        serving(granian, service_port),
        serving(["restate-server", "--base-dir", directory], ingress_port, env=env) as pid,
    ):
        async with aiohttp.ClientSession(
            raise_for_status=True,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        ) as http:
            ingress = f"http://{HOST}:{ingress_port}"
            # Its server would make the spans, and does so only for a collector.
            handler = f"/{service.name}/{'pipeline' if workload == 'traced' else workload}"

            async def post(path: str, number: int) -> bytes:
                async with http.post(ingress + path, json=number) as response:
                    return await response.read()

            async def call(number: int) -> int:
                if workload != "signalled":
                    return int(await post(handler, number))
                result = asyncio.create_task(post(f"/Signalled/{number}/run", number))
                for turn in range(STEPS):
                    await post(f"/Signalled/{number}/go", turn)
                return int(await result)

            deployments = f"http://{HOST}:{admin_port}/deployments"
            await until_accepted(http, deployments, {"uri": f"http://{HOST}:{service_port}"})
            await until_accepted(http, f"{ingress}/{service.name}/job", -1)
            yield Running(call, pid)


async def until_accepted(http: aiohttp.ClientSession, url: str, body: object) -> None:
    """Repeat a request: the ports open before the partitions have leaders."""
    deadline = asyncio.get_running_loop().time() + START_SECONDS
    while True:
        try:
            async with http.post(url, json=body):
                return
        except aiohttp.ClientError:
            if asyncio.get_running_loop().time() > deadline:
                raise
            await asyncio.sleep(0.1)
