"""Run again: the stored bytes, options and limits, once for each request."""

from dataclasses import dataclass

import pytest
from temporalio.api.common.v1 import Payloads

import perdure
from perdure.protocol import by_hand
from tests.harness import payload, payloads

calls = []


@pytest.fixture(autouse=True)
def no_calls():
    calls.clear()


@perdure.activity(heartbeat=40, limit=perdure.Limit(concurrent=1, key=lambda account, _: account))
async def charge(account: str, amount) -> str:
    calls.append((account, repr(amount), perdure.context().info.idempotency_key))
    if len(calls) == 1:
        raise perdure.Fail("the bank is down", retry=False)
    return account


@perdure.workflow
async def measure(text) -> int:
    return len(text)


def again(handle, kind="activity", **fields):
    request = by_hand.RunAgain("default", kind, handle.id, **fields)
    return handle._connection.call(request)


async def failed_charge(client):
    handle = await client.start(charge.options(priority=2, delay=60), "ann", 100.0)
    with pytest.raises(perdure.Failed):
        await handle
    return handle


async def test_an_activity_keeps_its_input_options_and_key(perdure_env):
    client = perdure_env.client
    async with perdure_env.worker([charge]):
        old = await failed_charge(client)
        new = await again(old, run_id=old.run_id, request_id="once")
        assert await client.handle(old.id).result() == "ann"
        assert await again(old, run_id=old.run_id, request_id="once") == new
        with pytest.raises(perdure.WrongState, match="a later run"):
            await again(old, run_id=old.run_id)
        before, after = await old.describe(), await client.handle(old.id).describe()
        await again(old)
        await client.handle(old.id).result()
    assert calls[0] == calls[1] == ("ann", "100.0", old.run_id)
    assert calls[2][2] != old.run_id  # repeating a success is new work
    assert (after.retry, after.heartbeat, after.priority) == (before.retry, before.heartbeat, 2)


async def test_it_waits_at_its_limit_under_todays_rule(perdure_env):
    client = perdure_env.client
    async with perdure_env.worker([charge]):
        old = await failed_charge(client)
    wider = perdure.Limit(concurrent=2, key=lambda account, _: account)
    async with perdure_env.worker([charge.options(limit=wider)]):
        pass
    for _ in range(2):
        await client.start(charge.options(limit=wider), "ann", 1)
    await again(old)
    [limit] = await client.limits()
    assert (limit.concurrent, limit.waiting_by_key) == (2, {"ann": 1})


async def test_an_edited_input_runs_under_a_new_key(perdure_env):
    async with perdure_env.worker([charge]):
        old = await failed_charge(perdure_env.client)
        new = await again(old, input=Payloads(payloads=[payload("ann"), payload(7)]))
        await perdure_env.client.handle(old.id).result()
    assert calls[1] == ("ann", "7", new.run_id)


async def test_a_workflow_keeps_a_large_input_and_its_options(perdure_env):
    client = perdure_env.client
    async with perdure_env.worker([measure]):
        old = await client.start(measure.options(memo={"by": "ann"}), "x" * 3 * 2**20)
        await old
    new = await again(old, "workflow", new_id="copy", request_id="once")
    assert await again(old, "workflow", new_id="copy", request_id="once") == new
    with pytest.raises(perdure.WrongState, match="in use"):
        await again(old, "workflow", new_id="copy")
    async with perdure_env.worker([measure]):
        assert await client.handle("copy").result() == 3 * 2**20
    assert (await client.handle("copy").describe()).memo == {"by": "ann"}


@dataclass
class Receipt:
    total: int
    notes: list[str] | None = None


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("paid", "not of type 'object'"),
        ({}, "'total' is a required"),
        ({"total": 1.5}, r"at \$.total"),
        ({"total": 1, "notes": [2]}, r"at \$.notes"),
    ],
)
async def test_a_result_by_hand_is_checked_in_depth(perdure_env, value, words):
    @perdure.activity
    async def pay() -> Receipt: ...

    def check(type, value):
        request = by_hand.CheckResult("default", type, "default", payloads(value))
        return perdure_env.client._connection.call(request)

    async with perdure_env.worker([pay]):
        await check("pay", {"total": 1})
        await check("in another language", value)
        with pytest.raises(perdure.InvalidArgument, match=words):
            await check("pay", value)
