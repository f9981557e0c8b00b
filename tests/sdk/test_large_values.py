"""Inputs and results over Temporal's 2 MiB."""

import pytest
from temporalio.client import Client

import perdure

MIB = 1024 * 1024


@perdure.activity
async def double(data: bytes) -> bytes:
    return data * 2


@perdure.workflow
async def inner(data: bytes) -> bytes:
    return await perdure.run(double.options(local=True), data)


@perdure.workflow
async def outer(data: bytes, again: bool) -> bytes:
    if again:
        perdure.continue_as_new(outer, await perdure.run(double, data), False)
    return await perdure.run(inner, data)


async def test_an_activity_returns_64_mib_and_fails_once_past_that(client):
    async with perdure.Worker(client, [double]):
        assert await client.run(double, b"x" * 32 * MIB) == b"x" * 64 * MIB
        with pytest.raises(perdure.Failed, match=r"too large.*at most 64 MiB") as raised:
            await client.run(double, b"x" * 33 * MIB)
    assert raised.value.attempts == 1
    with pytest.raises(perdure.BadValue, match=r"input of double\(\) is too large"):
        await client.start(double, b"x" * 65 * MIB)


@pytest.mark.parametrize("cache", [0, 100])
async def test_they_pass_through_steps_children_and_replay(client, cache):
    async with perdure.Worker(client, [double, inner, outer], cache=cache):
        assert await client.run(outer, b"abc" * MIB, True) == b"abc" * 4 * MIB


async def test_the_history_holds_only_references(served, served_place):
    async with perdure.Worker(served, [double, inner, outer]):
        handle = await served.start(outer, b"a" * 3 * MIB, False)
        await handle
    address = served_place.url.removeprefix("grpc://")
    theirs = (await Client.connect(address, namespace=served.namespace)).get_workflow_handle(
        handle.id
    )
    assert len((await theirs.fetch_history()).to_json()) < 20_000
    assert await theirs.result() == b"a" * 6 * MIB
    perdure.replay(await handle.history(), [outer])


async def test_deleting_a_run_deletes_them(database):
    async with perdure.connect(database.url) as client, perdure.Worker(client, [double, inner]):
        handle = await client.start(inner, b"a" * 3 * MIB)
        await handle
        assert database.count("parts") == 4
        await handle.delete()
    assert database.count("parts") == 0
