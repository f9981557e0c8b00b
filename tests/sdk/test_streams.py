import asyncio
import logging
from datetime import date
from pathlib import Path

import pytest

import perdure
from perdure.core.stream import rules
from perdure.protocol.insight import GetStorage
from tests.sdk import jobs_apart
from tests.sdk.encrypted import SECRET, cipher
from tests.sdk.jobs_apart import EXECUTORS, numbers, on_loop
from tests.sdk.support import AT_ONCE, ONCE, eventually, run

words = perdure.Stream[str]("words")
go = perdure.Signal[None]("go")


async def read(handle, stream=words, **options):
    return [
        (c.offset, c.value, c.attempt, c.source) async for c in handle.stream(stream, **options)
    ]


@pytest.mark.parametrize("function", EXECUTORS)
async def test_a_reader_gets_each_chunk_once_from_any_offset(client, function):
    handle = await client.start(function, 12_000)
    live = asyncio.create_task(read(handle, numbers))
    async with perdure.Worker(client, [function]):
        await handle
    expected = [(n + 1, n, 1, function.name) for n in range(12_000)]
    assert await live == expected
    for after in (0, 1, 7777, 11_999, 12_000, 50_000):
        assert await read(handle, numbers, after=after) == expected[after:]


async def test_chunks_arrive_while_it_runs_and_attempts_tell_them_apart(client):
    may_fail = asyncio.Event()

    @perdure.activity(retry=perdure.Retry(initial=0, max_attempts=2))
    async def talk() -> None:
        words.write("hello")
        await may_fail.wait()
        raise OSError

    async with perdure.Worker(client, [talk]):
        reader = (handle := await client.start(talk)).stream(words)
        assert (await anext(reader)).attempt == 1
        may_fail.set()
        assert [chunk.attempt async for chunk in reader] == [2]
        await handle.resume()
        assert [(o, attempt) for o, _, attempt, _ in await read(handle)] == [
            (n, n) for n in (1, 2, 3, 4)
        ]


@perdure.activity
async def say(word: str) -> None:
    words.write(word)


@perdure.workflow
async def speech(is_last: bool = False) -> None:
    words.write("first")
    await perdure.run(say, "step")
    await perdure.run(say.options(local=True), "local")
    if not is_last:
        perdure.continue_as_new(speech, True)
    words.write("last")


@pytest.mark.parametrize("cache", [0, None])
async def test_a_workflows_stream_has_its_steps_and_goes_on_into_its_next_run(client, cache):
    async with perdure.Worker(client, [speech, say], cache=cache):
        live = await read(handle := await client.start(speech))
    assert [(value, source) for _, value, _, source in live] == [
        *[("first", "speech"), ("step", "say:1"), ("local", "say:2")],
        *[("first", "speech@2"), ("step", "say:1@2"), ("local", "say:2@2"), ("last", "speech@2")],
    ]
    assert [offset for offset, *_ in live] == list(range(1, 8))
    assert await read(client.handle(handle.id), after=1) == live[1:]
    await client.handle(handle.id, run_id=handle.run_id).delete()
    assert await read(client.handle(handle.id)) == live[3:]
    with pytest.raises(perdure.NotFound, match="up to 3 are gone"):
        await read(client.handle(handle.id), after=1)


async def test_a_resumed_workflow_repeats_no_chunk_and_its_step_has_a_higher_attempt(client):
    outages = [OSError()]

    @perdure.activity(retry=ONCE)
    async def answer() -> None:
        words.write("answer")
        if outages:
            raise outages.pop()

    @perdure.workflow
    async def chat() -> None:
        words.write("question")
        await perdure.run(say, "thinking")
        await perdure.run(answer)

    async with perdure.Worker(client, [chat, say, answer]):
        before = await read(handle := await client.start(chat))
        await handle.resume()
        assert await read(handle) == [*before, (4, "answer", 2, "answer:2")]


async def test_values_keep_their_types_and_pass_the_codec(tmp_path):
    days = perdure.Stream[tuple[date, str]]("days")

    @perdure.activity
    async def tell() -> None:
        days.write((date(2030, 1, 2), SECRET))
        logging.getLogger("shop").warning(SECRET)

    @perdure.workflow
    async def both() -> None:
        days.write((date(2030, 1, 1), SECRET))
        await perdure.run(tell)

    async with perdure.connect(tmp_path / "p.db", codec=cipher) as client:
        async with perdure.Worker(client, [both, tell], keep_logs="INFO"):
            got = await read(handle := await client.start(both), days)
        assert [line.message for line in await handle.logs()] == [SECRET]
    assert [value for _, value, *_ in got] == [(date(2030, 1, day), SECRET) for day in (1, 2)]
    assert SECRET.encode() not in (tmp_path / "p.db").read_bytes()


