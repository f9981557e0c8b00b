"""Celery on Redis, with a worker in another process. It has jobs, and no workflows."""

import asyncio
import os
import subprocess
import sys
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from celery import Celery

from benchmarks.measure import Running
from benchmarks.processes import HOST, free_port, serving

app = Celery()
app.conf.task_acks_late = app.conf.task_reject_on_worker_lost = "ACKS_LATE" in os.environ


@app.task(name="job")
def job(number: int) -> int:
    return number + 1


@asynccontextmanager
async def running(_workload: str, directory: Path, is_durable: bool) -> AsyncIterator[Running]:
    port = free_port()
    redis = ["redis-server", "--bind", HOST, "--port", port, "--dir", directory]
    redis += ["--appendonly", "yes", "--appendfsync", "always"] if is_durable else []
    url = f"redis://{HOST}:{port}"
    os.environ.update(CELERY_BROKER_URL=url, CELERY_RESULT_BACKEND=url)
    variables = os.environ | ({"ACKS_LATE": "1"} if is_durable else {})
    command = [sys.executable, "-m", "celery", "--quiet", "--app", __name__, "worker"]
    with (
        serving(redis, port) as pid,
        subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as worker,
        ThreadPoolExecutor(16) as pool,
    ):
        try:
            call = partial(asyncio.get_running_loop().run_in_executor, pool, _call)
            await call(0)  # the worker is up
            yield Running(call, pid)
        finally:
            worker.terminate()


def _call(number: int) -> int:
    return job.delay(number).get(timeout=60)


durable = partial(running, is_durable=True)
at_its_defaults = partial(running, is_durable=False)
