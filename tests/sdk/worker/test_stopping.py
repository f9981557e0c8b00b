"""Each way to stop an attempt, on each executor."""

import asyncio
import os
import time

import prometheus_client
import pytest

import perdure
from perdure import Status, Worker
from tests.sdk import jobs
from tests.sdk.support import ONCE, described, eventually, run

EXECUTORS = [jobs.wait_async, jobs.wait_thread, jobs.wait_process, jobs.wait_async_process]
on_each_executor = pytest.mark.parametrize("job", EXECUTORS, ids=lambda job: job.name)


async def begin(client, job, folder):
    folder.mkdir()
    handle = await client.start(job, folder)
    await eventually((folder / "begun").exists)
    await described(handle, heartbeat_details=7)
    return handle


@on_each_executor
async def test_each_control_reaches_a_running_attempt(client, job, tmp_path):
    async with Worker(client, [job], processes=1):
        handle = await begin(client, job, tmp_path / "cancel")
        await handle.cancel()
        with pytest.raises(perdure.Cancelled) as caught:
            await handle
        assert caught.value.details == 7
        assert (tmp_path / "cancel/stopped by cancel").exists()

        handle = await begin(client, job, tmp_path / "pause")
        await handle.pause()
        await described(handle, status=Status.PAUSED, state="paused")
        assert (tmp_path / "pause/stopped by pause").exists()
        await handle.unpause()
        assert await handle == "attempt 2 from 7"

        handle = await begin(client, job, tmp_path / "reset")
        await handle.reset(clear_heartbeat=True)
        assert await handle == "attempt 1 from None"
        assert (tmp_path / "reset/stopped by reset").exists()

        handle = await begin(client, job, tmp_path / "terminate")
        await handle.terminate("enough")
        with pytest.raises(perdure.Terminated, match="enough"):
            await handle
        await eventually((tmp_path / "terminate/stopped by ended").exists)


@on_each_executor
async def test_a_timeout_stops_the_attempt_and_starts_the_next(embedded, clock, job, tmp_path):
    async with Worker(embedded, [job], processes=1):
        handle = await begin(embedded, job.options(start_to_close=3600), tmp_path / "job")
        await handle.update_options(start_to_close=5)
        clock.advance(5)
        assert await handle == "attempt 2 from 7"
        await eventually((tmp_path / "job/stopped by ended").exists)


@on_each_executor
async def test_attempts_that_outlast_the_grace_move_to_another_worker(embedded, job, tmp_path):
    async with Worker(embedded, [job], grace=0.01):
        handle = await begin(embedded, job, tmp_path / "job")
    assert (tmp_path / "job/stopped by shutdown").exists()
    now = await handle.describe()
    assert (now.state, now.attempt, now.heartbeat_details) == ("scheduled", 2, 7)
    assert "worker stopped" in now.last_error


async def test_a_drain_that_is_cut_short_still_stops_its_threads(embedded, tmp_path):
    worker = await Worker(embedded, [jobs.wait_thread]).__aenter__()
    await begin(embedded, jobs.wait_thread, tmp_path / "job")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(worker.__aexit__(None, None, None), 0.1)
    await eventually((tmp_path / "job/stopped by shutdown").exists)


async def test_cancel_is_immediate_while_nothing_runs(client):
    handle = await client.start(jobs.square, 1)
    await handle.cancel()
    assert (await handle.describe()).status is Status.CANCELED


async def test_an_attempt_may_finish_in_spite_of_a_cancel(embedded):
    @perdure.activity
    async def stubborn() -> str:
        try:
            perdure.context().heartbeat("begun")
            await asyncio.sleep(100)
        except asyncio.CancelledError:
            return "done anyway"

    async with Worker(embedded, [stubborn]):
        handle = await embedded.start(stubborn)
        await described(handle, heartbeat_details="begun")
        await handle.cancel()
        assert await handle == "done anyway"


async def test_clean_up_after_a_heartbeat_raised_is_not_interrupted(place, client):
    cleaned = []

    @perdure.activity(id="job")
    async def busy() -> None:
        with place.connect_sync() as other:
            other.handle("job").cancel()
        try:
            while True:
                perdure.context().heartbeat()
                time.sleep(0.01)
        finally:
            await asyncio.sleep(0.05)
            cleaned.append(True)

    with pytest.raises(perdure.Cancelled):
        await run(client, busy)
    assert cleaned


async def test_a_process_that_dies_fails_only_its_attempt(embedded):
    endings = {
        "exit": "exited with code 3",
        "kill": "killed by SIGKILL",
        "orphan": "killed by SIGKILL",
        "raise": "KeyboardInterrupt: from inside",
    }
    async with Worker(embedded, [jobs.misbehave], processes=1):
        for how, message in endings.items():
            with pytest.raises(perdure.Failed, match=message):
                await (await embedded.start(jobs.misbehave, how)).result(timeout=40)
        assert await embedded.run(jobs.misbehave, "not at all") != os.getpid()


async def test_a_process_completes_later_records_metrics_and_is_killed_if_deaf(embedded):
    async with Worker(embedded, [jobs.misbehave], processes=1):
        assert await embedded.run(jobs.misbehave, "later") == -1
        pid = await embedded.run(jobs.misbehave, "count")
        tags = {"activity_type": "misbehave", "workflow_type": ""}
        assert prometheus_client.REGISTRY.get_sample_value("pages_in_a_process_total", tags) == 3

        handle = await embedded.start(jobs.misbehave, "ignore")
        await described(handle, heartbeat_details="deaf")
        await handle.cancel()
        with pytest.raises(perdure.Cancelled):
            await handle
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


class Alarm(BaseException):
    pass


@pytest.mark.parametrize("is_async", [True, False])
@pytest.mark.parametrize(
    "error", [SystemExit, StopIteration, TimeoutError, asyncio.CancelledError, Alarm]
)
async def test_any_exception_fails_the_attempt_with_its_traceback(embedded, error, is_async):
    def explode() -> None:
        raise error

    async def explode_async() -> None:
        explode()

    with pytest.raises(perdure.Failed, match=f"(?s)in explode.*{error.__name__}"):
        await run(embedded, perdure.activity(explode_async if is_async else explode, retry=ONCE))


async def test_a_pause_spends_no_attempt_even_if_the_clean_up_raises(embedded):
    began = asyncio.Queue()

    @perdure.activity(retry=perdure.Retry(max_attempts=1))
    async def fragile() -> int:
        began.put_nowait(attempt := perdure.context().info.attempt)
        try:
            return attempt if attempt > 1 else await asyncio.Event().wait()
        except asyncio.CancelledError:
            raise OSError("cannot clean up") from None

    async with perdure.Worker(embedded, [fragile]):
        handle = await embedded.start(fragile)
        await began.get()
        await handle.pause()
        await eventually(lambda: embedded.count("ExecutionStatus = 'Paused'"))
        await handle.unpause()
        assert await handle == 2
