"""What real applications lean on: streams, map, growing values and start_many.

    python -m benchmarks.applications [NAME ...] [--places PLACE ...]

`benchmarks/run streams` has the peers' figures for streams.
"""

import argparse
import asyncio
import base64
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import perdure
from benchmarks.postgres_server import postgres_server
from benchmarks.processes import HOST, free_port, serving
from perdure.protocol.insight import GetStorage

ITEMS = 100_000
WRITERS = 200
CHUNKS = 300  # of each writer
TICKS = 300
TURNS = 600

tokens = perdure.Stream[str]("tokens")
TOTAL = perdure.Query[int]("total")
ticks = perdure.Stream[float]("ticks")


@perdure.activity
async def tick() -> None:
    await asyncio.sleep(1)  # for the reader to start
    for _ in range(TICKS):
        ticks.write(time.monotonic())
        await asyncio.sleep(0.02)


@perdure.activity
async def talk(count: int) -> None:
    for number in range(count):
        tokens.write(f"token {number}")
        await asyncio.sleep(0)


@perdure.activity
async def same(number: int) -> int:
    return number


@perdure.workflow
async def mapped(count: int) -> int:
    total = sum(await perdure.map(same, range(count)))
    TOTAL.handle(lambda: total)
    return total


@perdure.activity
async def reply(conversation: list[dict[str, str]]) -> str:
    """Random text, which compresses less than any language does."""
    return base64.b64encode(random.Random(len(conversation)).randbytes(1536)).decode()


@perdure.workflow
async def chat(turns: int) -> int:
    conversation: list[dict[str, str]] = []
    for _ in range(turns):
        conversation.append({"role": "assistant", "text": await perdure.run(reply, conversation)})
    TOTAL.handle(lambda: len(conversation))
    return len(conversation)


async def timed(work) -> float:
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def cold_replay(client: perdure.Client, handle: perdure.Handle, workflow) -> float:
    async with perdure.Worker(client, [workflow]):
        return await timed(handle.query(TOTAL))


async def latency(client: perdure.Client, url: str) -> str:
    command = [sys.executable, "-m", "benchmarks.applications", "--inside", "read", url]
    async with perdure.Worker(client, [tick]):
        await client.start(tick.options(id="ticking", delay=1))
        reader = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
        return (await reader.communicate())[0].decode().strip()


async def read(client: perdure.Client, url: str) -> str:
    lags = [time.monotonic() - one.value async for one in client.handle("ticking").stream(ticks)]
    assert len(lags) == TICKS
    return describe_lags(lags)


def describe_lags(lags: list[float]) -> str:
    percentiles = statistics.quantiles(lags, n=100)
    return f"p50 {percentiles[49] * 1000:.1f} ms, p99 {percentiles[98] * 1000:.1f} ms"


async def chunks(client: perdure.Client, url: str) -> str:
    async def one() -> None:
        handle = await client.start(talk, CHUNKS)
        got = [chunk.value async for chunk in handle.stream(tokens)]
        assert got == [f"token {number}" for number in range(CHUNKS)]

    async with perdure.Worker(client, [talk], concurrency=WRITERS):
        seconds = await timed(asyncio.gather(*(one() for _ in range(WRITERS))))
    return f"{WRITERS * CHUNKS / seconds:,.0f} a second"


async def map_(client: perdure.Client, url: str) -> str:
    numbers = iter(range(ITEMS // 4))

    async def caller() -> None:
        for number in numbers:
            assert await client.run(same, number) == number

    async with perdure.Worker(client, [mapped, same]):
        jobs = ITEMS // 4 / await timed(asyncio.gather(*(caller() for _ in range(100))))
        handle = await client.start(mapped, ITEMS)
        rate = ITEMS / await timed(handle)
        assert await handle == sum(range(ITEMS))
    replay = await cold_replay(client, handle, mapped)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{rate:,.0f} a second, {rate / jobs:.0%} of jobs; replay {replay:.1f} s; {peak:.0f} MB"


async def chat_(client: perdure.Client, url: str) -> str:
    async with perdure.Worker(client, [chat, reply]):
        seconds = await timed(handle := await client.start(chat, TURNS))
    size = (await client._connection.call(GetStorage())).bytes
    replay = await cold_replay(client, handle, chat)
    return f"{size / 1e6:.1f} MB; {seconds / TURNS * 1000:.1f} ms a turn; replay {replay:.1f} s"


async def start_many(client: perdure.Client, url: str) -> str:
    many = await timed(client.start_many(same, range(ITEMS)))
    began = time.perf_counter()
    await asyncio.gather(*(client.start(same, number) for number in range(ITEMS)))
    return f"{ITEMS / many:,.0f} a second, {(time.perf_counter() - began) / many:.1f}x a gather"


MEASURES = {
    "latency": latency,
    "chunks": chunks,
    "map": map_,
    "chat": chat_,
    "start_many": start_many,
}
PLACES = ("sqlite", "postgres", "served", "served-postgres")


async def inside(name: str, url: str) -> None:
    async with perdure.connect(url) as client:
        print(await (MEASURES | {"read": read})[name](client, url))


def open_place(stack: ExitStack, place: str) -> str:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    url = str(folder / "perdure.db")
    if place.endswith("postgres"):
        url, _ = stack.enter_context(postgres_server(folder))
    if not place.startswith("served"):
        return url
    port = free_port()
    command = [sys.executable, "-m", "perdure", "serve", "--db", url, "--port", port]
    stack.enter_context(serving([*command, "--http-port", free_port()], port))
    return f"grpc://{HOST}:{port}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(MEASURES))
    parser.add_argument("--places", nargs="*", choices=PLACES, default=PLACES)
    parser.add_argument("--inside", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.inside:
        asyncio.run(inside(*given.inside))
        return
    for name in given.names:
        for place in given.places:
            with ExitStack() as stack:
                url = open_place(stack, place)
                print(f"{name}, {place}: ", end="", flush=True)
                subprocess.run(
                    [sys.executable, "-m", __spec__.name, "--inside", name, url], check=True
                )


if __name__ == "__main__":
    main()
