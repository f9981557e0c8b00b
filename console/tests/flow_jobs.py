"""The activities that the designer's tests draw flows from."""

import asyncio
from pathlib import Path

import perdure


@perdure.activity
async def price(item: str) -> dict[str, int]:
    if perdure.context().info.attempt < 3:
        raise ConnectionError("the shop is busy")
    return {"cents": 100 * len(item)}


@perdure.activity
async def mail(text: str) -> str:
    """The first attempt never ends, so that a test can kill its worker."""
    if (attempt := perdure.context().info.attempt) == 1:
        await asyncio.Event().wait()
    return f"sent {text} on attempt {attempt}"


@perdure.activity
async def charge(cents: int) -> str:
    raise perdure.Fail(f"{cents} is too much", type="Declined")


@perdure.activity
async def touch(path: str) -> None:
    Path(path).touch()
