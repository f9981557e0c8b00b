"""Retries, timeouts, and what a caller is told."""

import asyncio
import dataclasses
from datetime import timedelta

import pytest

import perdure
from perdure import Fail, Retry, Worker
from perdure.sdk.client import client as client_module
from perdure.sdk.client import handle as handle_module
from tests.sdk import jobs
from tests.sdk.support import ONCE, described, eventually, run


def raising(error, **options):
    def charge() -> None:
        raise error

    return perdure.activity(charge, **options)


async def test_the_error_has_the_cause_the_attempts_and_the_traceback(client):
    @perdure.activity(id="job", retry=Retry(initial=0, max_attempts=3))
    def charge() -> None:
        try:
            {}["card"]
        except KeyError as error:
            raise ValueError("no card") from error

    with pytest.raises(perdure.Failed) as caught:
        await run(client, charge)

    error = caught.value
    assert str(error).splitlines()[:2] == [
        "ValueError: no card",
        "charge (id job) failed on attempt 3; Retry(max_attempts=...) allows no more.",
    ]
    assert (error.type, error.message, error.attempts) == ("ValueError", "no card", 3)
    assert '{}["card"]' in error.traceback
    assert "concurrent" not in error.traceback
    attempts = await client.handle("job").attempts()
    assert [(a.number, a.error) for a in attempts] == [
        (n, "ValueError: no card") for n in (1, 2, 3)
    ]


@pytest.mark.parametrize(
    ("error", "non_retryable"),
    [(KeyError(), [LookupError]), (KeyError(), ["KeyError"]), (Fail("400", retry=False), [])],
)
async def test_some_errors_are_not_retried(embedded, error, non_retryable):
    with pytest.raises(perdure.Failed, match="attempt 1; this error is not retried"):
        await run(embedded, raising(error, retry=Retry(non_retryable=non_retryable)))


async def test_fail_carries_a_type_and_details(client):
    with pytest.raises(perdure.Failed) as caught:
        await run(client, raising(Fail("no", retry=False, type="Declined", details={"code": 51})))
    assert (caught.value.type, caught.value.details) == ("Declined", {"code": 51})


async def test_a_huge_or_broken_message_still_arrives(client):
    with pytest.raises(perdure.Failed, match="characters cut"):
        await run(client, raising(ValueError("\ud800" + "x" * 5_000_000), retry=ONCE))


async def test_retry_after_replaces_the_backoff(embedded, clock):
    job = raising(Fail("429", retry_after=300))
    async with Worker(embedded, [job]):
        handle = await embedded.start(job)
        now = await described(handle, attempt=2)
        assert now.next_attempt_at - now.started_at >= timedelta(seconds=300)
        clock.advance(300)
        await described(handle, attempt=3)


@pytest.mark.parametrize("option", ["schedule_to_start", "schedule_to_close"])
async def test_a_timeout_in_the_queue_is_final(embedded, clock, option):
    handle = await embedded.start(jobs.square.options(**{option: 100}), 1)
    clock.advance(100)
    with pytest.raises(perdure.TimedOut, match="no worker took it") as caught:
        await handle
    assert (caught.value.timeout, caught.value.attempts) == ("schedule_to_start", 1)


@pytest.mark.parametrize("option", ["start_to_close", "heartbeat"])
async def test_an_attempts_timeout_carries_its_progress(embedded, clock, option, tmp_path):
    async with Worker(embedded, [jobs.wait_async]):
        job = jobs.wait_async.options(retry=ONCE, **{option: 8})
        handle = await embedded.start(job, tmp_path)
        await described(handle, heartbeat_details=7)
        clock.advance(8)
        with pytest.raises(perdure.TimedOut, match=option) as caught:
            await handle
    assert (caught.value.timeout, caught.value.details) == (option, 7)


async def test_a_long_wait_logs_why(client, caplog, monkeypatch):
    for module in (client_module, handle_module):
        monkeypatch.setattr(module, "FIRST_WAIT_SECONDS", 0.05, raising=False)
    slowly = Retry(initial=100)
    failing = raising(OSError("disk on fire"), retry=slowly)
    reasons = {
        jobs.square.options(queue="idle"): "no worker is polling queue 'idle'",
        perdure.remote("sqare").options(retry=slowly): "did you mean 'square'",
    }
    async with Worker(client, [jobs.square, failing]):
        handle = await client.start(failing)
        await described(handle, attempt=2)
        waits = asyncio.gather(handle.result(), *(client.run(job, 1) for job in reasons))
        for reason in [*reasons.values(), "attempt 1 failed with OSError: disk on fire"]:
            await eventually(lambda reason=reason: reason in caplog.text)
        waits.cancel()
        await asyncio.gather(waits, return_exceptions=True)


@dataclasses.dataclass(frozen=True)
class Frozen(perdure.Fail):
    code: int


class Hostile(Exception):
    def __getattribute__(self, name):
        if name in ("__class__", "__traceback__", "with_traceback"):
            return super().__getattribute__(name)
        raise SystemExit

    def __str__(self):
        raise SystemExit


def changed_later():
    error = perdure.Fail("slow down")
    error.retry_after = "soon"
    return error


@pytest.mark.parametrize("way", ["async", "thread", "local"])
@pytest.mark.parametrize(
    "make", [lambda: Frozen(51), Hostile, changed_later, GeneratorExit, SystemExit], ids=range(5)
)
async def test_any_exception_fails_its_attempt_and_frees_the_slot(embedded, make, way):
    def plain() -> None:
        raise make()

    async def on_loop() -> None:
        raise make()

    once = perdure.Retry(max_attempts=1)
    job = perdure.activity(plain if way == "thread" else on_loop, retry=once)

    @perdure.workflow
    async def locally() -> None:
        await perdure.run(job.options(local=True))

    async with perdure.Worker(embedded, [job, locally], concurrency=1):
        for _ in range(2):
            with pytest.raises(perdure.Failed):
                await embedded.run(locally if way == "local" else job)


async def test_a_remote_traceback_has_none_of_the_sdks_frames(embedded):
    @perdure.activity(retry=perdure.Retry(max_attempts=1))
    async def stumble() -> None:
        raise OSError("no")

    with pytest.raises(perdure.Failed) as caught:
        await run(embedded, stumble)
    assert "in stumble" in caught.value.traceback and "attempt.py" not in caught.value.traceback
