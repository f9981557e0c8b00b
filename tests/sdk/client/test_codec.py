"""With a codec, no plain value reaches the database."""

import asyncio
from datetime import timedelta

import asyncpg
import pytest
import temporalio.activity
import temporalio.client
import temporalio.worker
from temporalio.converter import DataConverter, DefaultFailureConverterWithEncodedAttributes
from temporalio.exceptions import ApplicationError

import perdure
from perdure.protocol import frames
from perdure.store import schema
from tests.databases import only_postgres, only_sqlite
from tests.sdk import encrypted
from tests.sdk.encrypted import SECRET, Cipher, cipher, echo, listen, note, refuse, swap, tell, tour
from tests.sdk.support import eventually, run


def stored(database):
    rows = [row for table in schema.TABLE_NAMES for row in database.sql(f"SELECT * FROM {table}")]
    return repr(rows)


@pytest.fixture
async def client(database):
    """It also checks each request, since some values are stored only for a moment."""
    leaks = []
    async with perdure.connect(database.url, codec=cipher) as client:
        transport = client._connection.transport

        def send(calls, real=transport.send):
            leaks.extend(c.request for c in calls if SECRET in repr(frames.entry(0, c.request)))
            real(calls)

        transport.send = send
        yield client
    assert not leaks
    assert "binary/encrypted" in (everything := stored(database))
    assert SECRET not in everything


async def test_workflows(client):
    async with perdure.Worker(client, [encrypted], cache=0):
        handle = await client.start(tour.options(summary=SECRET), SECRET)
        assert await handle.update(swap, SECRET) == await handle.query(tell, SECRET) == SECRET
        with pytest.raises(perdure.Failed, match=f"ValueError: not {SECRET}"):
            await handle.update(swap, f"not {SECRET}")
        with pytest.raises(perdure.InvalidArgument, match=f"ValueError: not {SECRET}"):
            await handle.query(tell, f"not {SECRET}")
        await handle.signal(note, SECRET)
        assert await handle == [SECRET] * 8
        assert await client.run(listen.with_signal(note, SECRET)) == SECRET
    perdure.replay(await handle.history(), [encrypted])


async def test_activities(client):
    large = SECRET * 150_000
    async with perdure.Worker(client, [encrypted]):
        assert await client.run(echo, large) == large
        handle = await client.start(encrypted.stumble, SECRET)
        assert await handle == SECRET
        assert (await handle.attempts())[0].error == f"ValueError: {SECRET}"
        with pytest.raises(perdure.Failed, match="in refuse") as caught:
            await client.run(refuse, SECRET)
    assert (caught.value.message, caught.value.details) == (SECRET, [SECRET])


@only_sqlite
async def test_schedules(client):
    when = perdure.Schedule("daily", every=86_400, max_runs=3)
    await client.schedule(when, echo, SECRET)
    schedule = await client.schedule(when, echo, SECRET)
    await schedule.trigger()
    async with perdure.Worker(client, [echo]):
        await eventually(client.count)
        [started] = [each async for each in client.list()]
        assert await client.handle(started.id) == SECRET


@only_postgres
async def test_transactional_starts(client, database):
    large = SECRET * 150_000
    connection = await asyncpg.connect(database.server)
    async with connection.transaction():
        handle = await client.within(connection).start(echo, large)
        row = await connection.fetchval(f"SELECT request FROM {database.schema}.inbox")
    await connection.close()
    assert SECRET.encode() not in row
    async with perdure.Worker(client, [echo]):
        assert await handle == large


@only_sqlite
async def test_a_completion_in_a_process_needs_the_codec_by_name(client, monkeypatch):
    with pytest.raises(perdure.Failed, match="PERDURE_CODEC"):
        await run(client, encrypted.hand_in, SECRET)
    monkeypatch.setenv("PERDURE_CODEC", "tests.sdk.encrypted:cipher")
    assert await run(client, encrypted.hand_in, SECRET) == SECRET


