"""Callbacks and Nexus calls to an outside service, which is a mock on loopback."""

import asyncio

import pytest

from perdure import runtime
from perdure.core.settings import Settings
from perdure.server import Server
from tests.sdk.support import Clock, eventually

API = "/api/v1/temporal"


class Outside:
    """Gives the replies that it is told to, in order."""

    def __init__(self):
        self.replies, self.requests = [], asyncio.Queue()

    async def serve(self, reader, writer):
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value for name, value in (one.split(": ", 1) for one in lines)}
        body = await reader.readexactly(int(headers["content-length"]))
        head, content = self.replies.pop(0)
        writer.write(f"HTTP/1.1 {head}\r\nconnection: close\r\n\r\n{content}".encode())
        writer.close()
        self.requests.put_nowait((first.split()[1], headers, body))


@pytest.fixture
async def outside():
    mock = Outside()
    async with await asyncio.start_server(mock.serve, "127.0.0.1") as listening:
        mock.port = listening.sockets[0].getsockname()[1]
        mock.url = f"http://127.0.0.1:{mock.port}"
        yield mock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def server(db, outside, clock):
    transport = runtime.Embedded(db, clock)
    transport.settings = Settings(outbound_hosts=(("127.0.0.1", outside.port),))
    async with Server(transport, port=0, http_port=0) as running:
        yield running


async def post(http, method, **body):
    reply = await http.post(f"{API}/{method}", json={"namespace": "default"} | body)
    assert reply.is_success, reply.text
    return reply.json()


def job(url):
    return {
        "activityId": "job",
        "activityType": {"name": "work"},
        "taskQueue": {"name": "jobs"},
        "startToCloseTimeout": "3600s",
        "completionCallbacks": [{"nexus": {"url": url, "header": {"x-order": "7"}}}],
    }


async def test_a_callback_is_retried_and_follows_no_redirect(http, outside, clock):
    outside.replies = [("503 Busy", ""), (f"307 Moved\r\nlocation: {outside.url}/elsewhere", "")]
    await post(http, "StartActivityExecution", **job(f"{outside.url}/done"))
    task = await post(http, "PollActivityTaskQueue", taskQueue={"name": "jobs"})
    await post(http, "RespondActivityTaskCompleted", taskToken=task["taskToken"], result=["paid"])

    async def has_failed():
        clock.advance(1)
        [callback] = (await post(http, "DescribeActivityExecution", activityId="job"))["callbacks"]
        return "redirects are not followed" in str(callback)

    await eventually(has_failed)
    for _ in range(2):
        path, headers, body = outside.requests.get_nowait()
        assert (path, body, headers["x-order"]) == ("/done", b'"paid"', "7")
        assert headers["nexus-operation-state"] == "succeeded"
    assert outside.requests.empty()


async def test_another_port_of_an_allowed_host_is_refused(http, server):
    body = {"namespace": "default"} | job(f"{server.http_url}/done")
    reply = await http.post(f"{API}/StartActivityExecution", json=body)
    assert (reply.status_code, "--outbound-host" in reply.text) == (400, True)


async def test_an_outside_handler_answers_later_with_its_token(http, outside):
    spec = {"name": "billing", "target": {"external": {"url": f"{outside.url}/nexus"}}}
    assert (await http.post(f"{API}/CreateNexusEndpoint", json={"spec": spec})).is_success
    outside.replies = [("201 Created\r\ncontent-type: application/json", '{"token": "work"}')]
    call = {"endpoint": "billing", "service": "..", "operation": "a/b", "input": 5}
    await post(http, "StartNexusOperationExecution", operationId="one", **call)

    path, headers, body = await outside.requests.get()
    assert (path.partition("?")[0], body) == ("/nexus/%2E%2E/a%2Fb", b"5")
    token = headers["nexus-callback-temporal-callback-token"]

    async def complete(token, result):
        told = {"temporal-callback-token": token, "nexus-operation-state": "succeeded"}
        return await http.post("/nexus/callback", headers=told, json=result)

    assert (await complete(token[:-4] + "zzzz", "forged")).is_client_error
    assert (await complete(token, "paid")).is_success
    assert (await post(http, "PollNexusOperationExecution", operationId="one"))["result"] == "paid"
