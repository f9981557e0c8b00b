"""A server, while its database is stuck or away."""

import asyncio
import os
import signal
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import grpc
import pytest
from temporalio.api.workflowservice import v1 as api

import perdure
from perdure.core.errors import Exhausted, Unavailable
from perdure.protocol import frames
from perdure.runtime import Embedded
from perdure.server import Server
from tests.databases import PostgresSchema, only_sqlite
from tests.faults.load import stamp
from tests.faults.relay import Relay
from tests.harness import start_request
from tests.sdk.support import eventually, run
from tests.server.support import open_stream
from tests.serving import ServerProcess

MIB = 2**20


@contextmanager
def stuck(database):
    """Another process holds the write lock."""
    with closing(database.open()) as other:
        other.begin(exclusive=True)
        yield
        other.rollback()


async def send_starts(stream, numbers, **fields):
    request = start_request(namespace="default", **fields)
    for number in numbers:
        request.activity_id = f"job{number}"
        await stream.raw.write(*frames.frames([frames.entry(number, request)]))


def resident_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@only_sqlite
async def test_a_flood_is_refused_and_memory_stops_growing(database):
    with ServerProcess(database.url) as server:
        async with open_stream(server) as stream:
            with stuck(database):
                await send_starts(stream, range(300), input="x" * MIB)
                await stream.receive(1)
                await send_starts(stream, range(300, 600), input="x" * MIB)
                refusals = await stream.receive(280)
                at_last = resident_bytes(server.pid)
                server.kill()
    # A batch that has waited too long for the lock gives up.
    assert all(isinstance(refusal, Exhausted | Unavailable) for refusal in refusals)
    assert at_last < 1200 * MIB  # a start that is let in takes three times its size


@only_sqlite
@pytest.mark.parametrize("door", ["unary", "stream"])
async def test_every_kind_of_call_counts_towards_the_bound(database, monkeypatch, door):
    monkeypatch.setattr("perdure.engine.engine._QUEUED_BYTES", MIB)
    monkeypatch.setattr("perdure.engine.lanes._BATCH_CALLS", 1)
    reset = api.ResetWorkflowExecutionRequest(
        namespace="default",
        workflow_execution={"workflow_id": "order"},
        request_id="reset",
        reason="x" * MIB,
    )
    async with (
        Server(Embedded(database.url), port=0, http_port=None) as server,
        grpc.aio.insecure_channel(server.address) as channel,
        open_stream(server) as stream,
    ):
        with stuck(database):
            if door == "stream":
                await stream.send(reset, reset, reset)
                assert {type(reply) for reply in await stream.receive(1)} == {Exhausted}
            else:
                send = api.WorkflowServiceStub(channel).ResetWorkflowExecution
                with pytest.raises(grpc.aio.AioRpcError, match="RESOURCE_EXHAUSTED"):
                    await asyncio.gather(*(send(reset) for _ in range(3)))


async def is_stopping(stream):
    """A list needs no write lock, so it is refused only once the engine takes no more calls."""
    listing = frames.entry(1000, api.ListActivityExecutionsRequest(namespace="default"))
    await stream.raw.write(*frames.frames([listing]))
    return type(*await stream.receive(1)) is Unavailable


@only_sqlite
async def test_sigterm_finishes_the_calls_that_are_queued(database):
    with ServerProcess(database.url) as server:
        async with open_stream(server) as stream:
            with stuck(database):
                await send_starts(stream, range(300))
                assert not await is_stopping(stream)  # and so the starts have arrived
                os.kill(server.pid, signal.SIGTERM)
                await eventually(lambda: is_stopping(stream))
            replies = await stream.receive(300)
        assert all(reply.started for reply in replies)
        assert server.wait() == 0
    assert database.count("activities") == 300


async def test_a_worker_that_starts_while_its_servers_database_is_away_waits_for_it():
    database = PostgresSchema()
    port = urlsplit(database.url).port
    with Relay(port) as relay:
        engine = Embedded(database.url.replace(f":{port}/", f":{relay.port}/"))
        async with Server(engine, port=0, http_port=None) as server:
            relay.is_down = True
            relay.cut()
            async with perdure.connect(server.url) as client:
                running = asyncio.create_task(run(client, stamp, "job"))
                await asyncio.wait([running], timeout=0.2)
                relay.is_down = False
                assert (await running).startswith("job/")


@only_sqlite
async def test_a_burst_waits_in_its_client_and_is_sent_once(database, monkeypatch, caplog):
    monkeypatch.setattr("perdure.engine.engine._QUEUED_CALLS", 400)
    monkeypatch.setattr("perdure.sdk.client.window._PLACES", 300)
    async with perdure.connect(database.url) as client:
        sent, send = [], client._connection.transport.send
        monkeypatch.setattr(
            client._connection.transport, "send", lambda c: sent.extend(c) or send(c)
        )
        await asyncio.gather(*(client.start(stamp, "job") for _ in range(3000)))
    starts = [call for call in sent if hasattr(call.request, "activity_id")]
    assert len(starts) == database.count("activities") == 3000


@only_sqlite
async def test_a_burst_that_holds_the_loop_heartbeats_for_its_activities(database, monkeypatch):
    monkeypatch.setattr("perdure.sdk.client.window._PLACES", 300)
    has_begun = asyncio.Event()

    @perdure.activity(heartbeat=600)
    async def quiet() -> None:
        has_begun.set()
        await asyncio.Event().wait()

    async with perdure.connect(database.url) as client, perdure.Worker(client, [quiet], grace=0):
        handle = await client.start(quiet)
        await has_begun.wait()
        await asyncio.gather(*(client.start(stamp, "job") for _ in range(1000)))
        assert (await handle.describe()).heartbeat_at is not None
