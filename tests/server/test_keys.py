"""API keys at each door."""

import asyncio
from pathlib import Path

import grpc
import httpx
import pytest
from temporalio.api.workflowservice import v1 as api
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

import perdure
from perdure.core.errors import PermissionDenied
from perdure.protocol import messages
from perdure.runtime import Embedded
from perdure.server import CannotListen, Server, addresses, authentication
from tests.server.support import (
    DEFAULT,
    START,
    bearer,
    new_key,
    ok,
    open_stream,
    own,
    poll,
    revoke,
    start,
    until,
    until_polled,
)

LIST = api.ListActivityExecutionsRequest(namespace="default")


@pytest.fixture
async def admin(db, http):
    """A key for everything, which `http` sends unless told otherwise."""
    await ok(http.post("/api/v1/namespaces", json={"namespace": "other"}))
    secret = await new_key(db, namespace="")
    await until_refused(http)
    http.headers.update(bearer(secret))
    return secret


async def until_refused(http, **options):
    async def is_refused():
        return (await http.get(DEFAULT, **options)).status_code == 401

    await until(is_refused)


async def test_first_key_closes_a_running_server_and_revoking_it_does_not_reopen_it(db, http):
    assert not (await ok(http.get("/api/v1/access")))["keysEnforced"]

    secret = await new_key(db, read_only=True)
    await until_refused(http)
    access = await ok(http.get("/api/v1/access", headers=bearer(secret)))
    await revoke(db, secret)
    await until_refused(http, headers=bearer(secret))

    assert access.pop("workerUrl").startswith("grpc://127.0.0.1:")
    assert access == {"keysEnforced": True, "namespace": "default", "readOnly": True}
    assert (await http.get(DEFAULT)).json()["code"] == 16


async def test_wrong_keys_are_refused_and_not_repeated(http, admin):
    near = admin[:-1] + ("0" if admin[-1] != "0" else "1")
    unknown = f"pdk_{'0' * 12}_{admin[-64:]}"

    for header in ("", "Bearer", admin, f"Basic {admin}", f"Bearer {near}", f"Bearer {unknown}"):
        response = await http.get(DEFAULT, headers={"authorization": header})
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
        assert admin[-64:-1] not in response.text


async def test_database_holds_no_secret(db, admin):
    stored = b"".join(file.read_bytes() for file in Path(db).parent.iterdir())

    assert admin[4:16].encode() in stored
    assert admin[-64:].encode() not in stored
    assert bytes.fromhex(admin[-64:]) not in stored


async def test_health_and_pages_need_no_key_and_metrics_need_one_for_all(db, http, admin):
    keys = {"none": "", "one": await new_key(db), "all": await new_key(db, "", read_only=True)}

    async def status(path, key):
        return (await http.get(path, headers=bearer(keys[key] or "x"))).status_code

    assert [await status(path, "none") for path in ("/", "/health")] == [200, 200]
    assert [await status("/metrics", key) for key in keys] == [401, 403, 200]


async def test_temporals_sdk_sends_its_key(db, server, admin):
    secret = await new_key(db, read_only=True)
    reader = await Client.connect(server.address, api_key=secret, tls=False)
    delete = api.DeleteActivityExecutionRequest(namespace="default", activity_id="a")

    assert not (await reader.workflow_service.list_activity_executions(LIST)).executions
    with pytest.raises(RPCError) as denied:
        await reader.workflow_service.delete_activity_execution(delete)
    with pytest.raises(RuntimeError, match="needs an API key"):
        await Client.connect(server.address)
    assert denied.value.status == RPCStatusCode.PERMISSION_DENIED


@perdure.activity
async def double(number: int) -> int:
    return number * 2


async def test_native_client_and_worker_need_only_a_key_for_their_namespace(db, server, admin):
    client = perdure.connect(server.url, namespace="other", api_key=await new_key(db, "other"))

    async with client, perdure.Worker(client, [double]):
        assert await client.run(double, 21) == 42


async def test_native_client_fails_at_once_without_the_right_key(db, server, admin):
    secret = await new_key(db, read_only=True)

    with pytest.raises(perdure.Unauthenticated, match="PERDURE_API_KEY"):
        await perdure.connect(server.url).__aenter__()
    async with perdure.connect(server.url, api_key=secret) as client:
        with pytest.raises(perdure.PermissionDenied, match="read-only"):
            await client.run(double, 1)
        with pytest.raises(perdure.PermissionDenied, match="read-only"):
            await perdure.Worker(client, [double]).__aenter__()


async def test_revocation_ends_a_wait_and_the_worker_says_why(db, server, admin, caplog):
    secret = await new_key(db)
    client = perdure.connect(server.url, api_key=secret)
    async with client, perdure.Worker(client, [double]):
        handle = await client.start(double.options(queue="unserved"), 1)
        waiting = asyncio.ensure_future(handle.result())

        await revoke(db, secret)

        with pytest.raises(perdure.Unauthenticated, match="revoked"):
            await waiting

        async def has_said_why():
            return "has been revoked" in caplog.text

        await until(has_said_why)


