"""A payment that pages someone once it has failed for good, and is resumed after the fix.

Run it: python examples/payment.py
"""

import asyncio
import tempfile

import perdure

bank_is_down = True
charged: dict[str, int] = {}  # the bank's books, by idempotency key


@perdure.activity
async def page_someone(failure: perdure.Failure) -> None:
    print(f"page: {failure.name}({failure.arguments}) gave up: {failure.error}")


@perdure.activity(on_failure=page_someone, retry=perdure.Retry(initial=0.05, max_attempts=3))
async def charge(order: str, cents: int) -> None:
    charged[perdure.context().info.idempotency_key] = cents
    if bank_is_down:  # it took the money, and the reply was lost
        raise ConnectionError("no reply from the bank")


async def main(folder: str) -> None:
    global bank_is_down
    async with (
        perdure.connect(f"{folder}/perdure.db") as client,
        perdure.Worker(client, [charge, page_someone]),
    ):
        payment = await client.start(charge.options(id="order-7"), "order-7", 1250)
        try:
            await payment
        except perdure.Failed:
            await client.handle(f"on-failure-{payment.run_id}")
        bank_is_down = False
        await payment.resume()
        await payment
        print(f"charged {len(charged)} time: {sum(charged.values())} cents")


with tempfile.TemporaryDirectory() as folder:
    asyncio.run(main(folder))
