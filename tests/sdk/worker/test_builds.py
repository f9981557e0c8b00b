"""A run moves to a build that replays it. Any other stays, with nothing failed in its history."""

import asyncio
import textwrap

import pytest

import perdure
from perdure.protocol.builds import ListHeldRuns
from tests.sdk.support import eventually, reason_of
from tests.sdk.workflow.support import events, go, has

who = perdure.Query[str]("who")


def program(build, first="charge", pinned=False):
    """Builds with the same `first` step can replay each other's runs."""

    @perdure.activity(name="charge")
    async def charge() -> str:
        return build

    @perdure.activity(name="check")
    async def check() -> str:
        return build

    @perdure.workflow(name="purchase", pinned=pinned)
    async def order() -> list[str]:
        who.handle(lambda: build)
        before = await perdure.run(charge if first == "charge" else check)
        await go.receive()
        return [before, await perdure.run(charge), build]

    return [charge, check, order]


ORDER, CHARGE = perdure.remote("purchase", kind="workflow"), perdure.remote("charge")


def worker(client, build, *how, concurrency=None, **more):
    functions = program(build, *how, **more)
    return perdure.Worker(client, functions, build=build, concurrency=concurrency, grace=0)


async def resting(client, id=None):
    handle = await client.start(ORDER.options(id=id))
    await has(handle, "workflow_task_completed", 2)
    return handle


async def finish(handle):
    await handle.signal(go)
    result = await handle.result(30)
    assert not await events(handle, "workflow_task_failed")
    assert not await events(handle, "workflow_task_timed_out")
    return result


async def build_of(client, name):
    return next(build for build in await client.builds() if build.name == name)


async def held(client, name):
    return (await client._connection.call(ListHeldRuns(client.namespace, name))).entries


async def test_a_resting_run_moves_to_a_build_that_replays_it(client):
    async with worker(client, "v1"):
        handle = await resting(client)
        async with worker(client, "v2"):
            await client.wait_for_build("v1", 30)
            assert (await handle.describe()).build == "v1"
            assert await finish(handle) == ["v1", "v2", "v2"]
    assert (await handle.describe()).build == "v2"


async def test_a_run_that_new_code_does_not_fit_stays_with_its_steps_and_queries(client):
    async with worker(client, "v1"):
        woken, tried = await resting(client), await resting(client)
        async with worker(client, "v2", "check"):
            assert await finish(woken) == ["v1"] * 3
            [run] = await eventually(lambda: refused(client, "v1"))
            assert (run.id, run.refused_by) == (tried.id, "v2")
            assert "test_builds.py:" in run.failure.message
            assert await tried.query(who) == "v1"
            assert await finish(await resting(client)) == ["v2"] * 3
            with pytest.raises(TimeoutError, match="open runs are on it"):
                await client.wait_for_build("v1", 0.3)
            assert await finish(tried) == ["v1"] * 3
            await client.wait_for_build("v1", 30)
            assert not (await build_of(client, "v1")).is_needed


async def refused(client, name):
    return [run for run in await held(client, name) if run.refused_by]


async def test_a_run_that_no_worker_can_replay_names_the_build_that_could(embedded):
    async with worker(embedded, "v1"):
        handle = await resting(embedded)
    async with worker(embedded, "v2", "check"):
        await handle.signal(go)
        await has(handle, "workflow_task_failed")
        assert "the build v1 can replay it" in await reason_of(handle)
        async with worker(embedded, "v1"):
            assert await handle.result(30) == ["v1"] * 3


async def test_a_pinned_run_moves_only_when_an_operator_moves_it(client):
    async with worker(client, "v1", pinned=True):
        stays, moves = await resting(client), await resting(client)
        async with worker(client, "v2", pinned=True), worker(client, "v3", "check"):
            await moves.move("v2")
            await stays.move("v3")
            assert await finish(moves) == ["v1", "v2", "v2"]
            assert await finish(stays) == ["v1"] * 3
            with pytest.raises(perdure.NotFound, match="no build 'v9'"):
                await (await resting(client)).move("v9")


async def test_a_pinned_run_waits_for_its_build(embedded):
    async with worker(embedded, "v1", pinned=True):
        handle = await resting(embedded)
    async with worker(embedded, "v2", pinned=True):
        await handle.signal(go)
        assert await reason_of(handle) == "it stays with build v1, which has no worker"
        async with worker(embedded, "v1", pinned=True):
            assert await handle.result(30) == ["v1"] * 3


