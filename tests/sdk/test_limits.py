"""Limits, as the SDK's users set them."""

import asyncio
from collections import Counter
from dataclasses import dataclass

import pytest

import perdure


@dataclass
class Order:
    customer: str


class Model:
    def __init__(self):
        self.running, self.peaks = Counter(), Counter()

    async def _call(self, *keys):
        self.running.update(keys)
        self.peaks |= self.running
        await asyncio.sleep(0.02)
        self.running.subtract(keys)

    @perdure.activity(
        limit=[
            perdure.Limit(concurrent=3),
            perdure.Limit(concurrent=2, key=lambda order, tier: order.customer),
        ]
    )
    async def ask(self, order: Order, tier: str = "free") -> str:
        await self._call("all", order.customer)
        return order.customer

    @perdure.activity(limit=perdure.Limit(concurrent=1, name="gpu"))
    async def embed(self) -> None:
        await self._call("gpu")

    @perdure.activity(limit=perdure.Limit(concurrent=1, name="gpu"))
    async def rank(self) -> None:
        await self._call("gpu")

    @perdure.activity
    async def free(self) -> int:
        return 1


@perdure.workflow
async def use_gpu() -> None:
    await asyncio.gather(*(perdure.run(f) for f in [Model.embed, Model.rank] * 3))


async def test_limits_hold_across_workers(client):
    model = Model()
    async with perdure.Worker(client, [model]), perdure.Worker(client, [model]):
        customers = "aaaaaaaabbbc"
        results = await asyncio.gather(*(client.run(Model.ask, Order(c)) for c in customers))
    assert "".join(results) == customers
    assert model.peaks["all"] <= 3 and model.peaks["a"] <= 2
    assert model.peaks["all"] > 1


async def test_steps_of_workflows_share_a_limit_by_its_name(client):
    model = Model()
    async with perdure.Worker(client, [model, use_gpu]):
        await asyncio.gather(client.run(use_gpu), client.run(use_gpu))
    assert model.peaks["gpu"] == 1


async def test_an_operator_holds_a_type_back_and_lets_it_go(client):
    await client.set_limit("free", concurrent=0)
    async with perdure.Worker(client, [Model()]):
        handle = await client.start(Model.free)
        [limit] = await client.limits()
        assert (limit.name, limit.set_by_operator, limit.waiting) == ("free", True, 1)
        assert [entry.reason async for entry in client.list()] == ["the limit 'free' is reached"]
        await client.clear_limit("free")
        assert await handle == 1
    assert await client.limits() == []


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: perdure.Limit(), "needs concurrent"),
        (lambda: perdure.Limit(rate=0.5), "lengthen per"),
        (lambda: perdure.Limit(1, key="customer"), "function of the activity's arguments"),
        (lambda: Model.free.options(limit=8), "takes a perdure.Limit"),
        (lambda: Model.free.options(limit=[perdure.Limit(1), perdure.Limit(2)]), "give one a name"),
        (lambda: Model.embed.options(local=True), "local activity"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
