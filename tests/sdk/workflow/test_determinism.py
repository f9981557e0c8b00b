"""What blocks a workflow, how that shows, and how it is mended."""

import asyncio
import logging
import os
import random
import threading
import time
import uuid
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from time import monotonic

import pytest

import perdure
from tests.sdk.support import eventually, reason_of
from tests.sdk.workflow.support import add_one, bug_of, go, has, refuse, run, working

log = logging.getLogger("tests.workflows")

SLIPS = {
    "time.time()": lambda: time.time(),
    "monotonic()": lambda: monotonic(),
    "datetime.now(UTC)": lambda: datetime.now(UTC),
    "date.today()": lambda: date.today(),
    "time.sleep(0)": lambda: time.sleep(0),
    "random.random()": lambda: random.random(),
    "random.choice([1, 2])": lambda: random.choice([1, 2]),
    "uuid.uuid4()": lambda: uuid.uuid4(),
    "Path(__file__).read_text()": lambda: Path(__file__).read_text(),
    "os.listdir()": lambda: os.listdir(),
    "run_in_executor": lambda: asyncio.get_running_loop().run_in_executor(None, int),
    "asyncio.as_completed([])": lambda: asyncio.as_completed([]),
    "add_one(1)": lambda: add_one(1),
}


@pytest.mark.parametrize("slip", SLIPS)
async def test_a_slip_is_caught_with_its_line_even_if_swallowed(embedded, slip):
    @perdure.workflow
    async def careless() -> None:
        with suppress(Exception):
            SLIPS[slip]()

    _, bug = await bug_of(embedded, careless)
    assert isinstance(bug, perdure.NonDeterministic)
    assert f"test_determinism.py:{SLIPS[slip].__code__.co_firstlineno} " in str(bug)
    assert slip in str(bug)


@pytest.mark.parametrize(
    "use",
    [
        lambda client: client.run(add_one, 1),
        lambda client: client.handle("other").signal(go),
        lambda client: client.handle("other").result(),
        lambda client: client.count(),
    ],
)
async def test_a_client_is_refused_inside_a_workflow(embedded, use):
    @perdure.workflow
    async def reaches_out() -> None:
        await use(embedded)

    _, bug = await bug_of(embedded, reaches_out)
    assert "a client was used in a workflow at" in str(bug)


async def test_other_code_is_left_alone(embedded):
    originals = time.time, monotonic, random.random, datetime.now
    asked, answered, answers = threading.Event(), threading.Event(), []

    def bystander():
        asked.wait()
        answers.extend([time.time(), datetime.now(UTC), random.random(), os.listdir()])
        answered.set()

    @perdure.workflow
    async def careful() -> bool:
        asked.set()
        answered.wait()
        with perdure.unchecked():
            return time.time() > 0 and random.Random(1).random() > 0

    threading.Thread(target=bystander).start()
    assert await run(embedded, careful)
    assert len(answers) == 4
    assert (time.time, monotonic, random.random, datetime.now) == originals


async def test_logs_are_not_repeated_on_replay(embedded, caplog):
    @perdure.workflow
    async def talks() -> None:
        for number in range(3):
            log.warning("step %d", await perdure.run(add_one, number))

    await run(embedded, talks, cache=0)
    said = [record.message for record in caplog.records if record.name == log.name]
    assert said == ["step 1", "step 2", "step 3"]


async def test_a_bug_blocks_the_run_visibly_until_a_redeploy(embedded, clock):
    @perdure.workflow(name="report")
    async def broken() -> int:
        return await perdure.run(add_one, 1) // 0

    @perdure.workflow(name="report")
    async def mended() -> int:
        return await perdure.run(add_one, 1)

    handle, bug = await bug_of(embedded, broken)
    assert isinstance(bug, ZeroDivisionError)
    description = await handle.describe()
    assert description.state == "blocked"
    assert "ZeroDivisionError" in description.last_error
    assert ["ZeroDivisionError" in one.reason async for one in embedded.list()] == [True]
    clock.advance(60)
    async with working(embedded, mended):
        assert await handle == 2


async def history_of(client, workflow):
    async with working(client, workflow):
        handle = await client.start(workflow)
        await handle
    return await handle.history()


@pytest.mark.parametrize("local", [False, True])
async def test_swapped_calls_of_one_activity_are_an_error(embedded, local):
    step = add_one.options(local=local)

    @perdure.workflow(name="sums")
    async def before() -> None:
        await asyncio.gather(perdure.run(step, 1), perdure.run(step, 2))

    @perdure.workflow(name="sums")
    async def after() -> None:
        await asyncio.gather(perdure.run(step, 2), perdure.run(step, 1))

    stored = perdure.History.from_json("\ufeff" + (await history_of(embedded, before)).to_json())
    perdure.replay(stored, [before])
    with pytest.raises(perdure.NonDeterministic) as caught:
        perdure.replay(stored, [after])
    line = after.function.__code__.co_firstlineno + 2
    assert "activity add_one(number=1), the code now runs" in str(caught.value)
    assert f"add_one(number=2) at {__file__}:{line} " in str(caught.value)


