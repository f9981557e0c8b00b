"""An order as a saga: each step has an undo, and a large order waits for a person's approval.

Run it: python examples/order_saga.py
"""

import asyncio
import tempfile
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import perdure

APPROVAL_ABOVE = Decimal(1000)


@dataclass
class Order:
    id: str
    total: Decimal
    country: str


@dataclass
class Decision:
    approved: bool
    by: str


decision = perdure.Signal[Decision]("decision")
stage = perdure.Query[str]("stage")


class Shop:
    """Stands in for three services. Each call is keyed by the order, so repeating it is safe."""

    def __init__(self) -> None:
        self.reserved: set[str] = set()
        self.charged: dict[str, Decimal] = {}

    @perdure.activity
    async def reserve(self, order: Order) -> None:
        self.reserved.add(order.id)

    # An undo must not give up.
    @perdure.activity(retry=perdure.Retry(max_attempts=None))
    async def release(self, order: Order) -> None:
        self.reserved.discard(order.id)

    @perdure.activity
    async def charge(self, order: Order) -> None:
        self.charged[order.id] = order.total

    @perdure.activity(retry=perdure.Retry(max_attempts=None))
    async def refund(self, order: Order) -> None:
        self.charged.pop(order.id, None)

    @perdure.activity
    async def ship(self, order: Order) -> str:
        if order.country == "AQ":
            raise perdure.Fail("no carrier serves AQ", retry=False)
        return f"parcel-{order.id}"


shop = Shop()


@perdure.workflow
async def fulfil(order: Order) -> str:
    now = "reserving"
    stage.handle(lambda: now)
    # On a failure or a cancellation, the stack undoes the steps in reverse. Each undo is noted
    # before its step, because a step that timed out may have taken effect all the same.
    async with AsyncExitStack() as undo:
        undo.push_async_callback(perdure.run, shop.release, order)
        await perdure.run(shop.reserve, order)

        if order.total > APPROVAL_ABOVE:
            now = "awaiting approval"
            answer = await decision.receive(timeout=timedelta(days=3))
            if not answer.approved:
                raise perdure.Fail(f"declined by {answer.by}")

        now = "charging"
        undo.push_async_callback(perdure.run, shop.refund, order)
        await perdure.run(shop.charge, order)

        now = "shipping"
        parcel = await perdure.run(shop.ship, order)
        undo.pop_all()
    return parcel


async def place(client: perdure.Client, order: Order, answer: Decision | None = None) -> None:
    handle = await client.start(fulfil.options(id=order.id), order)
    if order.total > APPROVAL_ABOVE:
        while await handle.query(stage) != "awaiting approval":
            await asyncio.sleep(0.01)
        await (handle.signal(decision, answer) if answer else handle.cancel())
    try:
        print(f"{order.id}: shipped as {await handle}")
    except perdure.Failed as error:
        print(f"{order.id}: undone; {error.message}")
    except perdure.Cancelled:
        print(f"{order.id}: undone; cancelled")


async def main(folder: str) -> None:
    async with (
        perdure.connect(f"{folder}/orders.db") as client,
        perdure.Worker(client, [shop, fulfil]),
    ):
        await place(client, Order("A", Decimal(40), "FR"))
        await place(client, Order("B", Decimal(2500), "FR"), Decision(True, "finance"))
        await place(client, Order("C", Decimal(9000), "FR"), Decision(False, "finance"))
        await place(client, Order("D", Decimal(40), "AQ"))
        await place(client, Order("E", Decimal(3000), "FR"))
    print(f"reserved: {sorted(shop.reserved)}; charged: {sorted(shop.charged)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(folder))