async def test_a_promotion_holds_until_the_next_and_a_rollback_follows_the_rule(client):
    async with worker(client, "v1"):
        await client.promote_build("v1")
        async with worker(client, "v2"), worker(client, "v3", "check"):
            assert await client.run(CHARGE) == "v1"
            await client.promote_build("v2")
            fits = await resting(client)
            await client.promote_build("v3")
            differs = await resting(client)
            await client.promote_build("v1")
            assert await finish(fits) == ["v2", "v1", "v1"]
            assert await finish(differs) == ["v3"] * 3
            assert [build.name for build in await client.builds() if build.is_current] == ["v1"]
            await client.prefer_newest_build()
            assert await client.run(CHARGE) == "v3"


async def test_a_ramp_takes_its_share_by_id(client):
    async with worker(client, "v1"), worker(client, "v2"):
        await client.promote_build("v2", percent=25)
        ids = [f"id{number}" for number in range(80)]
        jobs = await asyncio.gather(*(client.run(CHARGE.options(id=id)) for id in ids))
        assert 10 <= jobs.count("v2") <= 30
        runs = [await resting(client, id) for id in ids[:12]]
        assert [await finish(run) for run in runs] == [[build] * 3 for build in jobs[:12]]
        await client.promote_build("v2", percent=0)
        assert {await client.run(CHARGE.options(id=id)) for id in ids[:12]} == {"v1"}


async def test_a_ramp_takes_its_share_of_runs_that_were_queued_before_it(embedded):
    def whose(build, name="whose"):
        @perdure.workflow(name=name)
        async def tell() -> str:
            return build

        return perdure.Worker(embedded, [tell], build=build)

    call = perdure.remote("whose", kind="workflow")
    handles = [await embedded.start(call.options(id=f"id{number}")) for number in range(12)]
    async with whose("v1", "other"), whose("v2", "other"):
        await embedded.promote_build("v1")
        await embedded.promote_build("v2", percent=50)
        async with whose("v1"), whose("v2"):
            assert set(await asyncio.gather(*(one.result(30) for one in handles))) == {"v1", "v2"}


async def test_older_builds_work_while_the_newest_is_full(embedded):
    release = asyncio.Event()

    def slow(build):
        @perdure.activity(name="slow")
        async def hold() -> str:
            if build == "v2":
                await release.wait()
            return build

        return perdure.Worker(embedded, [hold], build=build, concurrency=1)

    async with slow("v1"), slow("v2"):
        first = await embedded.start(perdure.remote("slow"))
        assert await embedded.run(perdure.remote("slow")) == "v1"
        [_, busy] = sorted(await embedded.workers(), key=lambda one: one.build)
        assert (busy.build, busy.names, busy.slots) == ("v2", ("slow",), 1)
        release.set()
        assert await first == "v2"


async def test_programs_that_share_a_queue_do_not_displace_each_other(embedded):
    @perdure.activity
    async def mail() -> str:
        return "sent"

    async with worker(embedded, "v1"), perdure.Worker(embedded, [mail], build="mailer"):
        await embedded.promote_build("mailer")
        assert await finish(await resting(embedded)) == ["v1"] * 3
        assert all(build.is_current for build in await embedded.builds())


async def test_waiting_for_the_current_build_does_not_retire_it(embedded):
    async with worker(embedded, "v1"), worker(embedded, "v2"):
        with pytest.raises(TimeoutError, match="still gets new work"):
            await embedded.wait_for_build("v2", 0.1)
        assert await embedded.run(CHARGE) == "v2"


async def test_a_build_without_workers_cannot_be_promoted(embedded):
    async with worker(embedded, "v1"):
        pass
    with pytest.raises(perdure.WrongState, match="no worker"):
        await embedded.promote_build("v1")
    for percent in (-1, 101, float("nan")):
        with pytest.raises(perdure.InvalidArgument, match="percentage"):
            await embedded.promote_build("v1", percent=percent)


async def test_a_paused_workflow_keeps_what_happens_and_starts_nothing(client):
    handle = await client.start(ORDER)
    async with perdure.Worker(client, program("v1")[2:]):
        await has(handle, "activity_task_scheduled")
    await handle.pause("an audit")
    async with worker(client, "v1"):
        await handle.signal(go)
        assert await client.run(CHARGE) == "v1"  # which was behind its step
        now = await handle.describe()
        assert (now.status, now.activities[0].state) == (perdure.Status.PAUSED, "scheduled")
        assert await client.count("ExecutionStatus = 'Paused'") == 1
        assert await reason_of(handle) == "it is paused: an audit"
        for call in (handle.pause(), handle.query(who)):
            with pytest.raises(perdure.WrongState, match="paused"):
                await call
        await handle.unpause()
        assert await handle.result(30) == ["v1"] * 3
    perdure.replay(await handle.history(), program("v1"))


