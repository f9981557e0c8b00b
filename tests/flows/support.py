"""Activities for flows to call, and short ways to write, check and run a flow."""

import asyncio
import itertools
import json
from dataclasses import dataclass
from typing import Any

import perdure
from perdure.flows import checks, contracts, reading
from perdure.protocol import flows
from perdure.sdk.worker import catalogue
from perdure.sdk.worker.contracts import describe_all
from tests.sdk.support import PATIENCE_SECONDS

_numbers = itertools.count()


@dataclass
class Order:
    item: str
    count: int


class Jobs:
    def __init__(self):
        self.log = []
        self.gate = asyncio.Event()
        self.running = self.most_running = 0

    @perdure.activity
    async def echo(self, value: Any) -> Any:
        self.log.append(value)
        return value

    @perdure.activity
    async def refuse(self, why: str) -> str:
        self.log.append(why)
        raise perdure.Fail(why, type="Refused")

    @perdure.activity
    async def held(self, value: Any) -> Any:
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        await self.gate.wait()
        self.running -= 1
        return value

    @perdure.activity(queue="orders", start_to_close=5)
    async def order(self, item: str, count: int = 2, *, note: str = "none") -> Order:
        """Place an order."""
        return Order(f"{item}, {note}", count)

    @perdure.activity
    async def ship(self, order: Order, tags: list[str] | None = None) -> bool:
        return order.count > 0


KNOWN = describe_all(catalogue.read([Jobs()]).activities)


def step(type, id=None, **fields):
    return {"type": type, "id": id or f"s{next(_numbers)}", **fields}


def call(activity, id=None, into=None, **fields):
    return step(
        "call", id, activity=activity, **fields | ({"output": {into: "result"}} if into else {})
    )


def echo(value, id=None, **fields):
    return call("echo", id, input={"value": value}, **fields)


def start(activity, handle, value="1", **fields):
    return call(activity, input={"value": value}, mode="async", handle=handle, **fields)


def assign(variable, value, id=None, **fields):
    return step("assign", id, variable=variable, value=value, **fields)


def give(value, id=None):
    return step("return", id, value=value)


def document(*steps, name="test", **fields):
    return json.dumps({"format": 1, "name": name, "steps": steps, **fields})


def analysed(text):
    flow = reading.read(text)
    bound = contracts.bind(flow, KNOWN, {})
    return checks.check(flow, bound, known=[known.name for known in KNOWN]), bound


def problems(*steps, **fields):
    return [str(problem) for problem in analysed(document(*steps, **fields))[0].problems]


async def send(client, kind, *fields, **named):
    return await client._connection.call(kind(client.namespace, *fields, **named))


async def begin(client, name="test", version=0, **inputs):
    id = f"run{next(_numbers)}"
    await send(client, flows.StartFlow, name, id, json.dumps(inputs), version)
    return client.handle(id)


async def run(client, *steps, given=None, **fields):
    await send(client, flows.PublishFlow, document(*steps, **fields))
    async with asyncio.timeout(PATIENCE_SECONDS):
        return await (await begin(client, **given or {}))
