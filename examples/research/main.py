"""Runs the pipeline against the mock, and kills its worker in the middle of the crawl.

Run it: python examples/research/main.py
"""

import asyncio
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pipeline
from mock_api import SOURCES, STALLS_AT, MockApi

import perdure


@contextmanager
def worker(database: Path) -> Iterator[None]:
    command = [sys.executable, "-m", "perdure", "worker", pipeline.__file__, "--db", str(database)]
    with subprocess.Popen(command) as process:
        try:
            yield
        finally:
            process.kill()


async def is_time_to_kill(handle: perdure.Handle[pipeline.Report]) -> bool:
    """Once only the crawl is left, and it has reported all that comes before the slow page."""
    progress = [one.heartbeat_details or {} for one in (await handle.describe()).activities]
    return [len(one.get("lines", ())) for one in progress] == [STALLS_AT]


async def main(folder: Path, api: MockApi) -> None:
    database, job = folder / "research.db", pipeline.Job("tides", api.address, folder)
    async with perdure.connect(database) as client:
        handle = await client.start(pipeline.research.options(id="tides"), job)
        with worker(database):
            while not (api.calls["illustrator"] and await is_time_to_kill(handle)):
                await asyncio.sleep(0.05)
        print("killed the worker during the crawl")
        with worker(database):
            report = await handle
    print(f"the planner answered on call {api.calls['planner']}")
    print(f"skipped: {', '.join(report.skipped)}")
    print(f"the crawl resumed at source {report.crawl_resumed_at}")
    print(f"fetches of each source: {[api.calls[source] for source in SOURCES]}")
    print(f"the large model failed {api.calls['large']} times; the {report.model} one wrote:")
    print(f"{report.path.name}: {report.path.read_text('utf-8')[:50]}...")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, MockApi() as api:
        threading.Thread(target=api.serve_forever, daemon=True).start()
        asyncio.run(main(Path(folder), api))
