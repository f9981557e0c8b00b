"""Starts the jobs, kills their worker, shows them recover, and checks the results."""

import asyncio
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

import perdure
from perdure.cli.demo import jobs

_SITES = range(1, 7)
_TIME_LIMIT_SECONDS = 90


def run() -> None:
    """Run flaky jobs, kill their worker halfway, and watch them resume."""
    console = Console(highlight=False)
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn()
    with (
        tempfile.TemporaryDirectory() as folder,
        Progress(*columns, TextColumn("{task.fields[note]}"), console=console) as bars,
    ):
        try:
            problems = asyncio.run(asyncio.wait_for(_play(Path(folder), bars), _TIME_LIMIT_SECONDS))
        except TimeoutError:
            problems = ["the jobs did not finish", (Path(folder) / "workers.log").read_text()]
    if problems:
        sys.exit("The demo failed: " + "\n".join(problems))
    console.print("[green]Every result is right, and every job resumed from its checkpoint.")
    console.print("[green]The workflow went on from its last step, and repeated no finished one.")


async def _play(folder: Path, bars: Progress) -> list[str]:
    say = bars.console.print
    async with perdure.connect(folder / "demo.db") as client:
        handles = [await client.start(jobs.crawl.options(id=f"site-{n}"), n) for n in _SITES]
        say(f"Started {len(handles)} crawls on one SQLite file. Half of the sites are flaky.")
        book = await client.start(jobs.book.options(id="book"))
        say(f"Started a workflow that writes {jobs.CHAPTERS} chapters, one after another.")
        halfway, has_chapter = asyncio.Event(), asyncio.Event()
        following = asyncio.gather(
            *(_follow(handle, bars, halfway) for handle in handles),
            _follow_book(book, bars, has_chapter),
        )
        with _worker(folder) as first:
            await halfway.wait()
            await has_chapter.wait()
            first.kill()
            say(f"[red]Killed the worker (process {first.pid}) with SIGKILL.")
        with _worker(folder) as second:
            say("Started another. It takes over when the dead worker's lease lapses, within 10 s.")
            await following
        checks = [await _check(site, handle) for site, handle in zip(_SITES, handles, strict=True)]
        writers = await book
        if writers != sorted(writers, key=[first.pid, second.pid].index) or writers[0] != first.pid:
            checks.append(f"the workflow did not keep the first worker's chapters: {writers}")
    return [problem for problem in checks if problem]


@contextmanager
def _worker(folder: Path) -> Iterator["subprocess.Popen[bytes]"]:
    command = [sys.executable, "-m", "perdure", "worker", jobs.__name__, "--db", "demo.db"]
    with (
        (folder / "workers.log").open("a") as log,
        subprocess.Popen([*command, "--grace", "0"], cwd=folder, stderr=log) as worker,
    ):
        try:
            yield worker
        finally:
            worker.terminate()


async def _follow(
    handle: perdure.Handle[jobs.Progress], bars: Progress, halfway: asyncio.Event
) -> None:
    bar = bars.add_task(handle.id, total=jobs.PAGES, note="waiting")
    attempt = 1
    async for now in handle.watch():
        pages = (now.heartbeat_details or {}).get("pages", 0)
        if now.attempt > attempt:
            attempt = now.attempt
            error = escape(now.last_error or "")
            bars.console.print(f"[yellow]{now.id}[/]: {error}; resuming at page {pages}")
        if now.status is perdure.Status.COMPLETED:
            bars.update(bar, completed=jobs.PAGES, note=f"[green]done on attempt {attempt}")
        else:
            bars.update(bar, completed=pages, note=f"attempt {attempt}, {now.state}")
        if pages >= jobs.PAGES // 2:
            halfway.set()


async def _follow_book(
    handle: perdure.Handle[list[int]], bars: Progress, has_chapter: asyncio.Event
) -> None:
    bar = bars.add_task(handle.id, total=jobs.CHAPTERS, note="waiting")
    async for now in handle.watch():
        if now.status is perdure.Status.COMPLETED:
            bars.update(bar, completed=jobs.CHAPTERS, note="[green]done")
        for step in now.activities:
            bars.update(bar, completed=int(step.id) - 1, note=f"workflow, at step {step.id}")
            if int(step.id) > 1:
                has_chapter.set()


async def _check(site: int, handle: perdure.Handle[jobs.Progress]) -> str | None:
    result = await handle
    expected = sum(jobs.words_on(site, page) for page in range(jobs.PAGES))
    if result.words != expected:
        return f"{handle.id} counted {result.words} words, not {expected}"
    if not result.resumed_at:
        return f"{handle.id} did not resume from a checkpoint"
    return None