async def test_each_call_on_a_stream_is_checked(db, server, admin):
    async with open_stream(server, await new_key(db, read_only=True)) as stream:
        listed, abroad, written, namespaces = await stream.call(
            LIST,
            messages.ListExecutions("other"),
            messages.EndLease("default", -1, []),
            api.ListNamespacesRequest(),
        )

    assert listed == api.ListActivityExecutionsResponse()
    assert type(abroad) is type(written) is PermissionDenied
    assert [entry.namespace_info.name for entry in namespaces.namespaces] == ["default"]


async def test_revocation_ends_an_idle_stream(db, server, admin):
    secret = await new_key(db)
    async with open_stream(server, secret) as stream:
        await stream.call(LIST)

        await revoke(db, secret)

        assert await stream.raw.code() is grpc.StatusCode.UNAUTHENTICATED
        assert "revoked" in await stream.raw.details()


async def test_first_key_ends_streams_that_have_none(db, server):
    async with open_stream(server) as stream:
        await stream.call(LIST)

        await new_key(db)

        assert await stream.raw.code() is grpc.StatusCode.UNAUTHENTICATED


async def test_poll_that_outlasts_its_key_gets_no_task(db, http, admin):
    secret = await new_key(db)
    waiting = asyncio.create_task(poll(http, headers=bearer(secret)))
    await until_polled(http)
    await revoke(db, secret)
    await until_refused(http, headers=bearer(secret))

    await start(http)

    assert (await waiting).status_code == 401
    assert (await ok(poll(http)))["attempt"] == 1


async def test_keys_are_not_trusted_while_the_database_is_silent(server, http, admin, monkeypatch):
    await asyncio.to_thread(server._transport.close)
    monkeypatch.setattr(authentication, "_TRUSTED_SECONDS", 0)

    assert (await http.get("/api/v1/access")).status_code == 503


async def test_nothing_from_one_namespace_works_in_another(db, http, admin):
    run_id = (await start(http, "a", "other"))["runId"]
    await start(http, "b", "other")
    token = (await ok(poll(http, "other")))["taskToken"]
    page = (await ok(http.get("/api/v1/namespaces/other/activities?pageSize=1")))["nextPageToken"]
    other_id = (await ok(http.get("/api/v1/namespaces/other")))["namespaceInfo"]["id"]
    http.headers.update(bearer(await new_key(db)))

    async def code(method, **fields):
        return (await http.post(f"/api/v1/temporal/{method}", json=fields)).json()["code"]

    for namespace, expected in (("other", 7), ("", 7), ("default", 3)):
        fields = {"namespace": namespace, "taskToken": token}
        assert await code("RespondActivityTaskCompleted", **fields) == expected
    by_run = {"namespace": "default", "activityId": "a", "runId": run_id}
    assert await code("DescribeActivityExecution", **by_run) == 5
    assert await code("DescribeNamespace", id=other_id) == 7
    assert (await own(http, "HandBack", token=token)).status_code == 400
    nested = {"start": START | {"namespace": "other", "activityId": "c"}}
    assert (await http.post("/api/v1/perdure/RunActivity", json=nested)).status_code == 403
    assert await ok(http.get(f"{DEFAULT}/activities", params={"nextPageToken": page})) == {}
    listed = await ok(http.get("/api/v1/namespaces"))
    assert [entry["namespaceInfo"]["name"] for entry in listed["namespaces"]] == ["default"]


async def test_workflows_tokens_do_not_cross_namespaces(db, http, admin):
    abroad, where = "/api/v1/namespaces/other", {"namespace": "other", "taskQueue": {"name": "q"}}
    await ok(http.post(f"{abroad}/workflows/w", json=where | {"workflowType": {"name": "flow"}}))
    task = await ok(http.post("/api/v1/temporal/PollWorkflowTaskQueue", json=where))
    page = (await ok(http.get(f"{abroad}/workflows/w/history?maximumPageSize=1")))["nextPageToken"]
    http.headers.update(bearer(await new_key(db)))

    history = await http.get(f"{DEFAULT}/workflows/w/history", params={"nextPageToken": page})
    reply = {"namespace": "default", "taskToken": task["taskToken"]}
    completed = await http.post("/api/v1/temporal/RespondWorkflowTaskCompleted", json=reply)

    assert (history.status_code, completed.status_code) == (404, 400)


async def test_keys_can_be_ignored_on_loopback(db):
    await new_key(db)

    server = Server(Embedded(db), port=0, http_port=0, ignore_keys=True)
    async with server, httpx.AsyncClient(base_url=server.http_url, trust_env=False) as http:
        assert (await http.get(DEFAULT)).status_code == 200


class WouldListen(Exception):
    pass


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
async def test_listening_beyond_loopback_needs_keys(db, host, monkeypatch):
    def listen(*_):
        raise WouldListen

    monkeypatch.setattr(addresses, "listen", listen)

    with pytest.raises(CannotListen, match=f"perdure key create admin --all-namespaces --db {db}"):
        await Server(Embedded(db), host).__aenter__()
    await new_key(db)
    with pytest.raises(CannotListen, match="Drop --ignore-keys"):
        await Server(Embedded(db), host, ignore_keys=True).__aenter__()
    with pytest.raises(WouldListen):
        await Server(Embedded(db), host).__aenter__()
