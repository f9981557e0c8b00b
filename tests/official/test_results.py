"""Results, retries and timeouts."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

from temporalio import activity, exceptions
from temporalio.client import ActivityExecutionStatus
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError, TimeoutType

from tests.official.support import HOUR, MOMENT, echo, failure_of


@dataclass
class Size:
    width: int
    height: int


@activity.defn
async def rotate(size: Size) -> Size:
    return Size(size.height, size.width)


@activity.defn
async def succeed_on(attempt: int) -> int:
    if activity.info().attempt < attempt:
        raise ApplicationError(f"attempt {activity.info().attempt} failed", type="Flaky")
    return activity.info().attempt


async def test_result_comes_back_typed(queue):
    async with queue.worker(rotate):
        handle = await queue.start(rotate, Size(640, 480))

        assert await handle.result() == Size(480, 640)


async def test_void_result_ends_the_wait(queue):
    @activity.defn
    async def nothing() -> None: ...

    async with queue.worker(nothing):
        handle = await queue.start(nothing)

        assert await handle.result() is None


async def test_activity_knows_who_it_is(queue):
    seen = []

    @activity.defn
    async def introspect() -> None:
        seen.append(activity.info())

    handle = await queue.run(introspect)

    [info] = seen
    assert (info.activity_id, info.activity_run_id) == (handle.id, handle.run_id)
    assert (info.namespace, info.task_queue, info.attempt) == ("default", queue.name, 1)
    assert info.start_to_close_timeout == HOUR
    assert not info.in_workflow


async def test_failures_are_retried(queue):
    handle = await queue.run(succeed_on, 3)

    assert await handle.result() == 3


async def test_last_allowed_attempt_gives_the_failure(queue):
    policy = RetryPolicy(initial_interval=MOMENT, maximum_attempts=2)

    handle = await queue.run(succeed_on, 3, retry_policy=policy)

    assert (await failure_of(handle)).message == "attempt 2 failed"
    assert (await handle.describe()).status == ActivityExecutionStatus.FAILED


async def test_listed_error_type_is_not_retried(queue):
    policy = RetryPolicy(non_retryable_error_types=["Flaky"])

    handle = await queue.run(succeed_on, 2, retry_policy=policy)

    assert (await failure_of(handle)).message == "attempt 1 failed"


async def test_non_retryable_error_is_final_and_keeps_its_details(queue):
    @activity.defn
    async def charge() -> None:
        raise ApplicationError("declined", {"code": 51}, type="Card", non_retryable=True)

    handle = await queue.run(charge)

    error = await failure_of(handle)
    assert (error.message, error.type, error.details) == ("declined", "Card", ({"code": 51},))
    assert (await handle.describe()).attempt == 1


async def test_error_chooses_its_own_retry_delay(queue):
    handle = await queue.start(echo, "hi", retry_policy=RetryPolicy(initial_interval=HOUR))
    _, attempt = await queue.pick_up()

    await attempt.fail(ApplicationError("busy", next_retry_delay=MOMENT))

    task, _ = await queue.pick_up()
    assert (task.activity_id, task.attempt) == (handle.id, 2)


async def test_heartbeat_details_reach_the_next_attempt(queue):
    @activity.defn
    async def export() -> list[int]:
        if activity.info().attempt == 1:
            activity.heartbeat(400)
            raise ApplicationError("connection lost")
        return list(activity.info().heartbeat_details)

    handle = await queue.run(export)

    assert await handle.result() == [400]


async def test_heartbeat_details_reach_the_timeout_error(queue):
    @activity.defn
    async def stall() -> None:
        activity.heartbeat(400)
        await asyncio.Event().wait()

    once = RetryPolicy(maximum_attempts=1)
    handle = await queue.run(stall, heartbeat_timeout=timedelta(seconds=2), retry_policy=once)

    error = await failure_of(handle)
    assert error.type == TimeoutType.HEARTBEAT
    assert list(error.last_heartbeat_details) == [400]


async def test_attempt_that_overruns_is_retried(queue):
    await queue.start(echo, "hi", start_to_close_timeout=timedelta(milliseconds=300))
    await queue.pick_up()

    task, _ = await queue.pick_up()

    assert task.attempt == 2


async def test_activity_that_nobody_picks_up_times_out(queue):
    handle = await queue.start(echo, "hi", schedule_to_start_timeout=MOMENT)

    error = await failure_of(handle)
    assert isinstance(error, exceptions.TimeoutError)
    assert error.type == TimeoutType.SCHEDULE_TO_START
    assert (await handle.describe()).status == ActivityExecutionStatus.TIMED_OUT
