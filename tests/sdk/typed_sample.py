"""Only type-checked. Each `type: ignore` marks a mistake that mypy must find."""

from typing import Any, assert_type

import perdure


@perdure.activity
async def count(text: str, *, twice: bool = False) -> int:
    assert_type(perdure.context().heartbeat_details(int), int | None)
    return len(text)


@perdure.activity(heartbeat=5, retry=perdure.Retry(max_attempts=3))
def split(text: str) -> list[str]:
    return text.split()


class Shop:
    @perdure.activity
    async def price(self, net: int) -> float:
        return net * 1.2


async def use(client: perdure.Client) -> None:
    assert_type(await client.run(count, "a", twice=True), int)
    assert_type(await client.run(split.options(id="job"), text="a"), list[str])
    assert_type(await client.run(Shop.price, 1), float)
    assert_type(await client.run(Shop().price.options(queue="shop"), 1), float)
    assert_type(await client.run(perdure.remote("far", returns=bytes), 1, 2), bytes)
    assert_type(await client.run(perdure.remote("far")), Any)
    handle = await client.start(count, "a")
    assert_type(await handle, int)
    assert_type(await handle.result(), int)
    assert_type(await client.handle("job", returns=str), str)
    assert_type(await count("a"), int)
    assert_type(split("a"), list[str])
    assert_type(await Shop().price(1), float)

    await client.run(count, 1)  # type: ignore[arg-type]
    await client.start(count)  # type: ignore[call-arg]
    await client.run(Shop.price, "1")  # type: ignore[arg-type]
    count.options(heartbeat="5")  # type: ignore[arg-type]


def use_sync(client: perdure.SyncClient) -> None:
    assert_type(client.run(count, "a"), int)
    assert_type(client.start(split, "a").result(), list[str])
    assert_type(client.count(), int)

    client.run(count, 1)  # type: ignore[arg-type]
