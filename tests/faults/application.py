"""A batch that uses what real applications do. Its items note each run in a file."""

import contextvars
import logging
import os

import perdure

ITEMS = 1500
tenant = contextvars.ContextVar[str]("tenant")
done = perdure.Stream[int]("done")
log = logging.getLogger("application")


@perdure.activity
async def on_failure(failure: perdure.Failure) -> str:
    return f"{tenant.get()} {failure.arguments['number']}"


@perdure.activity(
    on_failure=on_failure,
    limit=perdure.Limit(concurrent=20, rate=1000, cost=lambda number: 3),
    retry=perdure.Retry(initial=0, max_attempts=None),
    fairness_key="batch",
)
async def item(number: int) -> int:
    with open(os.environ["RUNS_FILE"], "a") as runs:
        print(number, file=runs)
    done.write(number)
    log.info("item %d", number)
    perdure.context().spend(2)
    if number % 100 == 99:
        raise perdure.Fail("no", retry=False)
    return number


@perdure.activity
async def count(conversation: list[str]) -> int:
    return len(conversation)


@perdure.workflow
async def batch() -> int:
    found = await perdure.map(item, range(ITEMS), return_exceptions=True)
    done.write(-1)
    return sum(one for one in found if isinstance(one, int))


@perdure.workflow
async def chat() -> int:
    conversation: list[str] = []
    for turn in range(60):
        conversation.append(perdure.random().randbytes(1000).hex())
        assert await perdure.run(count, conversation) == turn + 1
        perdure.set_memo(turn=turn)
        await perdure.sleep(0.05)
    return len(conversation)


@perdure.activity(schedule=perdure.Schedule("tick", every=1, overlap="allow_all"))
async def tick() -> None: ...
