"""Replaced activities, crashes and bugs under `perdure.testing`."""

import asyncio
import subprocess
import sys
import traceback
from dataclasses import dataclass
from datetime import timedelta
from unittest.mock import AsyncMock

import pytest

import perdure
from perdure.testing import Environment


@pytest.fixture
def env(perdure_env):
    return perdure_env


@dataclass
class Card:
    number: str


@perdure.activity(queue="payments")
async def charge(card: Card, *, cents: int) -> str:
    raise AssertionError("the real one ran")


@perdure.workflow
async def checkout(local: bool) -> str:
    return await perdure.run(charge.options(local=local), Card("4242"), cents=5)


@pytest.mark.parametrize("local", [False, True])
@pytest.mark.parametrize("given", [[checkout], [checkout, charge]])
async def test_a_replacement_gets_the_originals_typed_arguments(env, local, given):
    async with env.worker(given, replace={charge: lambda card, cents: f"{card.number}:{cents}"}):
        assert await env.client.run(checkout, local) == "4242:5"


async def test_mocks_methods_and_remote_activities_are_replaced(env):
    class Bank:
        @perdure.activity
        def balance(self, account: str) -> int:
            return 0

    mock, elsewhere = AsyncMock(return_value="paid"), perdure.remote("elsewhere", int)
    replace = {charge: mock, Bank.balance: len, elsewhere: lambda a, b: a + b}
    async with env.worker([checkout], replace=replace):
        assert await env.client.run(checkout, False) == "paid"
        assert await env.client.run(Bank().balance, "four") == 4
        assert await env.client.run(elsewhere, 1, 2) == 3
    mock.assert_awaited_once_with(Card("4242"), cents=5)


def wrong_argument(card: str, cents: int) -> str: ...
def wrong_result(card: Card, cents: int) -> int: ...


@pytest.mark.parametrize(
    ("replace", "message"),
    [
        ({charge: lambda card: ""}, r"charge\(card, cents\) cannot take its arguments"),
        ({charge: wrong_argument}, "annotates 'card' as str"),
        ({charge: wrong_result}, "annotates its result as int"),
        ({charge: "paid"}, "for a fixed result"),
        ({checkout: lambda: ""}, "is no activity"),
    ],
)
def test_a_replacement_that_does_not_fit_is_refused(env, replace, message):
    with pytest.raises(TypeError, match=message):
        env.worker([checkout], replace=replace)


async def test_a_wrong_result_fails_at_once(env):
    async with env.worker([checkout], replace={charge: lambda card, cents: cents}):
        with pytest.raises(perdure.Failed, match="result of charge") as raised:
            await env.client.run(checkout, False)
    assert raised.value.attempts == 1


async def test_after_a_crash_another_worker_goes_on_from_the_last_heartbeat(env):
    rows, halfway = [], asyncio.Event()

    @perdure.activity
    async def export() -> int:
        context = perdure.context()
        for row in range(context.heartbeat_details(int) or 0, 6):
            if row == 3 and context.info.attempt == 1:
                halfway.set()
                await asyncio.Event().wait()
            rows.append(row)
            context.heartbeat(row + 1)
        return context.info.attempt

    @perdure.workflow
    async def report() -> int:
        return await perdure.run(export)

    began = env.now()
    async with env.worker([report, export]) as first:
        handle = await env.client.start(report)
        await halfway.wait()
        await first.crash()
    async with env.worker([report, export]):
        assert await handle == 2
    assert rows == list(range(6))
    assert timedelta(seconds=10) <= env.now() - began <= timedelta(seconds=15)


async def test_a_crash_in_a_workflow_task(env):
    running = asyncio.Event()

    @perdure.activity(local=True)
    async def step() -> str:
        if not running.is_set():
            running.set()
            await asyncio.Event().wait()
        return "done"

    @perdure.workflow
    async def flow() -> str:
        return await perdure.run(step)

    async with env.worker([flow]) as first:
        handle = await env.client.start(flow)
        await running.wait()
        await first.crash()
    async with env.worker([flow]):
        assert await handle.result(timeout=9) == "done"


@perdure.workflow
async def divide(by: int) -> float:
    await perdure.sleep(60)
    return 1 / by


@perdure.workflow(name="divide")
async def mended(by: int) -> float:
    await perdure.sleep(60)
    return 1 / by if by else 0


@perdure.workflow
async def parent() -> float:
    return await perdure.run(divide, 0)


async def test_a_bug_is_raised_with_its_line_and_a_fix_lets_the_run_go_on(env):
    async with env.worker([divide, parent]):
        handle = await env.client.start(parent)
        for _ in range(2):
            with pytest.raises(ZeroDivisionError) as raised:
                await handle
    assert traceback.extract_tb(raised.tb)[-1].line == "return 1 / by"
    async with env.worker([mended, parent]):
        assert await handle == 0


async def test_a_bug_ends_an_advance(env):
    async with env.worker([divide]):
        await env.client.start(divide, 0)
        with pytest.raises(ZeroDivisionError):
            await env.advance(3600)


async def test_a_bug_that_nobody_waited_for_fails_the_test(env):
    @perdure.workflow
    async def broken() -> None:
        raise KeyError("sku")

    with pytest.raises(KeyError, match="sku"):
        async with env.worker([broken]):
            handle = await env.client.start(broken)
            while "WORKFLOW_TASK_FAILED" not in (await handle.history()).to_json():
                await asyncio.sleep(0.01)


async def test_bugs_can_be_left_to_block():
    async with Environment(raise_bugs=False) as env, env.worker([divide]):
        handle = await env.client.start(divide, 0)
        await env.advance(70)
        now = env.now()
        assert (await handle.describe()).status == perdure.Status.RUNNING
        assert env.now() == now


def test_the_plugin_loads_nothing_else_into_an_unrelated_run(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_other():\n"
        "    ours = {name for name in sys.modules if name.startswith(('perdure', 'temporalio'))}\n"
        "    assert ours == {'perdure', 'perdure.testing', 'perdure.testing.plugin'}\n"
    )
    ran = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True)
    assert ran.returncode == 0, ran.stdout.decode()
