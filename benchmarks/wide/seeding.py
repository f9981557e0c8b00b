"""Large databases in little time: one activity is started for real, and its record is copied."""

import asyncio
import random
from typing import Any

import asyncpg
from msgspec.structs import replace

import perdure
from benchmarks.systems.perdure import step
from perdure.core import ids
from perdure.core.activity.state import Activity
from perdure.store import Store, open_database

_ROWS_PER_COMMIT = 5000


async def store_open(url: str, function: Any, count: int) -> None:
    async with perdure.connect(url) as client:
        handle = await client.start(function, 0)
    _copy(url, handle, count - 1)


async def store_closed(url: str, count: int) -> None:
    async with perdure.connect(url) as client, perdure.Worker(client, [step]):
        handle = await client.start(step, 0)
        await handle
    _copy(url, handle, count - 1)


def _copy(url: str, handle: perdure.Handle[Any], count: int) -> None:
    store = Store(database := open_database(url))
    database.begin(True)
    [original] = store.load(Activity, [ids.key_of(handle.run_id or "")])
    for done in range(1, count + 1, _ROWS_PER_COMMIT):
        keys = [store.new_key() for _ in range(min(_ROWS_PER_COMMIT, count + 1 - done))]
        store.write(
            (
                None,
                replace(
                    original,
                    key=key,
                    id=f"copy-{key}",
                    run_id=ids.make_run_id(key, original.created_at, random),
                ),
            )
            for key in keys
        )
        database.commit()
        database.tidy()
        database.begin(True)
    database.commit()
    database.close()


async def store_closed_on_postgres(url: str, count: int) -> None:
    """Quicker still, since the server makes the copies. They can be listed, but not opened."""
    from benchmarks import console  # late, to keep its imports out of other scenarios' memory

    async with perdure.connect(url) as client, perdure.Worker(client, [step]):
        await client.run(step.options(id="closed"), 0)
    await asyncio.to_thread(console.copy, url, "closed", count)
    async with asyncpg.create_pool(url, min_size=1) as pool:
        await pool.execute("CHECKPOINT")  # or the jobs would wait behind the copies' writes
