"""Which worker runs a call: unknown names wait, and a namesake never runs instead."""

import asyncio
import importlib
import sys
import textwrap

import pytest

import perdure
from tests.sdk.support import eventually, reason_of

JOBS = """
import perdure

@perdure.activity
async def process(order: int) -> str:
    return {result}

@perdure.workflow
async def fulfil(order: int) -> list[str]:
    return [{result}, await perdure.run(process, order), await perdure.run(process, order)]
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a module and imports it. With no text, it removes it."""
    monkeypatch.syspath_prepend(tmp_path)

    def write(name, text=None):
        monkeypatch.delitem(sys.modules, name, raising=False)
        if text is None:
            return (tmp_path / f"{name}.py").unlink()
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(text))
        importlib.invalidate_caches()
        return importlib.import_module(name)

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield write
    for name in ("billing", "mailing"):
        sys.modules.pop(name, None)


async def held_up(handle):
    async def reason():
        return await reason_of(handle)

    return await eventually(reason)


@perdure.activity
async def old_job() -> None: ...


@perdure.activity(retry=perdure.Retry(max_attempts=1))
async def new_job() -> int:
    return perdure.context().info.attempt


@perdure.workflow
async def new_child() -> int:
    return await perdure.run(new_job)


@perdure.workflow
async def parent() -> list[int]:
    await perdure.run(old_job)
    return [await perdure.run(new_job), await perdure.run(new_child)]


async def test_new_functions_wait_for_a_worker_that_knows_them(client):
    async with perdure.Worker(client, [old_job, parent]):
        job, run = await client.start(new_job), await client.start(parent)
        assert "knows 'new_job'" in await held_up(job)
        assert "its step new_job: no worker" in await held_up(run)
        async with perdure.Worker(client, [new_job]):
            assert await job == 1
            await eventually(lambda: client.count("WorkflowType = 'new_child'"))
            assert "knows 'new_child'" in await held_up(run)
            async with perdure.Worker(client, [new_child]):
                assert await run == [1, 1]


async def test_namesakes_on_one_queue_each_run_their_own_calls(client, write):
    billing, mailing = (write(n, JOBS.format(result="__name__")) for n in ("billing", "mailing"))
    async with perdure.Worker(client, [mailing]):
        job, run = await client.start(billing.process, 1), await client.start(billing.fulfil, 1)
        assert "knows billing.process; one has mailing.process" in await held_up(job)
        assert "knows billing.fulfil" in await held_up(run)
        assert await client.run(perdure.remote("process"), 1) == "mailing"
        async with perdure.Worker(client, [billing]):
            assert (await job, await run) == ("billing", ["billing"] * 3)
            assert await client.run(mailing.fulfil, 1) == ["mailing"] * 3


@pytest.mark.parametrize("how", ["unchanged", "imported", "named"])
async def test_queued_work_follows_a_function_that_has_moved(embedded, write, how):
    billing = write("billing", JOBS.format(result="'old'"))
    job, run = await embedded.start(billing.process, 1), await embedded.start(billing.fulfil, 1)
    result = "old" if how == "unchanged" else "new"
    text = JOBS.format(result=repr(result))
    if how == "named":
        text = text.replace(".activity", ".activity(name='process')")
        text = text.replace(".workflow", ".workflow(name='fulfil')")
    mailing = write("mailing", text)
    write("billing", "from mailing import fulfil, process" if how == "imported" else None)
    async with perdure.Worker(embedded, [mailing]):
        assert (await job, await run) == (result, [result] * 3)


@pytest.mark.parametrize(
    "result", ["__name__", "TEAM", "team()", "SETTINGS['team']", "Team.name", "it.name"]
)
async def test_another_programs_namesake_is_not_taken_for_a_move(embedded, write, result):
    def program(name):
        own = f"TEAM = {name!r}\ndef team():\n    return {name!r}\n"
        own += f"class Team:\n    name = {name!r}\nit, SETTINGS = Team(), dict(team=TEAM)\n"
        return write(name, JOBS.format(result=result) + own)

    job = await embedded.start(program("billing").process, 1)
    write("billing")
    async with perdure.Worker(embedded, [mailing := program("mailing")]):
        assert await embedded.run(mailing.process, 1) == "mailing"
        assert "knows billing.process" in await held_up(job)


@pytest.mark.parametrize("package", [False, True])
async def test_a_script_is_the_module_that_others_import(
    embedded_place, programs, tmp_path, package
):
    (folder := tmp_path / "app").mkdir()
    if package:
        (folder / "__init__.py").touch()
    main = f"""
if __name__ == "__main__":
    perdure.connect_sync({embedded_place.url!r}).start(process.options(id="job"), 1)
"""
    (folder / "jobs.py").write_text(JOBS.format(result="__name__") + main)
    assert await asyncio.to_thread(programs.run, folder / "jobs.py") == (0, "")
    programs.worker("app.jobs", embedded_place, cwd=tmp_path)
    async with embedded_place.connect() as client:
        assert await client.handle("job").result(30) == "app.jobs"


class Cards:
    @perdure.activity
    async def charge(self) -> str:
        return "card"


class TestCards(Cards):
    __test__ = False

    @perdure.activity
    async def charge(self) -> str:
        return "test card"


class Wallets:
    @perdure.activity(queue="wallets")
    async def charge(self) -> str:
        return "wallet"


@perdure.workflow
async def pay() -> list[str]:
    by_name = perdure.remote("charge").options(queue="wallets")
    calls = (Cards.charge, Wallets.charge, by_name)
    return [await perdure.run(call.options(local=True)) for call in calls]


async def test_methods_are_told_apart_by_their_classes(embedded):
    async with perdure.Worker(embedded, [TestCards(), Wallets(), pay]):
        assert await embedded.run(Cards.charge) == "test card"
        assert await embedded.run(pay) == ["test card", "wallet", "wallet"]
        job = await embedded.start(Wallets.charge.options(queue="default"))
        assert "Wallets.charge; one has" in await held_up(job)
