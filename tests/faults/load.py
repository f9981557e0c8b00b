"""The worker's activity, and a caller that logs what it has been told: `python -m` this file."""

import asyncio
import itertools
import os
import sys
import uuid

import perdure

CALLERS = 8


@perdure.activity(retry=perdure.Retry(initial=0.01, backoff=1, max_attempts=None))
async def stamp(id: str) -> str:
    """Differs on every attempt, so that a result which was lost and made again would show."""
    await asyncio.sleep(0.005)
    return f"{id}/{uuid.uuid4().hex}"


async def call_forever(url: str, log_path: str) -> None:
    log = os.open(log_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    ids = (
        f"{os.getpid()}-{prefix}-{n}" for prefix in [uuid.uuid4().hex] for n in itertools.count()
    )

    async def call() -> None:
        for id in ids:
            handle = await client.start(stamp.options(id=id), id)
            os.write(log, f"started {id} {handle.run_id}\n".encode())
            try:
                result = await handle.result(timeout=0.3)
            except TimeoutError:
                continue  # its worker was killed; the test collects it at the end
            os.write(log, f"finished {id} {result}\n".encode())

    while True:
        try:
            async with perdure.connect(url) as client:
                await asyncio.gather(*(call() for _ in range(CALLERS)))
        except perdure.Unavailable:
            await asyncio.sleep(0.05)


if __name__ == "__main__":
    asyncio.run(call_forever(*sys.argv[1:]))
