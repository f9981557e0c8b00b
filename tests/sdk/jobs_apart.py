"""Activities that a process can import, for every executor."""

import contextvars
import logging

import perdure
from tests.sdk.support import ONCE

tenant = contextvars.ContextVar[str]("tenant")
numbers = perdure.Stream[int]("numbers")
log = logging.getLogger("shop")


class Refused(Exception):
    def __init__(self, code: int, who: str) -> None:
        super().__init__(f"{code} for {who}")


def _work(count: int) -> str:
    for number in range(count):
        numbers.write(number)
    log.debug("not kept")
    log.info("wrote %d", count)
    if count < 0:
        raise Refused(403, tenant.get())
    return tenant.get("nobody")


@perdure.activity(retry=ONCE)
async def on_loop(count: int, unit: str = "m") -> str:
    return _work(count)


@perdure.activity(retry=ONCE)
def in_thread(count: int, unit: str = "m") -> str:
    return _work(count)


@perdure.activity(retry=ONCE, executor="process")
def in_process(count: int, unit: str = "m") -> str:
    return _work(count)


EXECUTORS = [on_loop, in_thread, in_process]
