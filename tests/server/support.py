import asyncio
import secrets
from contextlib import asynccontextmanager

import grpc

from perdure.core import api_key
from perdure.protocol import frames
from perdure.protocol.keys import CreateKey, RevokeKey
from perdure.protocol.link import Link
from perdure.runtime import Embedded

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


def new_key(db, namespace="default", read_only=False):
    """Made as the command line makes it, by another engine on the same file."""
    secret = api_key.secret_from(secrets.token_bytes(api_key.NOISE_BYTES))
    digest = api_key.digest_of(secret)
    return _on_file(
        db, CreateKey(api_key.id_of(secret), digest, "test", namespace, read_only), secret
    )


def revoke(db, secret):
    return _on_file(db, RevokeKey(api_key.id_of(secret)))


async def _on_file(db, request, result=None):
    transport = Embedded(db)
    try:
        await Link(transport).call(request)
    finally:
        transport.close()
    return result


def bearer(secret):
    return {"authorization": f"Bearer {secret}"}


@asynccontextmanager
async def open_stream(server, secret=None):
    async with grpc.aio.insecure_channel(server.address) as channel:
        method = channel.stream_stream(f"/{frames.STREAM_SERVICE}/{frames.STREAM_METHOD}")
        yield Stream(method(metadata=tuple(bearer(secret).items()) if secret else ()))


class Stream:
    """The batched stream, frame by frame."""

    def __init__(self, call):
        self.raw = call

    async def send(self, *requests):
        [frame] = frames.frames(frames.entry(n, request) for n, request in enumerate(requests))
        await self.raw.write(frame)

    async def receive(self, count):
        replies = {}
        while len(replies) < count:
            for number, name, body, _ in frames.read_frame(await self.raw.read()):
                replies[number] = frames.read_reply(name, body)
        return [replies[number] for number in sorted(replies)]

    async def call(self, *requests):
        await self.send(*requests)
        return await self.receive(len(requests))
