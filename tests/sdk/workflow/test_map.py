import asyncio
import contextvars
import itertools
from typing import Any

import pytest

import perdure
from perdure.core.workflow import capacity
from perdure.protocol.insight import GetOutline, InspectWorkflow
from perdure.testing import Environment
from tests.sdk.support import ONCE


class Squares:
    def __init__(self, bad=()):
        self.bad, self.ran, self.running, self.most = set(bad), [], 0, 0

    @perdure.activity(retry=ONCE)
    async def square(self, number: int, plus: int = 0) -> int:
        self.running += 1
        self.most = max(self.most, self.running)
        try:
            for _ in range(number % 5):
                await asyncio.sleep(0)
        finally:
            self.running -= 1
        if number in self.bad:
            raise ValueError(number)
        self.ran.append(number)
        return number * number + plus


@perdure.workflow
async def squares(count: int, concurrency: int, is_lenient: bool = False) -> list[int | str]:
    found = await perdure.map(
        Squares.square, range(count), concurrency=concurrency, return_exceptions=is_lenient
    )
    await perdure.sleep(0.001)
    return [one if isinstance(one, int) else one.message for one in found]


async def test_results_are_in_order_and_items_do_not_fill_the_history(client, monkeypatch):
    monkeypatch.setattr(capacity, "MOST_EVENTS", 100)
    async with perdure.Worker(client, [squares, worker := Squares({3})]):
        handle = await client.start(squares, 500, 7, True)
        assert await handle == [n * n if n != 3 else "3" for n in range(500)]
    assert 1 < worker.most <= 7
    call = client._connection.call
    [progress] = (await call(InspectWorkflow(client.namespace, handle.run_id))).maps
    assert (progress.name, progress.done, progress.failures) == (
        "square",
        500,
        ((3, "activity", "4"),),
    )
    outline = await call(GetOutline(client.namespace, handle.run_id))
    assert outline.is_over and len(outline.history.events) == 6  # with the timer, and two tasks
    perdure.replay(await handle.history(), [squares])


async def test_the_first_failure_ends_it_and_a_resume_repeats_no_finished_item(client):
    async with perdure.Worker(client, [squares, worker := Squares({150})]):
        handle = await client.start(squares, 400, 1)
        with pytest.raises(perdure.Failed, match="150"):
            await handle
        worker.bad.clear()
        await handle.resume()
        assert await handle == [n * n for n in range(400)]
    assert worker.ran == list(range(400))


async def test_a_concurrent_map_that_failed_resumes_without_force(client):
    async with perdure.Worker(client, [squares, worker := Squares({150})]):
        handle = await client.start(squares, 400, 30)
        with pytest.raises(perdure.Failed, match="150"):
            await handle
        worker.bad.clear()
        await handle.resume()
        assert await handle == [n * n for n in range(400)]
    assert len(worker.ran) < 430


@perdure.workflow
async def child(number: int) -> int:
    return -number


async def test_items_can_be_children_local_steps_plain_code_or_have_options(perdure_env):
    async def twice(number: int) -> int:
        return await perdure.run(Squares.square, await perdure.run(Squares.square, number))

    @perdure.workflow
    async def mixed() -> list[list[int]]:
        own = [2, perdure.call(3, plus=1).options(id="three"), perdure.call(child, 4)]
        return [
            await perdure.map(child, range(30), concurrency=4),
            await perdure.map(Squares.square.options(local=True), (n for n in range(30))),
            await perdure.map(twice, [1, 2]),
            await perdure.map(Squares.square, own),
            await perdure.map(child, []),
        ]

    async with perdure_env.worker([mixed, child, Squares()], cache=0):
        found = await (handle := await perdure_env.client.start(mixed))
    assert found == [[-n for n in range(30)], [n * n for n in range(30)], [1, 16], [4, 10, -4], []]
    assert await handle.activity("three") == 10
    outline = await perdure_env.client._connection.call(GetOutline("default", handle.run_id))
    assert len(outline.history.events) < 35


@pytest.mark.parametrize(
    ("items", "options", "error"),
    [
        (itertools.count(), {}, "or endless"),
        ({1, 2}, {}, "cannot take a set"),
        ("12", {}, "takes a list"),
        ([1], {"concurrency": 0}, "from 1 up"),
    ],
)
async def test_bad_input_is_refused_at_the_call(perdure_env, items, options, error):
    @perdure.workflow
    async def wrong() -> None:
        await perdure.map(Squares.square, items, **options)

    with pytest.raises((TypeError, perdure.InvalidArgument), match=error):
        async with perdure_env.worker([wrong]):
            await perdure_env.client.run(wrong)


@perdure.activity
async def echo(value: Any) -> list[Any]:
    return [tenant.get(), value]


tenant = contextvars.ContextVar("tenant", default="nobody")


def one_dict_again_and_again():
    row = {}
    for row["n"] in range(3):
        yield row


async def test_items_share_neither_context_variables_nor_a_generators_object():
    async def item(number):
        if number == 0:
            tenant.set("acme")
        return await perdure.run(echo, number)

    @perdure.workflow
    async def both() -> list[Any]:
        first = await perdure.map(item, range(2), concurrency=1)
        return first + await perdure.map(echo, one_dict_again_and_again())

    rows = [["nobody", {"n": n}] for n in range(3)]
    async with Environment(carry=[tenant]) as env, env.worker([echo, both]):
        assert await env.client.run(both) == [["acme", 0], ["nobody", 1], *rows]
        handles = await env.client.start_many(echo, one_dict_again_and_again())
        assert await asyncio.gather(*handles) == rows


async def test_a_bug_is_not_an_items_result():
    async def item(number):
        raise NameError("slip")

    @perdure.workflow
    async def lenient() -> None:
        await perdure.map(item, [1], return_exceptions=True)

    with pytest.raises(NameError, match="slip"):
        async with Environment() as env, env.worker([lenient]):
            await env.client.run(lenient)


async def test_after_an_items_own_failure_the_fixed_code_decides_again(embedded):
    is_fixed = asyncio.Event()

    @perdure.activity
    async def read(row: int) -> int:
        if row:
            await is_fixed.wait()
        return row

    async def item(row):
        if await perdure.run(read, row) == 0 and not is_fixed.is_set():
            raise perdure.Fail("bad row")
        return row

    @perdure.workflow
    async def rows() -> list[int]:
        return await perdure.map(item, range(4), concurrency=3)

    async with perdure.Worker(embedded, [read, rows]):
        with pytest.raises(perdure.Failed, match="bad row"):
            await (handle := await embedded.start(rows))
        is_fixed.set()
        await handle.resume()
        assert await handle == [0, 1, 2, 3]
