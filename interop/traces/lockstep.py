"""Plays each trace on two servers, a step at a time, and collects their differences."""

import asyncio
import uuid
from collections.abc import Iterable, Sequence
from datetime import timedelta

import grpc

from interop.traces import versions
from interop.traces.player import Player
from interop.traces.report import Trace
from interop.traces.steps import WAIT, Author, Step
from interop.traces.timers import SHORT, TooSlow

STEPS_PER_TRACE = 20
TRACES_AT_ONCE = 100
# Most traces are sitting out a timer. Few may be busy, so that their steps stay quick.
BUSY_AT_ONCE = 8
# Once one of these differs, later steps would only echo the difference.
STATE = {f"describe.info.{name}" for name in ("run_id", "status", "run_state", "attempt")}


async def differing_traces(
    reference: str,
    subject: str,
    seeds: Iterable[int],
    tamper: Sequence[grpc.aio.ClientInterceptor] = (),
) -> list[Trace]:
    """Takes two server addresses. `tamper` alters the subject's calls, to test the comparison."""
    admitted, busy = asyncio.Semaphore(TRACES_AT_ONCE), asyncio.Semaphore(BUSY_AT_ONCE)

    async def play_patiently(seed: int) -> Trace:
        async with admitted:
            for short in SHORT:
                trace = Trace(seed)
                try:
                    async with busy:
                        await _play(trace, [to_reference, to_subject], short, busy)
                    break
                except TooSlow as reason:
                    trace.differ("never finished", str(reason))
            return trace

    async with (
        grpc.aio.insecure_channel(reference) as to_reference,
        grpc.aio.insecure_channel(subject, interceptors=tamper) as to_subject,
    ):
        traces = await asyncio.gather(*map(play_patiently, seeds))
    return [trace for trace in traces if trace.differing]


async def _play(
    trace: Trace, channels: list[grpc.aio.Channel], short: timedelta, busy: asyncio.Semaphore
) -> None:
    name = f"seed-{trace.seed}-{uuid.uuid4().hex[:8]}"
    author = Author(trace.seed, name, short)
    players = [Player(channel, name, short.total_seconds()) for channel in channels]
    for number in range(1, STEPS_PER_TRACE + 1):
        step = _next_step(author, players[0])
        if blocks := players[0].blocks(step):
            busy.release()
        try:
            facts = await asyncio.gather(*(player.take(step) for player in players))
        finally:
            if blocks:
                await busy.acquire()
        trace.record(number, step, *facts, versions.is_masked)
        if trace.differing.keys() & STATE:
            return


def _next_step(author: Author, reference: Player) -> Step:
    while True:
        step = author.draw(reference.info, reference.ready, reference.timer is not None)
        outlasts_timer = reference.timer and reference.blocks(step) and step.method != WAIT
        if not outlasts_timer and not versions.is_avoided(step, reference.info):
            return step
