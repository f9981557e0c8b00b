"""Pausing, unpausing, resetting and changing the options of an open activity."""

import pytest
from temporalio.api.workflowservice.v1 import ResetActivityExecutionRequest
from temporalio.client import (
    ActivityExecutionStatus,
    ActivityOptionsKeys,
    AsyncActivityCancelledError,
    PendingActivityState,
)
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError, TimeoutType
from temporalio.service import RPCStatusCode

from tests.official.support import HOUR, MOMENT, QUICK_RETRIES, Queue, echo, failure_of, refused


async def reset(client, handle, **flags):
    request = ResetActivityExecutionRequest(namespace="default", activity_id=handle.id, **flags)
    await client.workflow_service.reset_activity_execution(request)


async def heartbeat_flags(attempt):
    with pytest.raises(AsyncActivityCancelledError) as caught:
        await attempt.heartbeat()
    return caught.value.details


@pytest.fixture
async def backing_off(queue):
    """An activity that has heartbeated and failed, and whose retry is an hour away."""
    handle = await queue.start(echo, "hi", retry_policy=RetryPolicy(initial_interval=HOUR))
    _, attempt = await queue.pick_up()
    await attempt.heartbeat(400)
    await attempt.fail(ApplicationError("flaky"))
    return handle


async def test_paused_activity_is_passed_over_until_unpaused(queue):
    paused = await queue.start(echo, "paused")
    await paused.pause(reason="maintenance")

    await queue.run(echo, "later")
    assert (await paused.describe()).status == ActivityExecutionStatus.PAUSED

    await paused.unpause()
    async with queue.worker(echo):
        assert await paused.result() == "paused"


async def test_pause_of_a_running_attempt_takes_effect_when_it_fails(queue):
    handle = await queue.start(echo, "hi")
    _, attempt = await queue.pick_up()

    await handle.pause()
    assert (await handle.describe()).run_state == PendingActivityState.PAUSE_REQUESTED
    assert (await heartbeat_flags(attempt)).paused
    await attempt.fail(ApplicationError("stopping"))

    described = await handle.describe()
    assert (described.status, described.attempt) == (ActivityExecutionStatus.PAUSED, 2)


async def test_pause_and_unpause_need_the_other_state(queue):
    handle = await queue.start(echo, "hi")

    with refused(RPCStatusCode.FAILED_PRECONDITION):
        await handle.unpause()
    await handle.pause()
    with refused(RPCStatusCode.FAILED_PRECONDITION):
        await handle.pause()


@pytest.mark.parametrize("forget", [False, True])
async def test_reset_drops_the_backoff_and_the_attempt_count(client, queue, backing_off, forget):
    await reset(client, backing_off, reset_heartbeat=forget)

    task, _ = await queue.pick_up()
    assert task.attempt == 1
    assert [detail.data for detail in task.heartbeat_details.payloads] == (
        [] if forget else [b"400"]
    )


async def test_reset_of_a_running_attempt_outlives_a_final_failure(client, queue):
    handle = await queue.start(echo, "hi")
    _, before = await queue.pick_up()

    await reset(client, handle)
    assert (await heartbeat_flags(before)).reset
    await before.fail(ApplicationError("stopping", non_retryable=True))

    task, _ = await queue.pick_up()
    assert task.attempt == 1
    with refused(RPCStatusCode.NOT_FOUND):
        await before.complete("same attempt number, earlier pickup")


async def test_new_retry_policy_shortens_a_pending_backoff(queue, backing_off):
    await backing_off.update_options([ActivityOptionsKeys.retry_policy.value_set(QUICK_RETRIES)])

    task, _ = await queue.pick_up()
    assert task.attempt == 2


async def test_new_timeout_moves_the_timer(queue):
    handle = await queue.start(echo, "hi")

    await handle.update_options([ActivityOptionsKeys.schedule_to_start_timeout.value_set(MOMENT)])

    assert (await failure_of(handle)).type == TimeoutType.SCHEDULE_TO_START


async def test_activity_moves_to_another_queue(client, queue):
    handle = await queue.start(echo, "hi")
    other = Queue(client)

    await handle.update_options([ActivityOptionsKeys.task_queue.value_set(other.name)])

    async with other.worker(echo):
        assert await handle.result() == "hi"


async def test_original_options_are_restored(queue):
    handle = await queue.start(echo, "hi", start_to_close_timeout=HOUR)
    longer = ActivityOptionsKeys.start_to_close_timeout.value_set(2 * HOUR)

    assert (await handle.update_options([longer])).start_to_close_timeout == 2 * HOUR
    assert (await handle.restore_original_options()).start_to_close_timeout == HOUR
    assert (await handle.describe()).start_to_close_timeout == HOUR