@pytest.mark.parametrize(
    ("steps", "text"),
    [
        ([], r"runs activity add_one\(number=1\), the code now returns"),
        (["sleep"], r"the code now starts a timer at .*test_determinism\.py"),
        (["refuse"], r'the code now runs activity refuse\(text="x"\)'),
        (["add", "add"], "WorkflowExecutionCompleted, the code now runs activity add_one"),
    ],
)
async def test_changed_steps_are_named(embedded, steps, text):
    def version(steps):
        @perdure.workflow
        async def changing() -> None:
            for step in steps:
                if step == "sleep":
                    await asyncio.sleep(1)
                else:
                    await (perdure.run(add_one, 1) if step == "add" else perdure.run(refuse, "x"))

        return changing

    with pytest.raises(perdure.NonDeterministic, match=text):
        perdure.replay(await history_of(embedded, version(["add"])), [version(steps)])


async def test_equal_input_in_another_spelling_is_no_change(embedded):
    @perdure.activity(local=True)
    async def count(stock: dict[str, int]) -> int:
        return len(stock)

    def version(stock):
        @perdure.workflow
        async def counts() -> int:
            return await perdure.run(count, stock)

        return counts

    history = await history_of(embedded, version({"a": 1, "b": 2}))
    perdure.replay(history, [version({"b": 2, "a": 1})])
    with pytest.raises(perdure.NonDeterministic):
        perdure.replay(history, [version({"b": 1, "a": 2})])


async def test_a_patch_changes_only_the_runs_that_have_not_passed_it(embedded):
    def version(choose):
        @perdure.workflow
        async def evolves() -> int:
            result = await perdure.run(add_one, choose())
            await go.receive()
            return result

        return evolves

    old, new = version(lambda: 1), version(lambda: 10 if perdure.patched("ten") else 1)
    async with working(embedded, old):
        early = await embedded.start(old)
        await has(early, "activity_task_completed")
    async with working(embedded, new, cache=0):
        late = await embedded.start(new)
        await asyncio.gather(early.signal(go), late.signal(go))
        assert (await early, await late) == (2, 11)
    perdure.replay(await late.history(), [version(lambda: perdure.retire_patch("ten") or 10)])


@pytest.mark.parametrize("yields", [False, True])
async def test_a_stuck_loop_is_stopped_and_the_worker_goes_on(embedded, yields):
    @perdure.workflow
    async def spins() -> None:
        while True:
            with suppress(Exception):
                if yields:
                    await asyncio.sleep(0)

    @perdure.workflow
    async def healthy() -> int:
        return await perdure.run(add_one, 1)

    bugs = []
    options = {"stuck_after": 0.2, "on_bug": lambda id, error: bugs.append((id, error))}
    async with working(embedded, spins, healthy, **options):
        handle = await embedded.start(spins.options(id="spinning"))
        await eventually(lambda: bugs)
        assert await embedded.run(healthy) == 2
        await handle.terminate()
    id, bug = bugs[0]
    assert (id, type(bug)) == ("spinning", perdure.Stuck)
    assert "test_determinism.py" in str(bug)


async def test_an_unknown_workflow_waits_for_a_worker_that_has_it(embedded):
    @perdure.workflow
    async def known() -> None:
        pass

    async with working(embedded, known):
        handle = await embedded.start(perdure.remote("knwon", kind="workflow"))
        assert "did you mean 'known'?" in await reason_of(handle)


@pytest.mark.parametrize("text", ["", "[]", '{"events": 3}', '{"events": [{"eventId": "x"}]}'])
def test_a_bad_history_is_refused(text):
    with pytest.raises(perdure.InvalidArgument, match="not a workflow's history"):
        perdure.History.from_json(text)


async def test_a_mismatch_is_logged_without_its_inputs(embedded, caplog, monkeypatch):
    monkeypatch.setattr("perdure.sdk.client.handle.FIRST_WAIT_SECONDS", 0.01)
    numbers = [4111_1111_1111, 4111_1111_2222]

    @perdure.workflow
    async def fickle() -> None:
        await perdure.run(add_one, numbers[0] if len(numbers) == 1 else numbers.pop())

    async def is_blocked():
        return (await handle.describe()).last_error

    async with perdure.Worker(embedded, [fickle, add_one], cache=0):
        handle = await embedded.start(fickle)
        assert "411111112222" in await eventually(is_blocked)
        waiting = asyncio.create_task(handle.result())
        await eventually(lambda: caplog.text.count("replay went another way") == 2)
        waiting.cancel()
    assert "41111111" not in caplog.text
