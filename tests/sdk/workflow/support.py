"""What the workflow tests share."""

import asyncio
from contextlib import asynccontextmanager

import perdure
from tests.sdk.support import PATIENCE_SECONDS, eventually

go = perdure.Signal[None]("go")


@perdure.activity
async def add_one(number: int) -> int:
    return number + 1


@perdure.activity
async def refuse(text: str) -> None:
    raise perdure.Fail(text, retry=False, type="Refused", details={"code": 400})


@asynccontextmanager
async def working(client, *functions, **options):
    """A worker under which a workflow's bug fails the test at once."""
    bugs = []

    def on_bug(id, error):
        bugs.append(error)
        if not patience.expired():
            patience.reschedule(0)

    options = {"grace": 0, "stuck_after": 20, "on_bug": on_bug} | options
    async with perdure.Worker(client, [add_one, refuse, *functions], **options):
        try:
            async with asyncio.timeout(PATIENCE_SECONDS) as patience:
                yield
        except TimeoutError:
            if not bugs:
                raise
    if bugs:
        raise bugs[0]


async def run(client, workflow, *args, also=(), **options):
    """Runs it, and checks that its history replays."""
    async with working(client, workflow, *also, **options):
        handle = await client.start(workflow, *args)
        try:
            return await handle
        finally:
            perdure.replay(await handle.history(), [workflow])


async def bug_of(client, workflow, *args, **options):
    """Starts it, and gives its handle and the exception that blocks it."""
    bugs = []
    async with working(client, workflow, on_bug=lambda id, error: bugs.append(error), **options):
        handle = await client.start(workflow, *args)
        return handle, (await eventually(lambda: bugs))[0]


async def events(handle, kind):
    field = f"{kind}_event_attributes"
    return [event for event in (await handle.history()).events if event.HasField(field)]


async def has(handle, kind, count=1):
    """Waits for that many events of a kind."""

    async def check():
        return len(await events(handle, kind)) >= count

    await eventually(check)
