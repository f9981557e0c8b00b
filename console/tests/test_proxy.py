"""Behind a proxy that ends TLS, with a worker on Temporal's SDK."""

import asyncio
import contextlib
import ssl
import threading
from concurrent.futures import Future
from datetime import timedelta

import pytest
import trustme
from playwright.sync_api import expect
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from console.tests.support import card, expect_status, press, submit


@activity.defn
async def describe(value) -> str:
    return repr(value)


@workflow.defn
class Approval:
    is_approved = False

    @workflow.signal
    def approve(self) -> None:
        self.is_approved = True

    @workflow.run
    async def run(self, value) -> str:
        await workflow.wait_condition(lambda: self.is_approved)
        timeout = timedelta(seconds=30)
        return await workflow.execute_activity(describe, value, start_to_close_timeout=timeout)


async def relay(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(65536):
            writer.write(data)


@pytest.fixture
def proxy_url(server):
    async def forward(reader, writer):
        behind = await asyncio.open_connection(*server.http_url.removeprefix("http://").split(":"))
        await asyncio.gather(relay(reader, behind[1]), relay(behind[0], writer))

    async def main():
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
        proxy = await asyncio.start_server(forward, "127.0.0.1", 0, ssl=tls)
        async with Worker(
            await Client.connect(server.address),
            task_queue="official",
            workflows=[Approval],
            activities=[describe],
            workflow_runner=UnsandboxedWorkflowRunner(),
        ):
            port.set_result(proxy.sockets[0].getsockname()[1])
            await asyncio.wrap_future(done)
        proxy.close()

    port, done = Future(), Future()
    thread = threading.Thread(target=asyncio.run, args=[main()])
    thread.start()
    yield f"https://127.0.0.1:{port.result(30)}"
    done.set_result(None)
    thread.join()


@pytest.mark.browser(ignore_https_errors=True)
def test_a_workflow_is_started_signalled_and_run_again(page, proxy_url):
    page.goto(f"{proxy_url}/namespaces/default/workflows")
    press(page, "Start workflow")
    submit(page, Type="Approval", Queue="official", Input="100.0")
    for _ in range(2):
        expect_status(page, "Running")
        press(page, "Signal")
        submit(page, Signal_name="approve")
        expect(card(page, "Result")).to_contain_text('"100.0"')
        press(page, "Run again")
        submit(page)