@only_sqlite
@pytest.mark.parametrize(("wrong", "why"), [(None, "--codec"), (Cipher(b"x" * 32), "InvalidTag")])
async def test_a_worker_without_the_key_loses_nothing(client, database, wrong, why):
    async def both_say_why():
        return [why in (each.reason or "") async for each in client.list()] == [True, True]

    patient = echo.options(retry=perdure.Retry(initial=0.05, backoff=1, max_attempts=None))
    handles = [await client.start(patient, SECRET), await client.start(listen)]
    await handles[1].signal(note, SECRET)
    async with perdure.connect(database.url, codec=wrong) as other:
        async with perdure.Worker(other, [encrypted]):
            await eventually(both_say_why)
        async with perdure.Worker(client, [encrypted]):
            assert await asyncio.gather(*handles) == [SECRET, SECRET]
        with pytest.raises(perdure.Unreadable, match=why):
            await other.handle(handles[0].id)


async def test_a_failing_codec_stops_a_start_and_delays_a_result(embedded_place):
    class Flaky(Cipher):
        is_away = True

        async def encode(self, payloads):
            was_away, self.is_away = self.is_away, False
            if was_away:
                raise ConnectionError("no key service")
            return await super().encode(payloads)

    @perdure.activity
    async def job(text: str) -> int:
        flaky.is_away = True
        return perdure.context().info.attempt

    async with perdure.connect(embedded_place.url, codec=(flaky := Flaky())) as client:
        with pytest.raises(perdure.InvalidArgument, match=r"cannot encode.*no key service"):
            await client.start(job, SECRET)
        assert await client.count() == 0
        assert await run(client, job, SECRET) == 1


async def test_the_official_sdk_shares_the_codec(served_place, shared_server):
    @temporalio.activity.defn
    async def complain(text: str) -> None:
        raise ApplicationError(text, text, non_retryable=True)

    converter = DataConverter(
        payload_codec=cipher, failure_converter_class=DefaultFailureConverterWithEncodedAttributes
    )
    url, namespace = served_place.url, served_place.namespace
    official = await temporalio.client.Client.connect(
        shared_server.address, namespace=namespace, data_converter=converter
    )
    async with (
        perdure.connect(url, namespace=namespace, codec=cipher) as client,
        perdure.Worker(client, [encrypted]),
        temporalio.worker.Worker(official, task_queue="theirs", activities=[complain]),
    ):
        usual = {"id": "job", "task_queue": "default"}
        handle = await official.start_workflow("tour", SECRET, **usual)
        assert await handle.execute_update("swap", SECRET) == SECRET
        await handle.signal("note", SECRET)
        assert await handle.result() == [SECRET] * 8
        with pytest.raises(temporalio.client.ActivityFailureError) as theirs:
            hour = timedelta(hours=1)
            await official.execute_activity("refuse", SECRET, start_to_close_timeout=hour, **usual)
        with pytest.raises(perdure.Failed) as ours:
            await client.run(perdure.remote("complain").options(queue="theirs"), SECRET)
    assert (theirs.value.cause.message, *theirs.value.cause.details) == (SECRET, [SECRET])
    assert (ours.value.message, ours.value.details) == (SECRET, SECRET)


def test_commands_take_the_codec_by_name(embedded_place, programs):
    def command(*words):
        status, output = programs.run(
            "-m", "perdure", "activity", *words, *embedded_place.arguments
        )
        assert status == 0, output
        return output

    named = "--codec", "tests.sdk.encrypted:cipher"
    programs.worker("tests.sdk.encrypted", embedded_place, *named)
    assert SECRET in command("start", "echo", SECRET, "--id", "job", "--wait", *named)
    assert SECRET not in command("show", "job")


@pytest.mark.parametrize("wrong", ["nowhere:codec", "os:nothing", "a b", "os:sep", Cipher, 7])
def test_what_is_no_codec_is_refused(wrong):
    with pytest.raises(perdure.InvalidArgument, match="codec"):
        perdure.connect(codec=wrong)


@perdure.workflow
async def relay(text: str) -> str:
    for _ in range(4):
        text = await perdure.run(echo, text)
    return text


async def test_steps_that_run_ahead(client):
    async with perdure.Worker(client, [relay, echo]):
        assert await client.run(relay, SECRET) == SECRET
