"""A newcomer's slips in and around a workflow: each is named, and nothing waits in silence."""

import asyncio

import pytest

import perdure
from perdure.sdk.client import workflow_calls
from tests.sdk.support import eventually
from tests.sdk.workflow.support import add_one, bug_of, go, has, run, working

approve = perdure.Signal[None]("approve")


async def drops_a_step() -> None:
    perdure.run(add_one, 1)
    await perdure.run(add_one, 2)


async def drops_a_start() -> None:
    perdure.start(add_one, number=1)


async def drops_a_sleep() -> None:
    asyncio.sleep(60)


async def takes_a_coroutine_for_an_answer() -> None:
    if approve.receive():
        await perdure.run(add_one, 1)


async def negates_a_coroutine() -> bool:
    return not approve.receive()


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (drops_a_step, "perdure.run"),
        (drops_a_start, "perdure.start"),
        (drops_a_sleep, "sleep"),
        (takes_a_coroutine_for_an_answer, "Signal.receive"),
        (negates_a_coroutine, "Signal.receive"),
    ],
)
async def test_a_forgotten_await_blocks_the_run_before_its_next_step(embedded, function, name):
    handle, bug = await bug_of(embedded, perdure.workflow(function))
    line = function.__code__.co_firstlineno + 1
    assert str(bug).startswith(f"{name}() was not awaited at {__file__}:{line} ")
    description = await handle.describe()
    assert (description.status, list(description.activities)) == ("Running", [])


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
async def test_a_step_that_never_gets_its_turn_is_no_bug(embedded):
    @perdure.workflow
    async def gives_up() -> str:
        closed = asyncio.Semaphore(0)

        async def in_turn(step):
            async with closed:
                await step

        tasks = [asyncio.create_task(in_turn(perdure.run(add_one, 1)))]
        await asyncio.sleep(0)
        tasks[0].cancel()
        await asyncio.gather(tasks.pop(), return_exceptions=True)
        return "gave up"

    assert await run(embedded, gives_up) == "gave up"


async def passes_a_handle() -> int:
    return await perdure.run(add_one, await perdure.start(add_one, 1))


async def passes_no_function() -> None:
    await perdure.until(1 > 2)


async def signals_by_name() -> None:
    await perdure.external("other").signal("go")


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (passes_a_handle, "is an `await` missing?"),
        (passes_no_function, "until(lambda: x > 0)"),
        (signals_by_name, "perdure.Signal('go')"),
    ],
)
async def test_a_wrong_argument_comes_with_the_right_one(embedded, function, advice):
    _, bug = await bug_of(embedded, perdure.workflow(function))
    assert advice in str(bug)


@perdure.workflow
async def waits() -> None:
    await approve.receive()


async def test_a_mistyped_signal_is_logged_whenever_it_comes(embedded, caplog):
    early = await embedded.start(waits.options(id="early").with_signal(perdure.Signal("aprove")))
    async with working(embedded, waits):
        late = await embedded.start(waits.options(id="late"))
        await has(late, "workflow_task_completed")
        await late.signal(perdure.Signal("aprove"))
        await late.signal(go)
        for handle in (early, late):
            await has(handle, "workflow_task_completed")
            await handle.signal(approve)
            await handle
    assert sorted(message for message in caplog.messages if "did you mean" in message) == [
        f"{id} got the signal 'aprove', which it has not asked for; did you mean 'approve'?"
        for id in ("early", "late")
    ]


@perdure.workflow
async def nested(depth: int) -> None:
    if depth:
        await perdure.run(nested.options(id=f"depth-{depth - 1}"), depth - 1)
    await perdure.run(add_one.options(queue="idle"), 1)


async def test_a_parent_tells_of_a_descendant_that_is_stuck(client):
    async def reason():
        return (await anext(client.list("WorkflowId = 'top'"))).reason == (
            "its child nested (id depth-0): its step add_one: no worker is polling queue 'idle'; "
            "a worker on queue 'default' has it"
        )

    async with working(client, nested):
        await client.start(nested.options(id="top"), 2)
        await eventually(reason)


@pytest.mark.parametrize(
    ("function", "ending"),
    [
        (waits, "give waits to a worker"),
        (perdure.remote("add_one", kind="workflow"), "an activity"),
    ],
)
async def test_a_worker_of_only_the_other_kind_is_not_said_to_be_absent(embedded, function, ending):
    async with working(embedded):
        await embedded.start(function)
        reason = (await anext(embedded.list())).reason
    assert reason.startswith("no worker is polling queue 'default' for workflows; ")
    assert reason.endswith(ending)


async def test_a_bug_is_still_told_once_its_worker_has_stopped(embedded):
    await bug_of(embedded, perdure.workflow(passes_no_function))
    reason = (await anext(embedded.list())).reason
    assert reason.startswith("no worker is polling queue 'default'; it was blocked by TypeError")


async def test_a_query_or_an_update_that_waits_logs_why(embedded, caplog, monkeypatch):
    monkeypatch.setattr(workflow_calls, "FIRST_WAIT_SECONDS", 0.01)
    handle = await embedded.start(waits.options(id="w"))
    calls = asyncio.gather(
        handle.query(perdure.Query("total")),
        handle.update(perdure.Update("add"), 1),
        return_exceptions=True,
    )
    for what in ("query total", "update add"):
        text = f"still waiting for the {what} of w: no worker is polling queue 'default'"
        await eventually(lambda text=text: text in caplog.messages)
    calls.cancel()
    await asyncio.wait([calls])


async def test_asking_a_workflow_for_attempts_points_to_its_activities(embedded):
    handle = await embedded.start(waits)
    with pytest.raises(TypeError, match=r"use handle.activity\(id\).attempts\(\)"):
        await handle.attempts()
