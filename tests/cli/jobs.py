"""What the commands' tests run."""

from pathlib import Path
from typing import Any

import perdure

APPROVE = perdure.Signal[str]("approve")
TOTAL = perdure.Query[int]("total")
ADD = perdure.Update[int, int]("add")


@perdure.activity
async def echo(*values: Any) -> list[Any]:
    return list(values)


@perdure.activity
async def broken(message: str) -> None:
    raise ValueError(message)


@perdure.activity
async def handed_over() -> None:
    perdure.context().complete_later()


@perdure.workflow
async def order(total: int) -> str:
    def add(amount: int) -> int:
        nonlocal total
        total += amount
        return total

    TOTAL.handle(lambda: total)
    ADD.handle(add)
    who = await APPROVE.receive()
    await perdure.run(echo, who)
    return f"{who} approved {total}"


@perdure.workflow
async def stranded() -> Any:
    return await perdure.run(echo.options(id="step", queue="nowhere"))


@perdure.activity
def read(path: str) -> str:
    if not Path(path).exists():
        raise perdure.Fail(f"{path} is missing", retry=False)
    return Path(path).read_text()


@perdure.workflow
async def load(path: str) -> str:
    return await perdure.run(read, path)


@perdure.activity
async def recite(*lines: str) -> None:
    for line in lines:
        perdure.Stream[str]("lines").write(line)
