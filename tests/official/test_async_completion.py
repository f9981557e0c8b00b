"""Reporting on an activity from outside its worker."""

import asyncio

import pytest
from temporalio import activity
from temporalio.client import AsyncActivityCancelledError
from temporalio.exceptions import ApplicationError, CancelledError
from temporalio.service import RPCStatusCode

from tests.official.support import echo, failure_of, refused


@pytest.fixture(params=["by token", "by id"])
async def handed_off(request, client, queue):
    """An activity that its worker has let go of, and a handle to report on it."""
    token = asyncio.Future()

    @activity.defn
    async def hand_off() -> str:
        token.set_result(activity.info().task_token)
        activity.raise_complete_async()

    async with queue.worker(hand_off):
        handle = await queue.start(hand_off)
        await token
    if request.param == "by token":
        return handle, client.get_async_activity_handle(task_token=token.result())
    return handle, client.get_async_activity_handle(activity_id=handle.id, run_id=handle.run_id)


async def test_complete(handed_off):
    handle, outside = handed_off

    await outside.complete("approved")

    assert await handle.result() == "approved"


async def test_fail(handed_off):
    handle, outside = handed_off

    await outside.fail(ApplicationError("rejected", non_retryable=True))

    assert (await failure_of(handle)).message == "rejected"


async def test_heartbeat(handed_off):
    handle, outside = handed_off

    await outside.heartbeat("halfway")

    described = await handle.describe(include_heartbeat_details=True)
    assert await described.heartbeat_details() == ["halfway"]


async def test_cancel_is_seen_and_confirmed(handed_off):
    handle, outside = handed_off
    await handle.cancel()

    with pytest.raises(AsyncActivityCancelledError):
        await outside.heartbeat()
    await outside.report_cancellation("rolled back")

    error = await failure_of(handle)
    assert isinstance(error, CancelledError)
    assert list(error.details) == ["rolled back"]


async def test_earlier_attempt_cannot_overwrite_a_later_one(queue):
    handle = await queue.start(echo, "hi")
    _, first = await queue.pick_up()
    await first.fail(ApplicationError("flaky"))
    _, second = await queue.pick_up()

    with refused(RPCStatusCode.NOT_FOUND):
        await first.complete("stale")
    await second.complete("fresh")

    assert await handle.result() == "fresh"


async def test_junk_token_is_refused(client):
    with refused(RPCStatusCode.INVALID_ARGUMENT):
        await client.get_async_activity_handle(task_token=b"junk").complete("hi")
