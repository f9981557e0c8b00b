"""What an activity can do through `perdure.context()`."""

import asyncio
import time
from dataclasses import dataclass
from datetime import timedelta

import prometheus_client
import pytest

import perdure
from perdure import Worker
from tests.sdk.support import AT_ONCE, PATIENCE_SECONDS, described, run


@dataclass
class Progress:
    row: int


async def test_info_and_progress_reach_the_next_attempt(client):
    seen = []

    @perdure.activity(id="job", queue="exports", retry=AT_ONCE, start_to_close=90)
    def export() -> None:
        context = perdure.context()
        seen.append((context.info, context.heartbeat_details(Progress)))
        if len(seen) == 1:
            for row in range(1000):
                context.heartbeat(Progress(row))
        context.heartbeat()
        if len(seen) < 3:
            raise OSError("again")

    await run(client, export)
    await run(client, export)

    infos, details = zip(*seen, strict=True)
    assert details == (None, Progress(999), Progress(999), None)
    assert [info.attempt for info in infos] == [1, 2, 3, 1]
    assert [info.idempotency_key == infos[0].idempotency_key for info in infos] == [1, 1, 1, 0]
    info = infos[0]
    assert (info.id, info.type, info.queue, info.workflow_id) == ("job", "export", "exports", None)
    assert info.deadline - info.started_at == info.start_to_close == timedelta(seconds=90)


async def test_heartbeats_are_stored_while_the_loop_is_blocked(place, client):
    @perdure.activity(id="job")
    async def block() -> int:
        deadline = time.monotonic() + PATIENCE_SECONDS
        with place.connect_sync() as other:
            for step in (1, 2):
                perdure.context().heartbeat(step)
                while other.handle("job").describe().heartbeat_details != step:
                    assert time.monotonic() < deadline
                    time.sleep(0.02)
        return step

    assert await run(client, block) == 2


async def test_a_direct_call_has_a_stand_in_context():
    @perdure.activity
    def plain(number: int) -> tuple:
        context = perdure.context()
        context.heartbeat(number)
        return number, context.info.type, context.info.attempt, context.heartbeat_details(int)

    @perdure.activity
    async def outer() -> str:
        await asyncio.sleep(0)
        return perdure.context().info.type

    assert plain(4) == (4, "plain", 1, None)
    assert await outer() == "outer"
    with pytest.raises(RuntimeError, match="only inside an activity"):
        perdure.context()


async def test_metrics_are_tagged_with_the_activity(embedded):
    @perdure.activity
    async def measure() -> None:
        metrics = perdure.context().metrics
        metrics.count("test.rows", 2)
        metrics.count("test.rows")
        metrics.tagged(disk=1).gauge("test_free", 0.5)
        with metrics.timer("test_seconds"), pytest.raises(ValueError, match="already a counter"):
            metrics.gauge("test.rows", 1)

    await run(embedded, measure)

    value = prometheus_client.REGISTRY.get_sample_value
    tags = {"activity_type": "measure", "workflow_type": ""}
    assert value("test_rows_total", tags) == 3
    assert value("test_free", tags | {"disk": "1"}) == 0.5
    assert value("test_seconds_count", tags) == 1


def test_a_metric_keeps_a_thousand_sets_of_tags():
    @perdure.activity
    def visit() -> None:
        for user in [*range(1005), 0]:
            perdure.context().metrics.tagged(user=user).count("test_visits")

    visit()

    value = prometheus_client.REGISTRY.get_sample_value
    tags = {"activity_type": "visit", "workflow_type": ""}
    counts = [value("test_visits_total", tags | {"user": u}) for u in ("0", "1000", "(other)")]
    assert counts == [2, None, 5]


class Desk:
    def __init__(self):
        self.requests = asyncio.Queue()

    @perdure.activity(retry=AT_ONCE)
    async def approve(self, hold_slot: bool) -> str:
        context = perdure.context()
        completion = context.complete_later(hold_slot=hold_slot)
        assert (context.completes_later, context.holds_slot) == (True, hold_slot)
        self.requests.put_nowait((completion, context.task_token))
        return "ignored"


async def test_completing_later_frees_the_slot_and_outlives_the_worker(client):
    desk = Desk()
    async with Worker(client, [desk], concurrency=1):
        first = await client.start(desk.approve, False)
        _, token = await desk.requests.get()
        second = await client.start(desk.approve.options(id="second"), False)
        await desk.requests.get()

    await client.completion(token.decode()).complete("by token")
    await client.completion(id="second").complete("by id")

    assert (await first, await second) == ("by token", "by id")
    with pytest.raises(perdure.NotFound):
        await client.completion(token).complete("twice")
    with pytest.raises(perdure.InvalidArgument, match="token"):
        await client.completion(b"junk").complete()


@pytest.mark.parametrize("by", ["completion", "token"])
async def test_a_held_slot_is_free_once_the_activity_ends(client, by):
    desk = Desk()
    async with Worker(client, [desk], concurrency=1):
        first = await client.start(desk.approve, True)
        completion, token = await desk.requests.get()
        second = await client.start(desk.approve, True)
        await asyncio.sleep(0.1)
        assert (await second.describe()).state == "scheduled"

        await (completion if by == "completion" else client.completion(token)).complete("yes")

        assert await first == "yes"
        await described(second, state="started")


async def test_a_completion_reports_progress_failure_and_cancellation(client):
    desk = Desk()
    async with Worker(client, [desk]):
        handle = await client.start(desk.approve, False)
        completion, _ = await desk.requests.get()
        await completion.fail("nobody was in")
        completion, _ = await desk.requests.get()
        assert await completion.heartbeat("asked again") is None
        now = await handle.describe()
        assert (now.attempt, now.heartbeat_details) == (2, "asked again")

        await handle.cancel()
        assert await completion.heartbeat() == "cancel"
        await completion.cancelled("withdrawn")

    with pytest.raises(perdure.Cancelled) as caught:
        await handle
    assert caught.value.details == "withdrawn"
