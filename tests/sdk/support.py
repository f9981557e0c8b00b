"""What the SDK's tests share."""

import asyncio
import inspect
import os
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import perdure
from perdure.protocol.messages import ListExecutions

ROOT = Path(__file__).parents[2]
PATIENCE_SECONDS = 40
AT_ONCE = perdure.Retry(initial=0, backoff=1)
ONCE = perdure.Retry(max_attempts=1)


@dataclass
class Place:
    url: str
    namespace: str = "default"

    @classmethod
    def new_namespace_on(cls, server):
        place = cls(f"grpc://{server.address}", f"n{uuid.uuid4().hex[:12]}")
        with place.connect_sync() as client:
            client.create_namespace()
        return place

    def connect(self):
        return perdure.connect(self.url, namespace=self.namespace)

    def connect_sync(self):
        return perdure.connect_sync(self.url, namespace=self.namespace)

    @property
    def arguments(self):
        return ["--db", self.url, "--namespace", self.namespace]


class Clock:
    """Runs like the wall clock, and can jump ahead."""

    def __init__(self):
        self._ahead = 0

    def __call__(self):
        return time.time_ns() // 1000 + self._ahead

    def advance(self, seconds):
        self._ahead += int(seconds * 1_000_000)


class Programs(ExitStack):
    """Python processes that can import `tests`, and are killed when the test ends."""

    def start(self, *arguments, **options):
        options.setdefault("env", os.environ | {"PYTHONPATH": str(ROOT)})
        command = [sys.executable, *map(str, arguments)]
        process = self.enter_context(subprocess.Popen(command, text=True, **options))
        self.callback(process.kill)
        return process

    def run(self, *arguments, **options):
        """Gives the exit status, and all that it printed."""
        process = self.start(
            *arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
        )
        output, _ = process.communicate(timeout=100)
        return process.returncode, output

    def worker(self, module, place, *arguments, **options):
        command = ["-m", "perdure", "worker", module, *place.arguments, *arguments]
        return self.start(*command, **options)


async def eventually(check):
    """Gives the first true value of `check()`, which may be async."""
    async with asyncio.timeout(PATIENCE_SECONDS):
        while True:
            value = check()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.01)


async def described(handle, **expected):
    """Waits until the description has these fields, and gives it."""
    async with asyncio.timeout(PATIENCE_SECONDS):
        async for description in handle.watch():
            if all(getattr(description, name) == value for name, value in expected.items()):
                return description
    raise AssertionError(f"it closed without {expected}: {description}")


async def run(client, function, *args, **kwargs):
    """Runs one function on a worker of its own."""
    async with perdure.Worker(client, [function], grace=0), asyncio.timeout(PATIENCE_SECONDS):
        return await client.run(function, *args, **kwargs)


async def reason_of(handle):
    """Why it is held up, as a list says."""
    connection = handle._connection
    page = await connection.call(ListExecutions(connection.namespace, ""))
    return "".join(one.wait.text for one in page.entries if one.id == handle.id and one.wait)