async def test_bad_writes_are_refused(embedded, monkeypatch):
    with pytest.raises(perdure.BadValue, match="stream words"):
        await say(5)
    with pytest.raises(perdure.BadValue, match="too large"):
        await say("x" * 2**21)
    with pytest.raises(RuntimeError, match="only inside"):
        words.write("outside")
    monkeypatch.setattr(rules, "RUN_BYTES", 1000)
    with pytest.raises(perdure.Failed, match="hold at most") as caught:
        await run(embedded, on_loop.options(retry=AT_ONCE), 100)
    assert (caught.value.type, caught.value.attempts) == ("StreamFull", 1)


def test_the_sync_client_reads_too(perdure_env):
    with perdure_env.worker([on_loop], keep_logs="info"):
        handle = perdure_env.sync_client.start(on_loop.options(delay=3600), 3)
        assert [chunk.value for chunk in handle.stream(numbers, after=1)] == [1, 2]
        assert [line.message for line in handle.logs()] == ["wrote 3"]


@pytest.mark.parametrize("how", ["delete", "retention"])
async def test_streams_go_with_their_execution_and_the_file_shrinks(
    embedded, embedded_place, clock, how
):
    @perdure.activity
    async def flood() -> None:
        for _ in range(300):
            words.write("x" * 100_000)

    async def parts():
        return (await embedded._connection.call(GetStorage(with_parts=True))).parts

    async def is_small():
        files = Path(embedded_place.url).parent.iterdir()
        return (await parts())["streams"] < 100_000 and sum(f.stat().st_size for f in files) < 4e6

    await run(embedded, flood.options(id="flood"))
    assert (await parts())["streams"] > 30e6
    if how == "delete":
        await embedded.handle("flood").delete()
    else:
        clock.advance(120)
        await embedded.set_retention(60)
    await eventually(is_small)


@pytest.mark.parametrize("function", EXECUTORS)
async def test_logs_are_kept_from_a_level_and_the_hosts_logging_is_as_it_was(
    embedded, function, caplog
):
    root = logging.getLogger()
    before = root.level, list(root.handlers)
    async with perdure.Worker(embedded, [function], keep_logs="INFO"):
        handle = await embedded.start(function, 2)
        lines = [(one.level, one.logger, one.message, one.attempt) async for one in handle.logs()]
    assert lines == [("INFO", "shop", "wrote 2", 1)]
    assert not caplog.records and (root.level, root.handlers) == before


async def test_of_many_lines_the_first_and_the_last_are_kept(embedded):
    @perdure.activity
    def chatter() -> None:
        for number in range(5000):
            jobs_apart.log.info("%d", number)

    async with perdure.Worker(embedded, [chatter], keep_logs="INFO"):
        await (handle := await embedded.start(chatter))
    assert [line.message for line in await handle.logs()] == [
        *map(str, range(1000)),
        "3,950 lines were not kept",
        *map(str, range(4950, 5000)),
    ]


async def test_the_databases_parts_add_up_to_its_size(client):
    found = await client._connection.call(GetStorage(with_parts=True))
    assert found.parts["streams"] > 0 and sum(found.parts.values()) == found.bytes


async def test_the_last_lines_before_a_hang_are_kept(embedded):
    @perdure.activity
    async def hang() -> None:
        for number in range(1200):
            jobs_apart.log.info("%d", number)
        await asyncio.Event().wait()

    async with perdure.Worker(embedded, [hang], keep_logs="INFO"):
        handle = await embedded.start(hang)
        async for line in handle.logs():
            if line.message == "1199":
                await handle.terminate()
    assert [line.message for line in await handle.logs()][1000:1002] == [
        "150 lines were not kept",
        "1150",
    ]


async def test_what_a_resumed_workflow_writes_again_has_a_higher_attempt(embedded):
    notes, outage = perdure.Stream[str]("notes"), [True]

    @perdure.workflow
    async def noisy() -> None:
        notes.write("trying")
        if outage:
            raise perdure.Fail("down")

    async with perdure.Worker(embedded, [noisy]):
        with pytest.raises(perdure.Failed):
            await (handle := await embedded.start(noisy))
        outage.clear()
        await handle.resume()
        assert [chunk.attempt async for chunk in handle.stream(notes)] == [1, 2]
