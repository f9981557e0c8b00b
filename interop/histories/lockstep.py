"""Plays each trace on two servers, a step at a time, and collects their differences."""

import asyncio
import contextlib
import uuid
from collections.abc import Iterable, Sequence

import grpc
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, OperatorServiceStub

from interop.histories import allowed
from interop.histories.author import Author
from interop.histories.commands import KEYWORDS
from interop.histories.player import Player
from interop.traces.facts import Facts
from interop.traces.report import Trace

TRACES_AT_ONCE = 16
PAUSE_SECONDS = (1, 2)
# Once one of these differs, later steps would only echo the difference.
STATE = (".outline", "reply.code", ".status", ".state", ".attempt")


async def differing_traces(
    reference: str,
    subject: str,
    seeds: Iterable[int],
    tamper: Sequence[grpc.aio.ClientInterceptor] = (),
    length: int = 30,
) -> list[Trace]:
    """Takes two server addresses. `tamper` alters the subject's calls, to test the comparison."""
    admitted = asyncio.Semaphore(TRACES_AT_ONCE)

    async def play_patiently(seed: int) -> Trace:
        async with admitted:
            for pause in PAUSE_SECONDS:
                if not (trace := await _play(seed, length, channels, pause)).differing:
                    break
            return trace

    async with (
        grpc.aio.insecure_channel(reference) as to_reference,
        grpc.aio.insecure_channel(subject, interceptors=tamper) as to_subject,
    ):
        channels = [to_reference, to_subject]
        await asyncio.gather(*map(_register_keywords, channels))
        traces = await asyncio.gather(*map(play_patiently, seeds))
    return [trace for trace in traces if trace.differing]


async def _register_keywords(channel: grpc.aio.Channel) -> None:
    keywords = dict.fromkeys(KEYWORDS, IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD)
    request = AddSearchAttributesRequest(namespace="default", search_attributes=keywords)
    await OperatorServiceStub(channel).AddSearchAttributes(request)


async def _play(seed: int, length: int, channels: list[grpc.aio.Channel], pause: float) -> Trace:
    prefix = uuid.uuid4().hex[:6]
    workflows = [f"{prefix}-{name}" for name in "xyz"]
    trace, author = Trace(seed), Author(seed, workflows)
    with contextlib.ExitStack() as stack:
        players = [
            stack.enter_context(contextlib.closing(Player(channel, workflows, pause)))
            for channel in channels
        ]
        for number in range(1, length + 1):
            step = author.draw(players[0])
            facts = await asyncio.gather(*(player.take(step) for player in players))
            trace.record(number, step, *_gravest(*facts), allowed.is_masked)
            if any(kind.endswith(STATE) for kind in trace.differing):
                break
    return trace


def _gravest(reference: Facts, subject: Facts) -> list[Facts]:
    """Leaves out the details when the two servers did different things altogether."""
    paths = {path for path in reference | subject if path.endswith(STATE[:2])}
    if all(reference.get(path) == subject.get(path) for path in paths):
        return [reference, subject]
    return [{path: facts.get(path) for path in paths} for facts in (reference, subject)]
