"""Damaged frames, messages, tokens and JSON get a refusal, and never an internal error."""

import json
import random

import grpc
import msgspec
import pytest
from google.protobuf.json_format import ParseDict
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import Internal, Refusal
from perdure.protocol import frames, keys, messages
from tests.server.support import DEFAULT, JSON, START, ok, open_stream, start

ODD_VALUES = [None, True, -1, 2**63, -(2**63), 2**64 - 1, 1.5, "", "\0", "x" * 2000, [], {}, [[0]]]


@pytest.fixture(autouse=True)
def nothing_is_logged(caplog):
    yield
    assert not [r.getMessage() for r in caplog.get_records("call") if r.levelname == "ERROR"]


@pytest.fixture(params=range(2))
def chance(request):
    return random.Random(request.param)


def damage(chance, data):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(data) + 1)
        data[at : at + chance.randrange(3)] = chance.randbytes(chance.randrange(3))
    return bytes(data)


def with_odd_value(chance, value):
    if not isinstance(value, dict) or not value or chance.random() < 0.1:
        return chance.choice(ODD_VALUES)
    name = chance.choice(list(value))
    return value | {name: with_odd_value(chance, value[name])}


def samples():
    begin = ParseDict(START, api.StartActivityExecutionRequest(namespace="default"))
    begin.activity_id = "a"
    return [
        begin,
        messages.RunActivity(begin),
        messages.RenewLease("default", -1, "w", {"q": ["job"]}, [], {}, [1], 2),
        messages.PollTasks("default", "q", "w", -1, 3, 5),
        messages.ListExecutions("default", "ActivityId = 'a'", b"\0" * 24, 5),
        messages.GetAttempts("default", "a"),
        messages.EndLease("default", -2, [b"token"]),
        keys.ListKeys(7),
    ]


async def test_damaged_message_fails_alone(server, chance):
    entries = []
    for number in range(1500):
        _, name, body, _ = frames.entry(number, sample := chance.choice(samples()))
        if isinstance(sample, messages.Message) and number % 2:
            body = msgspec.msgpack.encode(with_odd_value(chance, msgspec.msgpack.decode(body)))
        else:
            body = damage(chance, body)
        entries.append((number, name, body, chance.choice([0, -1, float("-inf")])))

    async with open_stream(server) as stream:
        await stream.raw.write(*frames.frames(entries))
        replies = await stream.receive(len(entries))

    assert not [reply for reply in replies if isinstance(reply, Internal)]
    assert 0 < sum(isinstance(reply, Refusal) for reply in replies) < len(replies)


async def test_damaged_frame_is_answered_or_ends_its_stream_with_the_cause(server, chance):
    [frame] = frames.frames([frames.entry(1, messages.Done())])
    codes = set()
    for _ in range(40):
        async with open_stream(server) as stream:
            await stream.raw.write(damage(chance, frame))
            try:
                assert await stream.receive(1)
            except grpc.aio.AioRpcError as error:
                codes.add(error.code())

    assert codes == {grpc.StatusCode.INVALID_ARGUMENT}


@pytest.mark.parametrize("numbers", [[1, 1], range(frames.MOST_ENTRIES + 1)], ids=["twice", "many"])
async def test_frame_that_breaks_the_rules_ends_its_stream(server, numbers):
    async with open_stream(server) as stream:
        await stream.raw.write(msgspec.msgpack.encode([(n, "Done", b"", 0) for n in numbers]))

        with pytest.raises(grpc.aio.AioRpcError, match="INVALID_ARGUMENT"):
            await stream.receive(len(numbers))


async def test_damaged_token_does_nothing(server, http, chance):
    await start(http, "a")
    await start(http, "b")
    here = {"namespace": "default"}
    describe = api.DescribeActivityExecutionRequest
    async with open_stream(server) as stream:
        task, page, described = await stream.call(
            api.PollActivityTaskQueueRequest(**here, task_queue={"name": "q"}),
            api.ListActivityExecutionsRequest(**here, page_size=1),
            describe(**here, activity_id="b"),
        )
        tokens = {damage(chance, task.task_token) for _ in range(300)} - {task.task_token}
        completions = await stream.call(
            *[api.RespondActivityTaskCompletedRequest(task_token=t) for t in sorted(tokens)]
        )
        await ok(http.post(f"{DEFAULT}/activities/b/terminate"))
        run = {"activity_id": "b", "run_id": described.run_id}
        reads = []
        for _ in range(100):
            reads += [
                messages.ListExecutions("default", "", damage(chance, page.next_page_token)),
                describe(**here, **run, long_poll_token=damage(chance, described.long_poll_token)),
            ]
        await stream.raw.write(*frames.frames(frames.entry(*call, 0) for call in enumerate(reads)))
        answers = await stream.receive(len(reads))

    assert {reply.code for reply in completions} <= {3, 5}
    assert not [reply for reply in answers if isinstance(reply, Internal)]


async def test_damaged_json_is_a_bad_request(http, chance):
    fields = START | {"input": [{"a": 1}], "header": {"fields": {"k": 1}}, "links": [{}]}
    listing = {"namespace": "default", "filter": "", "pageToken": "", "pageSize": 1, "kind": None}
    targets = [(f"{DEFAULT}/activities/a", fields), ("/api/v1/perdure/ListExecutions", listing)]
    statuses = set()
    for number in range(200):
        path, body = chance.choice(targets)
        text = json.dumps(with_odd_value(chance, body) if number % 2 else body).encode()
        content = text if number % 2 else damage(chance, text)
        statuses.add((await http.post(path, content=content, headers=JSON)).status_code)

    assert {200, 400} <= statuses <= {200, 400, 404, 409}
