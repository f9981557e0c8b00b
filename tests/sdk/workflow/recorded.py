"""Workflows whose histories are kept from each release and each Python, and replayed on all.

`python tests/workflows/recorded.py` records them with the Perdure and the Python that run it.
"""

import asyncio
import base64
import contextlib
import importlib.metadata
import json
import sys
import zlib
from asyncio import wait_for
from pathlib import Path

from temporalio.api.history.v1 import History

import perdure

FOLDER = Path(__file__).with_name("histories")
note = perdure.Signal[int]("note")


@perdure.activity(queue="steps")
async def step(name: str) -> str:
    if name == "bad":
        raise perdure.Fail("bad", retry=False)
    return name


async def two(name):
    return await perdure.run(step, await perdure.run(step, name) + "+")


@perdure.workflow
async def timed_and_not() -> list[str]:
    return await asyncio.gather(wait_for(two("a"), 60), two("b"), asyncio.wait_for(two("c"), 60))


@perdure.workflow
async def group() -> str:
    with contextlib.suppress(ExceptionGroup):
        async with asyncio.timeout(60), asyncio.TaskGroup() as tasks:
            for name in ("a", "bad", "c"):
                tasks.create_task(two(name))
    return await two("after")


@perdure.workflow
async def throttled() -> list[str]:
    room, lock = asyncio.Semaphore(3), asyncio.Lock()

    async def one(number):
        async with room:
            first = await perdure.run(step, str(number))
        async with lock:
            return await perdure.run(step, first + "+")

    return await asyncio.gather(*map(one, range(7)))


@perdure.workflow
async def queued() -> list[str]:
    queue, done = asyncio.Queue(2), []

    async def consume():
        while True:
            done.append(await perdure.run(step, await queue.get()))
            queue.task_done()

    consumers = [asyncio.create_task(consume()) for _ in range(3)]
    for name in "abcdef":
        await wait_for(queue.put(name), 60)
    await queue.join()
    for consumer in consumers:
        consumer.cancel()
    return done


@perdure.workflow
async def signalled() -> str:
    first = asyncio.create_task(note.receive())
    await perdure.run(step, "a")
    return await two(f"{first.done()} {note.pending()}")


WORKFLOWS = [timed_and_not, group, throttled, queued, signalled]


async def record(client, workflow):
    """The two workers take turns, so that each workflow task has several events to see."""
    handle = await client.start(workflow)
    while (now := await handle.describe()).closed_at is None:
        if now.history_length < 8:
            await handle.signal(note, 1)
        for function in (step, workflow):
            async with perdure.Worker(client, [function]):
                await asyncio.sleep(0.05)
    await handle
    events = History(events=(await handle.history()).events)
    for event in events.events:
        about = getattr(event, event.WhichOneof("attributes"))
        for field in {"identity", "failure"} & {field.name for field, _ in about.ListFields()}:
            about.ClearField(field)  # they name the machine and its folders
    return base64.b64encode(zlib.compress(events.SerializeToString())).decode()


def read(text):
    return perdure.History(History.FromString(zlib.decompress(base64.b64decode(text))).events)


async def main():
    async with perdure.connect(":memory:") as client:
        histories = {workflow.name: await record(client, workflow) for workflow in WORKFLOWS}
    name = "{}-python{}.{}.json".format(importlib.metadata.version("perdure"), *sys.version_info)
    (FOLDER / name).write_text(json.dumps(histories, indent=2) + "\n")


if __name__ == "__main__":
    asyncio.run(main())
