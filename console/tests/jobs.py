"""What the browser tests' worker runs."""

import asyncio
import contextlib
import json
import logging
from pathlib import Path
from typing import Any

import perdure
from perdure.contrib.agents import Entry, approving, conversation, tokens

PATIENT = perdure.Retry(initial=0.01, backoff=100_000, max_interval=3600)  # twice, then in an hour


def read_rates(path):
    return json.loads(Path(path).read_text())


@perdure.activity(retry=PATIENT)
async def convert(path: str) -> int:
    return read_rates(path)["eur"]


@perdure.activity(retry=PATIENT)
async def complain(text: str) -> None:
    raise ValueError(text)


@perdure.activity
async def echo(value):
    return value


@perdure.activity
async def transcribe() -> None:
    pass


@perdure.activity(heartbeat=60)
async def export() -> None:
    while True:
        perdure.context().heartbeat({"done": 3, "total": 4})
        await asyncio.sleep(0.2)


@perdure.activity(retry=perdure.Retry(initial=0.01))
async def reserve(item: str) -> str:
    if perdure.context().info.attempt < 3:
        raise TimeoutError("the warehouse is busy")
    return f"{item} is reserved"


approved = perdure.Signal[str]("approved")
stage = perdure.Query[str]("stage")
double = perdure.Update[int, int]("double")


@perdure.workflow
async def ship(item: str) -> str:
    return await perdure.run(echo, f"{item} is shipped")


@perdure.workflow
async def order(item: str) -> str:
    stage.handle(lambda: "awaiting approval")
    double.handle(lambda number: 2 * number)
    await perdure.run(reserve, item)
    approver = await approved.receive()
    await perdure.sleep(0.01)
    return f"{await perdure.run(ship, item)} by {approver}"


@perdure.workflow
async def invoice(path: str) -> int:
    return await perdure.run(convert, path)


@perdure.workflow
async def settle(path: str, refunds: bool) -> int:
    await perdure.run(echo, "kept")
    try:
        return await perdure.run(convert.options(retry=perdure.Retry(max_attempts=1)), path)
    except perdure.Failed:
        if refunds:
            await perdure.run(transcribe)
        raise


@perdure.workflow
async def protest(text: str) -> None:
    await perdure.run(echo, text)
    raise perdure.Fail(text)


@perdure.workflow
async def buggy() -> int:
    return {}["missing"]


@perdure.workflow
async def fan_out(rounds: int) -> str:
    for _ in range(rounds):
        await asyncio.gather(*(perdure.run(echo, n) for n in range(50)))
    return await perdure.run(reserve, "the last one")


@perdure.activity(
    start_to_close=42, limit=perdure.Limit(concurrent=2, name="scales"), queue="scales"
)
async def weigh(grams) -> str:
    return repr(grams)


@perdure.activity(retry=perdure.Retry(max_attempts=1))
async def load(path: str) -> int:
    return read_rates(path)["eur"]


@perdure.activity(retry=PATIENT)
async def sync(kind: str) -> None:
    raise {"key": KeyError, "os": OSError}[kind]("no")


count = perdure.Signal[int]("count")


@perdure.workflow
async def counter() -> int:
    return await count.receive()


@perdure.workflow
async def impatient() -> None:
    await perdure.run(echo, "quick")
    with contextlib.suppress(perdure.TimedOut):
        await perdure.run(counter.options(start_to_close=1))


@perdure.activity
async def bulky() -> str:
    return "x" * 3_000_000


@perdure.workflow
async def hoard() -> int:
    return await perdure.run(echo, len(await perdure.run(bulky)))


words = perdure.Stream[str]("words")
go_on = perdure.Signal[None]("go_on")


@perdure.activity
async def page_someone(failure: perdure.Failure) -> None: ...


@perdure.activity(on_failure=page_someone)
async def grade(essay: int, remark: str = "") -> int:
    if essay == 7:
        words.write(remark)
        logging.getLogger("grading").warning("cannot read %s", remark)
        raise perdure.Fail("illegible", retry=False)
    return essay


@perdure.workflow
async def grade_all(count: int) -> None:
    words.write("so far ")
    await perdure.map(grade, range(count), return_exceptions=True)
    await perdure.run(grade, -1)
    await go_on.receive()
    words.write("so good")


@perdure.activity
async def half_answer(text: str) -> None:
    tokens.write(text if perdure.context().info.attempt > 1 else "broken")
    if perdure.context().info.attempt == 1:
        raise perdure.Fail("cut", retry_after=0.01)


@perdure.workflow
async def support_chat(text: str) -> list[Any]:
    """What an adapter writes, without the seconds that a framework takes to load."""
    conversation.write(Entry("user", "support", text))
    conversation.write(Entry("model", "support", "Sure", "mock", "", "", 1200, 34, 1.5))
    await perdure.run(half_answer, "So far")
    decisions = [await approving.ask("support", "refund", text) for _ in range(2)]
    return [[one.approved, one.reason] for one in decisions]
