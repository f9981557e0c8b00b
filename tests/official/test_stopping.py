"""Cancelling and terminating activities, and stopping a worker."""

import asyncio

import pytest
from temporalio import activity
from temporalio.client import ActivityExecutionStatus
from temporalio.exceptions import CancelledError, TerminatedError
from temporalio.service import RPCStatusCode

from tests.official.support import echo, failure_of, refused


class Patient:
    """An activity that heartbeats once, when told to, and records why it is then stopped."""

    def __init__(self):
        self.started = asyncio.Event()
        self.may_heartbeat = asyncio.Event()
        self.stopped = asyncio.Future()

    @activity.defn
    async def run(self) -> None:
        self.started.set()
        await self.may_heartbeat.wait()
        activity.heartbeat()
        try:
            await asyncio.Event().wait()
        finally:
            self.stopped.set_result(activity.cancellation_details())


@pytest.fixture
async def patient(queue):
    patient = Patient()
    async with queue.worker(patient.run):
        patient.handle = await queue.start(patient.run)
        await patient.started.wait()
        yield patient


async def test_cancel_reaches_a_running_activity_through_its_heartbeat(patient):
    await patient.handle.cancel(reason="obsolete")
    patient.may_heartbeat.set()

    assert (await patient.stopped).cancel_requested
    assert isinstance(await failure_of(patient.handle), CancelledError)
    described = await patient.handle.describe()
    assert described.status == ActivityExecutionStatus.CANCELED
    assert described.canceled_reason == "obsolete"


async def test_terminate_closes_at_once_and_the_worker_learns_later(patient):
    await patient.handle.terminate(reason="stuck")

    error = await failure_of(patient.handle)
    assert isinstance(error, TerminatedError)
    assert error.message == "stuck"
    patient.may_heartbeat.set()
    assert (await patient.stopped).not_found


async def test_cancel_closes_a_scheduled_activity(queue):
    handle = await queue.start(echo, "hi")

    await handle.cancel()

    assert isinstance(await failure_of(handle), CancelledError)


async def test_attempt_may_still_complete_after_a_cancel(queue):
    handle = await queue.start(echo, "hi")
    _, attempt = await queue.pick_up()

    await handle.cancel()
    await attempt.complete("done anyway")

    assert await handle.result() == "done anyway"


async def test_closed_activity_cannot_be_stopped(queue):
    handle = await queue.run(echo, "hi")

    for stop in (handle.cancel, handle.terminate):
        with refused(RPCStatusCode.FAILED_PRECONDITION):
            await stop()


async def test_idle_worker_stops_promptly_and_its_polls_swallow_nothing(queue):
    # A poll that is not released would hold the worker for a minute.
    async with asyncio.timeout(10):
        await queue.run(echo, "first")
        second = await queue.run(echo, "second")

    assert await second.result() == "second"
    assert (await second.describe()).attempt == 1
