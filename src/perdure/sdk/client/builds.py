"""Builds and workers, as a client sees them."""

import asyncio
from dataclasses import dataclass
from datetime import datetime

from perdure.protocol import builds
from perdure.sdk.client.connection import Connection
from perdure.sdk.durations import optional_datetime, to_datetime

_PAUSE_SECONDS = 0.25


@dataclass(frozen=True)
class BuildInfo:
    name: str
    created_at: datetime | None
    workers: int
    open_runs: int  # that are on it, since no better build has replayed them
    queues: tuple[str, ...]
    is_current: bool  # new work goes to it first
    is_promoted: bool  # since an operator chose it
    percent: float | None  # of a ramp
    is_retiring: bool
    is_needed: bool  # some open work is not known to be able to go on elsewhere

    @classmethod
    def of(cls, one: builds.BuildInfo) -> "BuildInfo":
        about = one.name, optional_datetime(one.created_at), one.workers, one.open_runs
        choices = one.is_current, one.is_promoted, one.percent, one.is_retiring
        return cls(*about, tuple(one.queues), *choices, bool(one.open_runs or one.is_sole_worker))


@dataclass(frozen=True)
class WorkerInfo:
    identity: str
    build: str
    sdk: str
    queues: tuple[str, ...]
    names: tuple[str, ...]  # of its activities and workflows, if it is on Perdure's SDK
    used_slots: int
    slots: int
    started_at: datetime | None
    seen_at: datetime

    @classmethod
    def of(cls, one: builds.WorkerInfo) -> "WorkerInfo":
        return cls(
            one.identity,
            one.build,
            one.sdk,
            tuple(queue.name for queue in one.queues),
            tuple(sorted({n for queue in one.queues for n in queue.activities + queue.workflows})),
            sum(queue.used_slots for queue in one.queues),
            sum(queue.slots for queue in one.queues),
            optional_datetime(one.started_at),
            to_datetime(one.seen_at),
        )


async def retire(connection: Connection, name: str, seconds: float | None) -> None:
    why = "the engine has not answered"
    try:
        async with asyncio.timeout(seconds):
            while True:
                if not (why := await _why_needed(connection, name)):
                    return
                await asyncio.sleep(_PAUSE_SECONDS)
    except TimeoutError:
        raise TimeoutError(f"the build {name} is still needed: {why}") from None


async def _why_needed(connection: Connection, name: str) -> str:
    now = await connection.call(builds.RetireBuild(connection.namespace, name))
    if now.is_current:
        return "it is current or ramping, so it still gets new work; promote another build"
    if now.has_runs:
        return "open runs are on it"
    listed = await connection.call(builds.ListBuilds(connection.namespace))
    if any(one.name == name and (one.is_sole_worker or one.open_runs) for one in listed.entries):
        return "open work needs a function that no other build has"
    return ""
