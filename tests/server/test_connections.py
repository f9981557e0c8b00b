"""Clients that connect and then say little or nothing, and an orchestrator's probes."""

import asyncio
from contextlib import suppress

import grpc
import httpx
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from perdure.core.errors import DiskFull, EngineStopped, InvalidArgument
from perdure.runtime import Embedded
from perdure.server import Server, addresses
from perdure.server.http import connections, pages
from tests.server.support import DEFAULT

REQUEST = b"GET /live HTTP/1.1\r\nHost: localhost\r\n\r\n"


async def until_closed(reader):
    with suppress(ConnectionResetError):
        return await asyncio.wait_for(reader.read(), 30)
    return b""


@pytest.mark.parametrize("sent", [b"", b"GET / HT", REQUEST + b"GET"], ids=["none", "half", "next"])
async def test_a_request_that_never_arrives_loses_its_connection(server, monkeypatch, sent):
    monkeypatch.setattr(connections, "HEADER_SECONDS", 0.1)
    reader, writer = await asyncio.open_connection("127.0.0.1", server.http_port)
    writer.write(sent)
    if REQUEST in sent:
        await reader.readuntil(b"}")
        writer.write(b" /")
    assert await until_closed(reader) == b""
    writer.close()


async def test_a_long_poll_outlasts_the_deadline_for_headers(http, monkeypatch):
    monkeypatch.setattr(connections, "HEADER_SECONDS", 0.1)
    body = {"namespace": "default", "taskQueue": {"name": "q"}}
    path, headers = "/api/v1/temporal/PollActivityTaskQueue", {"grpc-timeout": "600m"}
    assert (await http.post(path, json=body, headers=headers)).status_code == 200


async def test_idle_connections_make_way_for_new_ones(db, monkeypatch):
    monkeypatch.setattr(addresses, "most_connections", lambda: 5)
    async with Server(Embedded(db), port=0, http_port=0) as server:
        ends = [await asyncio.open_connection("127.0.0.1", server.http_port) for _ in range(20)]
        assert [await until_closed(reader) for reader, _ in ends[:15]] == [b""] * 15
        reader, writer = ends[-1]
        writer.write(REQUEST)
        assert await reader.readline() == b"HTTP/1.1 200 OK\r\n"
        for _, writer in ends:
            writer.close()


@pytest.mark.parametrize(
    ("host", "allowed"),
    [
        ("192.0.2.7:8233", ["/health", "/live", "/metrics"]),
        ("[2001:db8::1]", ["/health", "/live", "/metrics"]),
        ("site.example", ["/health", "/live"]),
    ],
)
async def test_probes_may_ask_by_address(http, host, allowed):
    paths = "/health", "/live", "/metrics", DEFAULT, "/"
    replies = {path: await http.get(path, headers={"host": host}) for path in paths}
    assert [path for path, reply in replies.items() if reply.status_code == 200] == allowed


async def test_health_fails_on_both_ports_without_an_engine(server, http):
    async with grpc.aio.insecure_channel(server.address) as channel:
        health = HealthStub(channel)
        watching = health.Watch(HealthCheckRequest())
        assert (await watching.read()).status == HealthCheckResponse.SERVING
        await asyncio.to_thread(server._transport.close)
        assert (await health.Check(HealthCheckRequest())).status == HealthCheckResponse.NOT_SERVING
        assert (await watching.read()).status == HealthCheckResponse.NOT_SERVING
    assert (await http.get("/health")).status_code == 503


@pytest.mark.parametrize(("trouble", "live"), [(DiskFull("x"), 200), (EngineStopped("x"), 503)])
async def test_probes_report_the_engines_trouble(server, http, monkeypatch, trouble, live):
    monkeypatch.setattr(server._transport, "trouble", lambda: trouble)
    assert [(await http.get(path)).status_code for path in ("/health", "/live")] == [503, live]


async def test_the_console_finds_its_root_from_any_page(http, tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "FOLDER", tmp_path / "unbuilt")
    assert '<base href="./">' in (await http.get("/")).text
    page = await http.get("/namespaces/a%2Fb/workflows", headers={"accept": "text/html"})
    assert '<base href="./../../">' in page.text


async def test_a_path_prefix_may_be_kept_or_stripped_by_the_proxy(db):
    server = Server(Embedded(db), port=0, http_port=0, path_prefix="tools/jobs/")
    async with server, httpx.AsyncClient(base_url=server.http_url, trust_env=False) as http:
        for prefix in ("", "/tools/jobs"):
            assert "namespaceInfo" in (await http.get(prefix + DEFAULT)).json()
            assert '<base href="/tools/jobs/"' in (await http.get(prefix or "/")).text


@pytest.mark.parametrize("prefix", ["/api", '/a"b', "/a/../b", "https://jobs.example/a"])
def test_a_bad_prefix_is_refused(db, prefix):
    with pytest.raises(InvalidArgument, match="prefix"):
        Server(Embedded(db), path_prefix=prefix)
