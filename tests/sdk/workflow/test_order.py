"""What a workflow sees, and in which order, depends on its history alone."""

import asyncio
import contextlib
import json
import logging

import anyio
import pytest

import perdure
from tests.sdk.support import eventually
from tests.sdk.workflow import recorded
from tests.sdk.workflow.support import add_one, go, has, run, working

far = add_one.options(queue="far", id="far")
word = perdure.Signal[str]("word")


@pytest.mark.parametrize("file", sorted(recorded.FOLDER.iterdir()), ids=lambda file: file.stem)
def test_a_history_replays_whichever_release_and_python_wrote_it(file):
    for text in json.loads(file.read_text()).values():
        perdure.replay(recorded.read(text), recorded.WORKFLOWS)


async def in_one_task(client, workflow, *news):
    """The workflow has no worker while the news comes. "result" is that of its step `far`."""
    async with working(client, workflow):
        handle = await client.start(workflow)
        await has(handle, "activity_task_scheduled")
    for each in news:
        if each == "result":
            async with perdure.Worker(client, [far]):
                await handle.activity("far").result()
        else:
            await (handle.cancel() if each == "cancel" else handle.signal(word, each))
    async with working(client, workflow):
        with contextlib.suppress(perdure.ExecutionError):
            await handle
    perdure.replay(await handle.history(), [workflow])
    return handle


@pytest.mark.parametrize("news", [["a", "result", "b"], ["result", "a", "b"], ["a", "b", "result"]])
async def test_signals_and_results_are_seen_in_the_order_of_history(embedded, news):
    @perdure.workflow
    async def listens() -> list[str]:
        seen = []

        async def listen():
            async for text in word:
                seen.append(text)

        listener = asyncio.create_task(listen())
        await asyncio.gather(asyncio.wait_for(perdure.run(far, 1), 60))
        seen.append("result")
        await perdure.until(lambda: len(seen) == 3)
        listener.cancel()
        return seen

    assert await (await in_one_task(embedded, listens, *news)) == news


async def test_draining_finds_a_signal_that_came_later_in_the_same_task(embedded):
    @perdure.workflow
    async def drains() -> list[str]:
        await perdure.run(far, 1)
        return [await word.receive(timeout=0) for _ in range(word.pending())]

    assert await (await in_one_task(embedded, drains, "result", "a", "b")) == ["a", "b"]


async def test_a_signal_after_continue_as_new_goes_to_the_next_run(embedded):
    @perdure.workflow
    async def collects(seen: list[str] | None = None) -> str:
        if seen is not None:
            return f"{seen} {await word.receive()}"
        seen = []

        async def listen():
            async for text in word:
                seen.append(text)

        asyncio.create_task(listen())  # noqa: RUF006
        await perdure.run(far, 1)
        return perdure.continue_as_new(collects, seen)

    assert await (await in_one_task(embedded, collects, "a", "result", "b")) == "['a'] b"


async def test_describe_shows_the_signals_that_the_workflow_never_saw(client):
    @perdure.workflow
    async def picky() -> str:
        return await word.receive()

    handle = await client.start(picky)
    for signal, value in [(perdure.Signal("word"), 1), (go, None), (word, "a"), (word, "b")]:
        await handle.signal(signal, value)
    assert (await handle.describe()).unread_signals == {"word": 3, "go": 1}
    async with working(client, picky):
        assert await handle == "a"
    now = await handle.describe()
    [dropped] = now.dropped_signals
    assert (now.unread_signals, dropped.name, dropped.count) == ({"word": 1, "go": 1}, "word", 1)
    assert "Expected `str`" in dropped.reason


async def under_group(work):
    async with asyncio.TaskGroup() as group:
        group.create_task(work)


@pytest.mark.parametrize("news", [["result", "cancel"], ["cancel", "result"]])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda work: asyncio.wait_for(work, 60),
        lambda work: asyncio.gather(work, return_exceptions=True),
        under_group,
    ],
    ids=["wait_for", "gather", "TaskGroup"],
)
async def test_a_cancel_beside_a_result_is_not_swallowed(embedded, wrap, news):
    @perdure.workflow
    async def order() -> None:
        await wrap(perdure.run(far, 1))
        await go.receive()

    with pytest.raises(perdure.Cancelled):
        await (await in_one_task(embedded, order, *news))


async def test_a_second_cancel_arrives_but_lets_clean_up_steps_finish(client, cache):
    undone, may_undo = [], asyncio.Event()

    @perdure.activity
    async def undo(number: int) -> None:
        await may_undo.wait()
        undone.append(number)

    @perdure.workflow
    async def stubborn() -> None:
        try:
            await go.receive()
        except asyncio.CancelledError:
            await perdure.run(undo, 1)
            await perdure.run(undo, 2)
        await go.receive()

    async with working(client, stubborn, undo, cache=cache):
        handle = await client.start(stubborn)
        await has(handle, "workflow_task_completed")
        await handle.cancel()
        await has(handle, "activity_task_scheduled")
        await handle.cancel()
        await has(handle, "workflow_task_completed", 3)
        may_undo.set()
        with pytest.raises(perdure.Cancelled):
            await handle
    assert undone == [1, 2]


