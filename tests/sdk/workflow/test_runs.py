"""Starting, finding and ending workflows, and the runs that follow one another."""

import asyncio
import gc
import weakref

import pytest

import perdure
from perdure import Status
from perdure.sdk.workflow.run import current_run
from tests.sdk.support import described, eventually
from tests.sdk.workflow.support import add_one, events, go, has, run, working

number = perdure.Signal[int]("number")


@perdure.workflow
async def gate(value: int = 0) -> int:
    await go.receive()
    return value


async def test_if_exists(embedded):
    door = gate.options(id="door")
    first = await embedded.start(door, 1)
    with pytest.raises(perdure.AlreadyExists):
        await embedded.start(door, 2)
    assert (await embedded.start(door.options(if_exists="attach"), 3)).run_id == first.run_id
    second = await embedded.start(door.options(if_exists="replace"), 4)
    with pytest.raises(perdure.Terminated):
        await first
    await second.signal(go)
    async with working(embedded, gate):
        assert await second == await embedded.run(door.options(if_exists="reuse"), 5) == 4


async def test_an_id_of_both_kinds_needs_its_kind(embedded):
    await embedded.start(gate.options(id="both"))
    await embedded.start(add_one.options(id="both"), 1)
    with pytest.raises(perdure.InvalidArgument, match="kind="):
        await embedded.handle("both").describe()
    assert (await embedded.handle("both", kind="workflow").describe()).type == "gate"
    assert {one.kind async for one in embedded.list()} == {"workflow", "activity"}
    assert (await embedded.count(), await embedded.count(kind="workflow")) == (2, 1)


@pytest.mark.parametrize("option", ["start_to_close", "schedule_to_close"])
async def test_a_timeout_is_named(embedded, option):
    with pytest.raises(perdure.TimedOut, match=f"the workflow ran for longer than its {option}"):
        await embedded.run(gate.options(**{option: 0.01}))


async def test_a_failed_workflow_is_retried_if_asked(embedded):
    @perdure.workflow(retry=perdure.Retry(initial=0), fails_on=(KeyError,))
    async def third_time() -> int:
        return {3: 3}[perdure.workflow_info().attempt]

    assert await run(embedded, third_time) == 3


async def test_cron_passes_on_the_last_result(embedded, clock):
    seen = asyncio.Queue()

    @perdure.activity
    async def report(count: int) -> int:
        seen.put_nowait(count)
        return count

    @perdure.workflow(cron="0 0 1 1 *")
    async def yearly() -> int:
        return await perdure.run(report, (perdure.workflow_info().last_result or 0) + 1)

    handle = await embedded.start(yearly)
    for expected in (1, 2):
        this_run = embedded.handle(handle.id, run_id=(await handle.describe()).run_id)
        clock.advance(366 * 86400)
        async with working(embedded, yearly, report):
            assert await seen.get() == expected
            await described(this_run, status=Status.COMPLETED)
    await handle.terminate()
    assert (await handle.describe()).status is Status.TERMINATED


async def test_continue_as_new_keeps_unread_signals(embedded, clock):
    @perdure.workflow
    async def adds(total: int, left: int) -> int:
        if left:
            perdure.continue_as_new(adds, total + await number.receive(), left - 1)
        return total

    handle = await embedded.start(adds, 0, 2)
    for value in (1, 20):
        await handle.signal(number, value)
    clock.advance(1)
    assert await embedded.count() == 1
    async with working(embedded, adds):
        assert await handle == 21
    assert await embedded.count("ExecutionStatus = 'ContinuedAsNew'") == 2
    perdure.replay(await embedded.handle(handle.id, run_id=handle.run_id).history(), [adds])


async def test_a_background_task_can_continue_as_new_and_its_bug_is_logged(embedded, caplog):
    @perdure.workflow
    async def aside(is_first: bool) -> str:
        async def work() -> None:
            if is_first:
                perdure.continue_as_new(aside, False)
            raise KeyError("lost")

        task = asyncio.create_task(work())
        await go.receive()
        return type(task.exception()).__name__

    async with working(embedded, aside):
        handle = await embedded.start(aside, True)
        await eventually(lambda: "nothing awaits it yet" in caplog.text)
        await handle.signal(go)
        assert await handle == "KeyError"


async def test_children_follow_their_parent_close_policy(embedded):
    @perdure.workflow
    async def parent() -> None:
        for policy in ("terminate", "cancel", "abandon"):
            await perdure.start(gate.options(id=policy, on_parent_close=policy))
        with pytest.raises(perdure.Failed, match="AlreadyExists"):
            await perdure.start(gate.options(id="cancel"))
        with pytest.raises(perdure.TimedOut, match="start_to_close"):
            await perdure.run(gate.options(start_to_close=0.01))

    async with working(embedded, parent, gate):
        handle = await embedded.start(parent)
        await handle
        await described(embedded.handle("terminate"), status=Status.TERMINATED)
        await described(embedded.handle("cancel"), status=Status.CANCELED)
        left = await embedded.handle("abandon").describe()
    assert (left.status, left.parent_id) == (Status.RUNNING, handle.id)


async def test_reset_runs_the_later_steps_again(embedded):
    calls = []

    @perdure.activity
    async def note(name: str) -> None:
        calls.append(name)

    @perdure.workflow
    async def two_steps() -> str:
        await perdure.run(note, f"first {perdure.uuid()}")
        await perdure.run(note, "second")
        return str(perdure.uuid())

    async with working(embedded, two_steps, note):
        handle = await embedded.start(two_steps)
        before = await handle
        second = (await events(handle, "activity_task_scheduled"))[1].event_id
        for _ in range(2):
            await handle.reset(to_event=second)
            assert await handle != before
    assert calls[1:] == ["second"] * 3
    perdure.replay(await handle.history(), [two_steps])


async def test_input_that_does_not_fit_fails_the_run(embedded):
    async with working(embedded, gate):
        with pytest.raises(perdure.Failed, match="argument 'value' of gate"):
            await embedded.run(perdure.remote("gate", kind="workflow"), "one")


async def test_a_stopped_worker_strands_no_task(client):
    async with working(client, gate):
        handle = await client.start(gate, 7)
        await has(handle, "workflow_task_completed")
    await handle.signal(go)
    async with working(client, gate):
        assert await handle == 7
    assert not await events(handle, "workflow_task_timed_out")


def test_slips_are_named():
    with pytest.raises(TypeError, match="async def"):
        perdure.workflow(lambda: None)
    with pytest.raises(TypeError, match="no option 'heartbeat'"):
        gate.options(heartbeat=1)
    with pytest.raises(perdure.InvalidArgument, match="if_exists is one of"):
        add_one.options(if_exists="replace")
    with pytest.raises(TypeError, match=r"await client\.run\(gate"):
        gate(1)
    with pytest.raises(RuntimeError, match="only inside a workflow"):
        perdure.run(add_one, 1)


async def test_a_closed_runs_memory_is_freed_without_the_collector(embedded):
    runs = []

    @perdure.workflow
    async def short() -> int:
        runs.append(weakref.ref(current_run("")))
        return await perdure.run(add_one, await perdure.run(add_one, 0))

    gc.disable()
    try:
        async with working(embedded, short):
            assert await embedded.run(short) == 2
            await eventually(lambda: runs[0]() is None)
    finally:
        gc.enable()
