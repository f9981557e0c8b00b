import random

import perdure
from perdure.protocol.insight import GetStorage
from perdure.protocol.workflows import GetEvents
from tests.sdk.encrypted import cipher
from tests.sdk.support import described, eventually

go = perdure.Signal[None]("go")
size = perdure.Query[int]("size")


def turn(seed: object) -> str:
    return random.Random(str(seed)).randbytes(1000).hex()


@perdure.activity
async def extend(messages: list[str], who: str) -> list[str]:
    assert messages == [turn((who, n)) for n in range(len(messages))]
    return [*messages, turn((who, len(messages)))]


@perdure.workflow(name="chat")
async def chat(turns: int) -> int:
    chats: dict[str, list[str]] = {"ann": [], "bo": []}
    size.handle(lambda: len(chats["bo"]))
    for _ in range(turns):
        for who in chats:
            chats[who] = await perdure.run(extend, chats[who], who)
    await go.receive()
    return len(await perdure.run(extend, chats["bo"], "bo"))


async def talk(client, turns):
    async with perdure.Worker(client, [chat, extend]):
        handle = await client.start(chat, turns)
        await eventually(lambda: has_turns(handle, turns))
    return handle


async def has_turns(handle, turns):
    return await handle.query(size) == turns


async def test_what_repeats_is_stored_once_and_replay_reads_only_digests(embedded):
    handle = await talk(embedded, 100)  # 40 MB of inputs and results, in two conversations
    assert (await embedded._connection.call(GetStorage(True))).parts["workflows"] < 3e6
    page = await embedded._connection.call(GetEvents("default", handle.run_id, 1000, 1010))
    assert 0 < max(len(getattr(event, "input", b"")) for event in page.events) < 200
    await handle.signal(go)
    async with perdure.Worker(embedded, [chat, extend]):
        assert await handle == 101
        await handle.reset(to_event=900)
        assert await handle == 101
    perdure.replay(await handle.history(), [chat])


async def test_a_call_that_differs_from_its_digest_is_compared_in_full(client):
    handle = await talk(client, 8)

    @perdure.activity(name="extend")
    async def reordered(who: str, messages: list[str]) -> list[str]:
        return await extend(messages, who)

    def version(last_word):
        @perdure.workflow(name="chat")
        async def later(turns: int) -> int:
            chats = {"ann": [], "bo": []}
            for number in range(turns):
                for who in chats:
                    extra = last_word if number == 7 else []
                    chats[who] = await perdure.run(reordered, who, chats[who] + extra)
            await go.receive()
            return turns

        return later

    await handle.signal(go)
    async with perdure.Worker(client, [version(["changed"])], build="wrong"):
        assert "replay went another way" in (await described(handle, state="blocked")).last_error
    async with perdure.Worker(client, [version([])], build="right"):
        assert await handle == 8


async def test_under_a_codec_it_replays_from_whole_values(tmp_path):
    async with perdure.connect(tmp_path / "p.db", codec=cipher) as client:
        await (handle := await talk(client, 10)).signal(go)
        async with perdure.Worker(client, [chat, extend]):
            assert await handle == 11
