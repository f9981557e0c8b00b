"""What a worker in another process runs."""

import subprocess
import sys

import perdure
from benchmarks.wide.bench import Bench


@perdure.activity(queue="elsewhere")
async def far_step(number: int) -> int:
    return number + 1


async def start_worker(bench: Bench, client: perdure.Client) -> None:
    """Returns once the worker has run a job."""
    command = [sys.executable, "-m", "perdure", "worker", __name__, "--db", bench.url]
    worker = bench.stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
    bench.stack.callback(worker.terminate)
    await client.run(far_step.options(schedule_to_start=90), 0)
