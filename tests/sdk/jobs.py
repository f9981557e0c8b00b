"""Activities that other processes import. They leave files in `folder` to say where they are."""

import asyncio
import os
import signal
import sys
import time
from contextvars import ContextVar
from pathlib import Path

import perdure

AT_ONCE = perdure.Retry(initial=0, backoff=1)


@perdure.activity
async def square(number: int) -> int:
    return number * number


@perdure.activity(retry=AT_ONCE)
async def wait_async(folder: Path) -> str:
    """The first attempt waits until it is stopped. Later ones say what it last reported."""
    if (resumed := _begin(folder)) is not None:
        return resumed
    try:
        (folder / "begun").touch()
        await asyncio.sleep(100)
    finally:
        await asyncio.sleep(0.01)
        _say_why(folder)
    return "never stopped"


@perdure.activity(retry=AT_ONCE)
def wait_thread(folder: Path) -> str:
    return _wait(folder, perdure.context().sleep)


@perdure.activity(retry=AT_ONCE, executor="process", queue="processes")
def wait_process(folder: Path) -> str:
    return _wait(folder, time.sleep)


@perdure.activity(retry=AT_ONCE, executor="process", queue="processes")
async def wait_async_process(folder: Path) -> str:
    return await wait_async(folder)


def _wait(folder, sleep):
    if (resumed := _begin(folder)) is not None:
        return resumed
    try:
        (folder / "begun").touch()
        sleep(100)
    finally:
        _say_why(folder)
    return "never stopped"


def _begin(folder):
    context = perdure.context()
    if (folder / "begun").exists():
        return f"attempt {context.info.attempt} from {context.heartbeat_details(int)}"
    context.heartbeat(7)
    return None


def _say_why(folder):
    (folder / f"stopped by {perdure.context().stop_reason}").touch()


@perdure.activity(retry=perdure.Retry(max_attempts=1), executor="process", queue="processes")
def misbehave(how: str) -> int:
    context = perdure.context()
    if how == "exit":
        os._exit(3)
    if how == "orphan" and os.fork() == 0:
        time.sleep(100)
    if how in ("kill", "orphan"):
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "raise":
        raise KeyboardInterrupt("from inside")
    if how == "ignore":
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        context.heartbeat("deaf")
        time.sleep(100)
    if how == "later":
        context.complete_later().complete(-1)
    if how == "count":
        context.metrics.count("pages_in_a_process", 3)
    return os.getpid()


@perdure.activity
async def shell_out(text: str) -> str:
    command = [sys.executable, "-S", "-c", "import sys; print(sys.argv[1])", text]
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    return (await process.communicate())[0].decode().strip()


tenant = ContextVar("tenant", default="nobody")


@perdure.activity
def swap_tenant(name: str) -> str:
    was = tenant.get()
    tenant.set(name)
    return was


@perdure.activity
async def swap_tenant_on_the_loop(name: str) -> str:
    await asyncio.sleep(0.001)
    return swap_tenant.function(name)


@perdure.activity(executor="process")
def swap_tenant_in_a_process(name: str) -> str:
    return swap_tenant.function(name)
