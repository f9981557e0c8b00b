"""A process that is frozen with the write lock, on a file that others share."""

import asyncio
import os
import signal
import subprocess

import pytest

import perdure
from tests.databases import only_sqlite
from tests.sdk.support import Programs

HOLDER = """
import os, signal, sys
from perdure.store import open_database

database = open_database(sys.argv[1])
print(flush=True)
input()
database.begin(True)
print(flush=True)
os.kill(os.getpid(), signal.SIGSTOP)
database.commit()
"""


@only_sqlite
async def test_calls_name_the_holder_and_finished_work_is_not_run_again(database):
    attempts, began, may_end = [], asyncio.Event(), asyncio.Event()

    @perdure.activity(start_to_close=1.5)
    async def pay() -> None:
        attempts.append(perdure.context().info.attempt)
        began.set()
        await may_end.wait()

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    async with perdure.connect(database.url, retry_for=3) as client, perdure.Worker(client, [pay]):
        with Programs() as programs:
            holder = programs.start("-c", HOLDER, database.url, **pipes)
            await asyncio.to_thread(holder.stdout.readline)
            handle = await client.start(pay)
            await began.wait()
            print(file=holder.stdin, flush=True)
            await asyncio.to_thread(holder.stdout.readline)
            may_end.set()
            with pytest.raises(perdure.Unavailable, match=f"process {holder.pid} "):
                await client.start(pay)
            os.kill(holder.pid, signal.SIGCONT)
            await handle
    assert attempts == [1]
