"""A slow, flaky job that keeps its place, and a workflow that keeps its own."""

import asyncio
import os
from dataclasses import dataclass

import perdure

PAGES = 40
SECONDS_A_PAGE = 0.1
CHAPTERS = 8


@dataclass
class Progress:
    pages: int = 0
    words: int = 0
    resumed_at: int = 0


def words_on(site: int, page: int) -> int:
    return (site * 7919 + page * 104_729) % 500


@perdure.activity(start_to_close=60, retry=perdure.Retry(initial=0.3))
async def crawl(site: int) -> Progress:
    context = perdure.context()
    progress = context.heartbeat_details(Progress) or Progress()
    progress.resumed_at = progress.pages
    while progress.pages < PAGES:
        if site % 2 and context.info.attempt == 1 and progress.pages == 3 + site:
            raise ConnectionError("503 Service Unavailable")
        await asyncio.sleep(SECONDS_A_PAGE)
        progress.words += words_on(site, progress.pages)
        progress.pages += 1
        context.heartbeat(progress)
    return progress


@perdure.activity
async def write_chapter(number: int) -> int:
    """Gives the id of the process that wrote it."""
    await asyncio.sleep(SECONDS_A_PAGE * PAGES / CHAPTERS)
    return os.getpid()


@perdure.workflow
async def book() -> list[int]:
    return [await perdure.run(write_chapter, number) for number in range(CHAPTERS)]
