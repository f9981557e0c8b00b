"""A newcomer's slips with a client: each is named at once, with what to write instead."""

import re

import pytest

import perdure
from perdure.runtime import Embedded
from perdure.server import Server
from tests.sdk.jobs import square


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("grpc:/localhost:7233", "grpc://host:port"),
        ("grpc//localhost:7233", "grpc://host:port"),
        ("grpc://localhost:72x", "grpc://host:port"),
        ("postgresql:/localhost/shop", "postgresql://user@host/database"),
        ("postgresql+asyncpg://localhost/shop", "postgresql://user@host/database"),
        ("dbname=shop user=ada", "postgresql://user@host/database"),
        ("sqlite:///perdure.db", "the file's path alone"),
    ],
)
def test_a_mistyped_url_is_not_taken_for_a_file(url, advice):
    with pytest.raises(perdure.InvalidArgument, match=advice):
        perdure.connect(url)


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        (lambda _: square.options(timeout=3), "use start_to_close"),
        (lambda _: square.options(max_attempts=3), "retry=perdure.Retry(max_attempts=...)"),
        (lambda _: perdure.Retry(backoff="2"), "backoff must be 1 or more"),
        (lambda _: perdure.sleep(1), "await asyncio.sleep"),
        (lambda _: perdure.start(square, 1), "await client.start"),
        (lambda _: perdure.remote("w", kind="workflow").with_signal("go"), "perdure.Signal('go')"),
        (lambda client: client.run(square, 1, id="a"), "Options go in square.options(...)"),
        (lambda client: client.handle(7), "the id must be a str, not 7"),
        (lambda client: client.schedule_handle(7), "id must be a str, not 7"),
        (lambda client: client.count("ExecutionStatus = 'running'"), "unknown status 'running'"),
        (lambda client: anext(client.list("ExecutionStatus != 'Cancelled'")), "use Canceled"),
    ],
)
async def test_a_slip_comes_with_advice(embedded, slip, advice):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=re.escape(advice)):
        await slip(embedded)


async def test_the_consoles_port_is_told_from_the_grpc_port():
    async with Server(Embedded(":memory:"), port=0, http_port=0) as server:
        with pytest.raises(perdure.Unavailable, match="use the server's gRPC port"):
            async with perdure.connect(server.http_url.replace("http", "grpc")):
                pass


async def test_with_is_told_from_async_with(embedded):
    with pytest.raises(TypeError, match="connect_sync"), embedded:
        pass
    with pytest.raises(TypeError, match="perdure worker"), perdure.Worker(embedded, [square]):
        pass