def account(*, update="withdraw", fee=0, floor=0, text=str):
    withdraw, note = perdure.Update[int, int](update), perdure.Signal[text]("note")

    @perdure.workflow(name="account")
    async def keep() -> None:
        def take(amount: int) -> int:
            if 100 - amount < floor:
                raise perdure.Fail("insufficient funds")
            return 100 - amount - fee

        withdraw.handle(take)
        async for _ in note:
            pass

    return keep


@pytest.mark.parametrize(
    "change", [{}, {"update": "renamed"}, {"fee": 1}, {"floor": -100}, {"text": int}], ids=str
)
async def test_a_run_moves_only_if_its_updates_and_signals_go_as_they_went(embedded, change):
    withdraw = perdure.Update[int, int]("withdraw")
    async with perdure.Worker(embedded, [account()], build="v1"):
        handle = await embedded.start(account())
        await handle.signal(perdure.Signal[str]("note"), "abc")
        assert await handle.update(withdraw, 30) == 70
        with pytest.raises(perdure.Failed):
            await handle.update(withdraw, 150)
        async with perdure.Worker(embedded, [account(**change)], build="v2"):
            if change:
                await eventually(lambda: refused(embedded, "v1"))
            else:
                await embedded.wait_for_build("v1", 30)


@pytest.mark.parametrize("kind", ["activity", "workflow", "step"])
async def test_a_build_is_needed_for_open_work_that_only_it_knows(embedded, kind):
    @perdure.activity(retry=perdure.Retry(initial=600))
    async def legacy() -> None:
        raise OSError("not yet")

    @perdure.workflow
    async def caller() -> None:
        await perdure.run(legacy)

    @perdure.workflow(delay=600)
    async def removed() -> None:
        pass

    async with perdure.Worker(embedded, [legacy, removed, caller, *program("v1")], build="v1"):
        work = {"activity": legacy, "workflow": removed, "step": caller}[kind]
        handle = await embedded.start(work)
        if kind == "step":
            await has(handle, "activity_task_scheduled")
        async with perdure.Worker(embedded, [caller, *program("v2")], build="v2"):

            async def says_why():
                with pytest.raises(TimeoutError) as caught:
                    await embedded.wait_for_build("v1", 0.4)
                return "no other build has" in str(caught.value)

            await eventually(says_why)
            assert (await build_of(embedded, "v1")).is_needed
            await handle.terminate()
            await embedded.wait_for_build("v1", 30)


async def test_a_pinned_run_that_has_closed_is_queried_on_any_build(embedded):
    async with worker(embedded, "v1", pinned=True):
        await finish(handle := await resting(embedded))
    async with worker(embedded, "v2", pinned=True):
        assert await handle.query(who) == "v2"


CODE = '''
import perdure
from shop import prices

@perdure.activity
async def quote() -> int:
    """In cents."""
    return prices.BASE
'''


@pytest.mark.parametrize(
    ("file", "old", "new", "is_same"),
    [
        ("jobs.py", "import perdure", "# A new comment.\n\nimport perdure", True),
        ("jobs.py", "In cents.", "In euro cents.", True),
        ("jobs.py", "prices.BASE", "prices.BASE + 1", False),
        ("prices.py", "100", "200", False),
    ],
)
def test_a_fingerprint_follows_the_code_alone(tmp_path, programs, file, old, new, is_same):
    show = """
        import perdure, shop.jobs
        print(perdure.Worker(perdure.connect("unused.db"), [shop.jobs]).build)
    """
    builds = []
    for folder in ("before", "after"):
        (shop := tmp_path / folder / "shop").mkdir(parents=True)
        for name, text in {"__init__.py": "", "jobs.py": CODE, "prices.py": "BASE = 100"}.items():
            is_edited = (folder, name) == ("after", file)
            (shop / name).write_text(text.replace(old, new) if is_edited else text)
        status, output = programs.run("-c", textwrap.dedent(show), cwd=shop.parent)
        assert status == 0, output
        builds.append(output)
    assert (builds[0] == builds[1]) == is_same