@pytest.mark.parametrize("how", ["break", "return", "kept", "cycle", "raise"])
async def test_an_unfinished_generator_is_closed_once_inside_its_workflow(embedded, cache, how):
    closed = []

    @perdure.activity
    async def close() -> None:
        closed.append(True)

    async def pages():
        try:
            yield 1
            yield 2
        finally:
            await perdure.run(close)

    @perdure.workflow
    async def reads() -> None:
        holder = [pages()] if how in ("kept", "cycle") else None
        async for _ in holder[0] if holder else pages():
            if how == "return":
                return
            if how == "raise":
                raise perdure.Fail("enough")
            break
        if how == "cycle":
            holder.append(holder)
            del holder
        await perdure.run(add_one, await perdure.run(add_one, 1))

    with contextlib.suppress(perdure.Failed):
        await run(embedded, reads, also=[close], cache=cache)
    assert closed == [True]


async def test_anyio_works_in_a_workflow(embedded, cache):
    @perdure.workflow
    async def uses_anyio() -> list[object]:
        seen, send, receive = [], *anyio.create_memory_object_stream(10)

        async def work(number):
            await send.send(await perdure.run(add_one, number))

        async with anyio.create_task_group() as group:
            for number in range(5):
                group.start_soon(work, number)
        with send, receive:
            seen.append(sorted([await receive.receive() for _ in range(5)]))
        with anyio.move_on_after(0.01) as scope:
            async with anyio.create_task_group() as group:
                for _ in range(5):
                    group.start_soon(anyio.sleep, 60)
                group.start_soon(perdure.run, far, 1)
        return [*seen, scope.cancelled_caught]

    assert await run(embedded, uses_anyio, cache=cache) == [[1, 2, 3, 4, 5], True]


def pricing(stage):
    @perdure.workflow
    async def quote() -> int:
        price = 100 if stage == "old" else 90
        if stage == "patched" and not perdure.patched("discount"):
            price = 100
        if stage == "retired":
            perdure.retire_patch("discount")
        await go.receive()
        return price

    return quote


@pytest.mark.parametrize(
    ("first", "then", "price"),
    [
        ("old", "patched", 100),
        ("patched", "retired", 90),
        ("retired", "patched", 90),
        ("retired", "clean", 90),
        ("patched", "old", None),
        ("patched", "clean", None),
    ],
)
async def test_a_run_goes_on_only_with_code_that_knows_its_patch(embedded, first, then, price):
    async with working(embedded, pricing(first)):
        handle = await embedded.start(pricing(first))
        await has(handle, "workflow_task_completed")
    await handle.signal(go)
    if price is None:
        with pytest.raises(perdure.NonDeterministic, match="retire_patch"):
            async with working(embedded, pricing(then)):
                await handle
    else:
        async with working(embedded, pricing(then)):
            assert await handle == price


async def test_failures_are_logged_by_how_much_they_matter(embedded, caplog):
    from prometheus_client import REGISTRY

    @perdure.activity(retry=perdure.Retry(initial=0.001, max_attempts=3))
    async def hopeless() -> None:
        raise ConnectionError

    @perdure.workflow
    async def doomed() -> None:
        await perdure.run(hopeless)

    def counted(kind, type):
        labels = {"kind": kind, "type": type}
        return REGISTRY.get_sample_value("perdure_worker_final_failures_total", labels)

    with caplog.at_level(logging.INFO, "perdure.worker"):
        async with working(embedded, doomed, hopeless):
            await embedded.start(doomed)
            await eventually(lambda: counted("workflow", "doomed"))
    logged = [(r.levelname, "in hopeless" in r.getMessage()) for r in caplog.records]
    assert logged == [("WARNING", True), ("INFO", False), ("ERROR", True), ("ERROR", True)]
    assert counted("activity", "hopeless") == counted("workflow", "doomed") == 1


async def test_a_cancel_outlives_an_anyio_group_that_is_failing(embedded):
    has_failed, may_end = asyncio.Event(), asyncio.Event()

    @perdure.activity
    async def slow() -> None:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        has_failed.set()
        await may_end.wait()

    @perdure.workflow
    async def order() -> None:
        with contextlib.suppress(ExceptionGroup):
            async with anyio.create_task_group() as group:
                group.start_soon(perdure.run, slow)
                await go.receive()
                raise perdure.Fail("no")
        await perdure.run(add_one, 1)

    async with working(embedded, order, slow):
        handle = await embedded.start(order)
        await has(handle, "activity_task_scheduled")
        await handle.signal(go)
        await has_failed.wait()
        await handle.cancel()
        may_end.set()
        with pytest.raises(perdure.Cancelled):
            await handle
