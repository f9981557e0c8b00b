import asyncio

DEFAULT = "/api/v1/namespaces/default"
JSON = {"content-type": "application/json"}
START = {"activityType": {"name": "job"}, "taskQueue": {"name": "q"}, "startToCloseTimeout": "600s"}


async def ok(call):
    response = await call
    assert response.status_code == 200, response.text
    return response.json()


async def start(http, id="a", namespace="default", **fields):
    path = f"/api/v1/namespaces/{namespace}/activities/{id}"
    return await ok(http.post(path, json=START | fields))


def poll(http, namespace="default", identity="worker", **options):
    body = {"namespace": namespace, "taskQueue": {"name": "q"}, "identity": identity}
    return http.post("/api/v1/temporal/PollActivityTaskQueue", json=body, **options)


def own(http, method, **fields):
    return http.post(f"/api/v1/perdure/{method}", json={"namespace": "default"} | fields)


async def until(condition):
    """For what another process, or a closed socket, brings about."""
    async with asyncio.timeout(60):
        while not await condition():
            await asyncio.sleep(0.02)


async def until_polled(http, **options):
    async def has_poller():
        path = f"{DEFAULT}/task-queues/q?taskQueueType=TASK_QUEUE_TYPE_ACTIVITY"
        return "pollers" in await ok(http.get(path, **options))

    await until(has_poller)
