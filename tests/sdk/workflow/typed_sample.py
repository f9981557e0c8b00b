"""Only type-checked. Each `type: ignore` marks a mistake that mypy must find."""

import asyncio
from typing import assert_type

import perdure

count = perdure.Signal[int]("count")
rename = perdure.Update[int, str]("rename")
level = perdure.Query[float]("level")


@perdure.activity
async def spell(number: int) -> str:
    return str(number)


@perdure.workflow(id="child")
async def child(number: int) -> bytes:
    return bytes(number)


@perdure.workflow
async def parent() -> None:
    handle = await perdure.start(spell, await count.receive())
    assert_type(await asyncio.gather(handle, perdure.run(child, 1)), tuple[str, bytes])
    for next_done in perdure.as_completed([handle]):
        assert_type(await next_done, str)
    await perdure.run(spell, "one")  # type: ignore[arg-type]
    level.handle(lambda: "high")  # type: ignore[arg-type, return-value]
    perdure.continue_as_new(child, "one")  # type: ignore[arg-type]


async def outside(client: perdure.Client, blocking: perdure.SyncClient) -> None:
    handle = await client.start(child.options(cron="@daily").with_signal(count, 1), 1)
    assert_type(await handle, bytes)
    assert_type(await handle.update(rename, 1), str)
    assert_type(blocking.handle("child").query(level), float)
    await handle.signal(count, "one")  # type: ignore[misc]
    child.options(heartbeat=1)  # type: ignore[call-arg]
