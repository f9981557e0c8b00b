import json

import perdure
from tests.server.support import DEFAULT

words = perdure.Stream[str]("a/b")


@perdure.activity
async def talk() -> None:
    for word in ("one\n\ndata: x", "two", "three"):
        words.write(word)


def events(text):
    blocks = [
        dict(line.split(": ", 1) for line in block.splitlines() if line != ":")
        for block in text.split("\n\n")
    ]
    return [block for block in blocks if "data" in block]


async def test_a_stream_is_server_sent_events_from_any_offset(server, http):
    path = f"{DEFAULT}/activities/t/streams/a%2Fb"
    assert (await http.get(path)).status_code == 404
    async with perdure.connect(f"grpc://{server.address}") as client:
        await client.start(talk.options(id="t"))
        async with http.stream("GET", path) as reply, perdure.Worker(client, [talk]):
            assert reply.headers["content-type"].startswith("text/event-stream")
            *chunks, end = events((await reply.aread()).decode())
    assert [chunk["id"] for chunk in chunks] == ["1", "2", "3"] and end["event"] == "end"
    assert json.loads(chunks[0]["data"]) == {
        "offset": 1,
        "value": "one\n\ndata: x",
        "attempt": 1,
        "source": "talk",
    }
    assert events((await http.get(path, headers={"last-event-id": "2"})).text) == [chunks[2], end]
    assert (await http.get(path, headers={"last-event-id": "3"})).status_code == 204
    assert (await http.get(path, params={"after": "x"})).status_code == 400
