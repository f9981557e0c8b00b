"""A client on `grpc://` in programs that spawn, fork and use proxies."""

import asyncio

import pytest

import perdure
from perdure.protocol import frames
from perdure.runtime import proxies, stream
from tests.sdk import jobs
from tests.sdk.support import eventually

SPAWNING = """
import asyncio, os, subprocess, sys, perdure, uvloop

async def main():
    async with perdure.connect(sys.argv[1], namespace=sys.argv[2]) as client:
        streams = list(client._connection.transport._streams)
        for _ in range(10):
            counting = asyncio.gather(*(client.count() for _ in range(20)))
            assert await (await asyncio.create_subprocess_exec("true")).wait() == 0
            subprocess.run(["true"], user=os.getuid(), group=os.getgid(), check=True)
            subprocess.run(["true"], preexec_fn=int, check=True)
            if (pid := os.fork()) == 0:
                os._exit(0)
            os.waitpid(pid, 0)
            await counting
        assert client._connection.transport._streams == streams and not streams[0].has_ended

uvloop.run(main())
"""


async def test_subprocesses_and_forks_leave_the_connection_alone(served_place, served, programs):
    arguments = "-c", SPAWNING, served_place.url, served_place.namespace
    status, output = await asyncio.to_thread(programs.run, *arguments)
    assert status == 0, output


async def test_an_old_stream_is_replaced_and_still_answers_its_calls(
    served_place, served, monkeypatch
):
    monkeypatch.setattr(frames, "STREAM_SECONDS", 0)
    async with perdure.connect(served_place.url, namespace=served_place.namespace) as client:
        transport = client._connection.transport
        waiting = asyncio.create_task(client.run(jobs.square, 3))
        await eventually(client.count)
        old = [one for one in transport._streams[:-1] if one._pending]
        assert len(old) == 1
        async with perdure.Worker(served, [jobs.square]):
            assert await waiting == 9
        await eventually(lambda: old[0].has_ended)


async def test_a_server_that_stops_reading_is_noticed_with_much_still_unsent(monkeypatch):
    monkeypatch.setattr(stream, "_PING_SECONDS", 0.05)
    monkeypatch.setattr(stream, "_PING_TIMEOUT_SECONDS", 0.05)
    held = []
    async with await asyncio.start_server(lambda *ends: held.append(ends), "127.0.0.1", 0) as mute:
        client = perdure.connect(
            f"grpc://127.0.0.1:{mute.sockets[0].getsockname()[1]}", retry_for=0
        )
        with pytest.raises(perdure.Unavailable):
            await client.start(perdure.remote("job"), "x" * 20_000_000)
        for _, writer in held:
            writer.close()


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_direct"),
    [
        ("localhost", "", True),
        ("127.0.0.2", "", True),
        ("::1", "", True),
        ("jobs.example", "", False),
        ("jobs.example", "other, .example", True),
        ("jobs.example", "*", True),
        ("192.0.2.7", "192.0.2.0/24", True),
        ("192.0.3.7", "192.0.2.0/24", False),
    ],
)
def test_loopback_and_exceptions_take_no_proxy(monkeypatch, host, no_proxy, is_direct):
    monkeypatch.setenv("no_proxy", no_proxy)
    assert proxies.is_direct(host) is is_direct


async def test_another_host_is_reached_through_the_proxy(served_place, served, monkeypatch):
    asked = []

    async def copy(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        asked.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        port = int(served_place.url.rpartition(":")[2])
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(reader, to_server), copy(from_server, writer))

    async with await asyncio.start_server(tunnel, "127.0.0.1", 0) as proxy:
        monkeypatch.setenv(
            "grpc_proxy", f"http://a:b@127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        )
        async with perdure.connect("grpc://jobs.invalid", namespace=served.namespace) as client:
            assert await client.count() == 0
    assert asked[0].startswith(b"CONNECT jobs.invalid:7233 ")
    assert b"Basic YTpi" in asked[0]


UNDER_GEVENT = """
from gevent import monkey; monkey.patch_all()
import asyncio, sys, gevent, perdure

client = perdure.connect_sync(sys.argv[1], namespace=sys.argv[2])
calls = [gevent.spawn(client.run, perdure.remote("square"), n) for n in range(20)]
assert [call.get() for call in calls] == [n * n for n in range(20)]
waiting = gevent.spawn(client.run, perdure.remote("nobody"))
assert gevent.spawn(client.count).get() >= 20 and not waiting.ready()
assert asyncio._get_running_loop() is None
waiting.kill()
client.close()
"""


async def test_the_sync_client_works_under_gevent(place, client, programs):
    async with perdure.Worker(client, [jobs.square]):
        arguments = "-c", UNDER_GEVENT, place.url, place.namespace
        status, output = await asyncio.to_thread(programs.run, *arguments)
    assert status == 0, output


LEAVING = """
import asyncio, signal, sys, threading, perdure

@perdure.workflow
async def nothing() -> None: ...

async def main():
    async with perdure.connect(":memory:") as client, perdure.Worker(client, [nothing]):
        await client.run(nothing)

asyncio.run(main())
assert threading.enumerate() == [threading.main_thread()], threading.enumerate()
assert signal.getsignal(signal.SIGURG) is signal.SIG_DFL
assert (sys.getprofile(), *sys.get_asyncgen_hooks()) == (None, None, None)
"""


def test_a_closed_worker_leaves_no_thread_and_no_hook(programs):
    assert programs.run("-c", LEAVING) == (0, "")
