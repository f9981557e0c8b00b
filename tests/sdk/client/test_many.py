"""`start_many` and `debounce`."""

import asyncio
import itertools

import pytest

import perdure

note = perdure.Signal[str]("note")


@perdure.activity
async def add(a: int, b: int = 0) -> int:
    return a + b


@perdure.workflow
async def negate(a: int) -> int:
    return -a


async def test_handles_are_in_order_and_items_can_have_their_own_options(client):
    items = [
        *range(1200),
        perdure.call(1, b=2).options(id="own", priority=1),
        perdure.call(negate, 5),
    ]
    handles = await client.start_many(add, iter(items))
    assert await client.count() == 1202
    assert (await client.handle("own").describe()).priority == 1
    async with perdure.Worker(client, [add, negate]):
        assert await asyncio.gather(*handles) == [*range(1200), 3, -5]
    assert await client.start_many(add, []) == []


async def test_ids_in_use_follow_if_exists(client):
    def items(*numbers):
        return [perdure.call(n).options(id=f"n{n}") for n in numbers]

    async with perdure.Worker(client, [add]):
        [first] = await client.start_many(add, items(1))
        await first
    again = await client.start_many(add.options(if_exists="reuse"), items(1, 2, 2))
    assert [one.run_id for one in again] == [first.run_id, again[1].run_id, again[1].run_id]
    with pytest.raises(perdure.AlreadyExists, match="1 of 2 items"):
        await client.start_many(add, items(2, 3))
    assert await client.count() == 3


@pytest.mark.parametrize(
    ("function", "items", "error"),
    [
        (add, [*range(700), "x"], "item 700"),
        (add, itertools.count(), "or endless"),
        (add.options(id="one"), [1, 2], "one id"),
    ],
)
async def test_a_bad_item_starts_none(embedded, function, items, error):
    with pytest.raises(perdure.Error, match=error):
        await embedded.start_many(function, items)
    assert await embedded.count() == 0


def test_the_sync_client_starts_many(perdure_env):
    with perdure_env.worker([add]):
        assert [one.result() for one in perdure_env.sync_client.start_many(add, [1, 2])] == [1, 2]


def indexing(env, runs, kind):
    began = env.now()

    @perdure.activity
    async def index(text: str) -> str:
        runs.append((text[:9], (env.now() - began).seconds))
        await env.sleep(100)
        return text[:9]

    @perdure.workflow
    async def reindex(text: str) -> str:
        return await perdure.run(index, text)

    return (index if kind == "activity" else reindex).options(id="doc", debounce=30), [
        index,
        reindex,
    ]


@pytest.mark.parametrize("kind", ["activity", "workflow"])
async def test_it_starts_once_calls_have_stopped_with_the_last_ones_arguments(perdure_env, kind):
    function, all = indexing(perdure_env, runs := [], kind)
    handles = []
    async with perdure_env.worker(all):
        for text in ("a" * 20_000, "b", "c" * 3_000_000, "d"):
            handles.append(await perdure_env.client.start(function, text))
            await perdure_env.advance(29)
        assert (await handles[0].describe()).arguments == {"text": "d"}
        assert await asyncio.gather(*handles) == ["d"] * 4
    assert runs == [("d", 3 * 29 + 30)]


@pytest.mark.parametrize("kind", ["activity", "workflow"])
async def test_a_call_that_comes_while_it_runs_is_not_lost_and_does_not_overlap(perdure_env, kind):
    function, all = indexing(perdure_env, runs := [], kind)
    client = perdure_env.client
    async with perdure_env.worker(all):
        first = await client.start(function, "a")
        await perdure_env.advance(40)
        later = [await client.start(function, text) for text in "bc"]
        with pytest.raises(perdure.WrongState, match="waits for the earlier"):
            await later[0].cancel()
        assert await asyncio.gather(first, *later) == ["a", "c", "c"]
    assert [text for text, _ in runs] == ["a", "c"] and 130 <= runs[1][1] <= 135


async def test_signals_to_a_debounced_workflow_are_kept(client):
    @perdure.workflow(id="w", debounce=60)
    async def listen(word: str) -> str:
        return word + await note.receive()

    await (await client.start(listen, "a")).signal(note, "!")
    async with perdure.Worker(client, [listen]):
        assert await client.run(listen.options(debounce=0.01), "b") == "b!"


async def test_debounce_needs_an_id_of_its_own(embedded):
    with pytest.raises(perdure.InvalidArgument, match="needs an id"):
        await embedded.start(add.options(debounce=1), 1)
    await embedded.start(perdure.remote("other").options(id="x"))
    with pytest.raises(perdure.AlreadyExists, match="a run of other"):
        await embedded.start(add.options(id="x", debounce=1), 1)


async def test_the_handle_of_a_waiting_debounced_run_leaves_the_earlier_run_alone(embedded):
    @perdure.workflow(id="w", debounce=0.001)
    async def listen(word: str) -> str:
        began.write(word)
        return word + await note.receive()

    began = perdure.Stream[str]("began")
    async with perdure.Worker(embedded, [listen]):
        first = await embedded.start(listen, "a")
        await anext(first.stream(began))
        second = await embedded.start(listen, "b")
        for act in (second.delete, second.pause, second.describe, second.reset, second.history):
            with pytest.raises(perdure.WrongState, match="waits for the earlier"):
                await act()
        with pytest.raises(perdure.WrongState, match="waits for the earlier"):
            await second.signal(note, "?")
        await first.signal(note, "!")
        assert await first == "a!"
