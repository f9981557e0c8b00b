"""Signals, queries and updates."""

import asyncio
from dataclasses import dataclass

import pytest

import perdure
from tests.sdk.workflow.support import add_one, events, go, has, refuse, run, working


@dataclass
class Item:
    name: str
    count: int = 1


add = perdure.Signal[Item]("add")
names = perdure.Query[list[str]]("names")
take = perdure.Update[int, int]("take")


@perdure.workflow
async def basket() -> list[Item]:
    items = []

    def check(count: int) -> None:
        if count < 0:
            raise ValueError("a count is not negative")

    async def take_some(count: int) -> int:
        if count > 100:
            await perdure.run(refuse, "too many")
        items.append(Item("taken", await perdure.run(add_one, count)))
        return len(items)

    async def fill() -> None:
        async for item in add:
            items.append(item)

    names.handle(lambda prefix="": [i.name for i in items if i.name.startswith(prefix)])
    take.handle(take_some, validate=check)
    filling = asyncio.create_task(fill())
    await go.receive()
    filling.cancel()
    return items


async def test_signals_queries_and_updates(client, cache):
    async with working(client, basket, cache=cache):
        handle = await client.start(basket)
        await handle.signal(add, Item("pear"))
        await client.handle(handle.id).signal(add, Item("fig", 2))
        assert await handle.query(names) == ["pear", "fig"]
        assert await handle.update(take, 4, id="once") == 3
        assert await handle.update(take, 4, id="once") == 3
        with pytest.raises(perdure.Failed, match="a count is not negative"):
            await handle.update(take, -1)
        with pytest.raises(perdure.Failed, match="too many"):
            await handle.update(take, 101)
        await handle.signal(go)
        assert await handle == [Item("pear"), Item("fig", 2), Item("taken", 5)]
        assert await handle.query(names, "f") == ["fig"]
    assert len(await events(handle, "workflow_execution_update_accepted")) == 2
    perdure.replay(await handle.history(), [basket])


async def test_wrong_messages_harm_nothing(embedded, caplog):
    async with working(embedded, basket):
        handle = await embedded.start(basket)
        with pytest.raises(perdure.BadValue, match="signal add"):
            await handle.signal(add, 7)
        with pytest.raises(TypeError, match=r"takes a perdure\.Signal"):
            await handle.signal("add", 7)
        await handle.signal(perdure.Signal[int]("add"), 7)
        with pytest.raises(perdure.InvalidArgument, match="no query 'nmes'; it has names"):
            await handle.query(perdure.Query("nmes"))
        assert "await go.receive()" in await handle.query(perdure.Query[str]("__stack_trace"))
        with pytest.raises(perdure.Failed, match="no update 'give'; it has take"):
            await handle.update(perdure.Update("give"), 1)
        with pytest.raises(perdure.Failed, match="does not fit"):
            await handle.update(perdure.Update("take"), "one")
        await handle.signal(go)
        assert await handle == []
    assert "dropped a signal" in caplog.text


async def test_a_query_cannot_take_a_step(embedded):
    @perdure.workflow
    async def sly() -> str:
        names.handle(lambda: [str(perdure.uuid())])
        await go.receive()
        return "unharmed"

    async with working(embedded, sly):
        handle = await embedded.start(sly)
        with pytest.raises(perdure.InvalidArgument, match="can only read"):
            await handle.query(names)
        await handle.signal(go)
        assert await handle == "unharmed"


async def test_a_signal_that_came_after_its_timeout_is_late(embedded, clock):
    @perdure.workflow
    async def waits() -> str:
        with pytest.raises(TimeoutError):
            await go.receive(timeout=0.001)
        with pytest.raises(TimeoutError):
            await add.receive(timeout=1000)
        return (await add.receive()).name

    async with working(embedded, waits):
        handle = await embedded.start(waits)
        await has(handle, "timer_started", 2)
    clock.advance(1000)
    await has(handle, "timer_fired", 2)
    await handle.signal(add, Item("late"))
    async with working(embedded, waits):
        assert await handle == "late"


async def test_each_signal_goes_to_one_receiver(embedded):
    @perdure.workflow
    async def pair() -> list[Item]:
        return await asyncio.gather(add.receive(), add.receive())

    async with working(embedded, pair):
        handle = await embedded.start(pair)
        for tasks, name in enumerate("ab", 1):
            await has(handle, "workflow_task_completed", tasks)
            await handle.signal(add, Item(name))
        assert await handle == [Item("a"), Item("b")]


async def test_signal_with_start_starts_once(embedded):
    cart = basket.options(id="cart")
    first = await embedded.start(cart.with_signal(add, Item("a")))
    second = await embedded.start(cart.with_signal(add, Item("b")))
    assert first.run_id == second.run_id
    async with working(embedded, basket):
        assert await first.query(names) == ["a", "b"]
        assert await embedded.run(cart.with_signal(go)) == [Item("a"), Item("b")]


async def test_workflows_signal_and_cancel_each_other(embedded, cache):
    @perdure.workflow
    async def shopper(other: str) -> list[Item]:
        child = await perdure.start(basket)
        await child.signal(add, Item("plum"))
        await perdure.external(child.id).signal(go)
        await perdure.external(other).cancel()
        with pytest.raises(perdure.Failed, match="nobody is not open"):
            await perdure.external("nobody").signal(go)
        return await child

    other = await embedded.start(basket)
    assert await run(embedded, shopper, other.id, also=[basket], cache=cache) == [Item("plum")]
    async with working(embedded, basket):
        with pytest.raises(perdure.Cancelled):
            await other


async def test_the_sync_client_does_the_same(embedded_place):
    def shop():
        with embedded_place.connect_sync() as client:
            handle = client.start(basket)
            handle.signal(add, Item("kiwi"))
            answers = handle.query(names), handle.update(take, 1)
            client.handle(handle.id, kind="workflow").signal(go)
            assert len(handle.result()) == 2
            perdure.replay(handle.history(), [basket])
            return answers, client.count(kind="workflow")

    async with embedded_place.connect() as client, working(client, basket):
        assert await asyncio.to_thread(shop) == ((["kiwi"], 2), 1)


async def test_a_reset_keeps_the_order_of_signals_and_updates(client, cache):
    note, count = perdure.Signal[str]("note"), perdure.Update[str, int]("count")

    @perdure.workflow
    async def diary() -> list[str]:
        seen = []
        count.handle(lambda text: seen.append(text) or len(seen))
        while (text := await note.receive()) != "stop":
            seen.append(text)
        return seen

    async with working(client, diary, cache=cache):
        handle = await client.start(diary)
        for turn in "123":
            await handle.signal(note, f"signal {turn}")
            await handle.update(count, f"update {turn}")
        await handle.signal(note, "stop")
        first = await handle
        await handle.reset()
        again = client.handle(handle.id)
        assert await again == first and len(first) == 6
    perdure.replay(await again.history(), [diary])
