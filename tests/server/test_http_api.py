"""Temporal's HTTP API and Perdure's methods beside it, as curl and the console use them."""

import asyncio
import base64
import json

import pytest

from perdure.server.http.app import BODY_BYTES
from perdure.server.http.own_json import to_json
from tests.server.support import DEFAULT, JSON, START, ok, own, poll, start, until_polled


def long_form(encoding, data):
    encoded = base64.b64encode(encoding.encode()).decode()
    return {"metadata": {"encoding": encoded}, "data": base64.b64encode(data).decode()}


async def input_of(http, flags=""):
    return (await ok(http.get(f"{DEFAULT}/activities/a?includeInput=true{flags}")))["input"]


async def test_activity_runs_from_start_to_outcome(http):
    started = await start(http, input=["Ada", {"n": 1}, None])
    task = await ok(poll(http))
    done = {"taskToken": task["taskToken"], "result": ["hello"]}
    await ok(http.post(f"{DEFAULT}/activity-complete", json=done))

    assert task["input"] == ["Ada", {"n": 1}, None]
    assert await ok(http.get(f"{DEFAULT}/activities/a/outcome")) == {
        "runId": started["runId"],
        "outcome": {"result": ["hello"]},
    }


async def test_id_can_hold_slashes_and_the_path_wins_over_the_body(http):
    await start(http, "a%2Fb%20%C3%A9%25", activityId="other")

    listed = await ok(http.get(f"{DEFAULT}/activities", params={"query": "ActivityType = 'job'"}))

    assert [entry["activityId"] for entry in listed["executions"]] == ["a/b é%"]


async def test_pages_follow_their_token(http):
    for id in "abc":
        await start(http, id)

    first = await ok(http.get(f"{DEFAULT}/activities?page_size=2"))
    token = {"nextPageToken": first["nextPageToken"]}
    rest = await ok(http.get(f"{DEFAULT}/activities", params=token))

    assert [e["activityId"] for e in first["executions"] + rest["executions"]] == ["c", "b", "a"]


async def test_numbers_in_payloads_keep_every_digit(http):
    numbers = "[123456789012345678901234567890,0.10000000000000000001,1e999]"
    body = json.dumps(START)[:-1] + f', "input": {numbers}}}'
    await ok(http.post(f"{DEFAULT}/activities/a", content=body, headers=JSON))

    assert numbers in (await http.get(f"{DEFAULT}/activities/a?includeInput=true")).text


@pytest.mark.parametrize(
    "payload",
    [
        long_form("binary/plain", b"\xff"),
        long_form("json/plain", b'1],"forged":[2'),
        long_form("json/plain", b'"\xff"'),
        long_form("json/plain", b"[" * 100_000),
        long_form("json/plain", json.dumps(long_form("binary/plain", b"x")).encode()),
    ],
    ids=["binary", "not JSON", "not UTF-8", "deep", "looks like a payload"],
)
async def test_payload_without_a_faithful_shorthand_stays_long(http, payload):
    await start(http, input=[1, payload])

    assert await input_of(http) == {"payloads": [1, payload]}


@pytest.mark.parametrize(
    "value", [0, "", [], {"metadata": {"a": "bcde"}}, {"_protoMessageType": "a.B", "c": 1}]
)
async def test_shorthand_comes_back_as_it_was_sent(http, value):
    await start(http, input=[value])

    assert await input_of(http) == [value]


async def test_shorthand_can_be_turned_off(http):
    await start(http, input=["x"])

    expected = {"payloads": [long_form("json/plain", b'"x"')]}
    assert await input_of(http, "&noPayloadShorthand") == expected


async def test_errors_are_those_of_temporals_gateway(http):
    await start(http)

    missing = await http.get(f"{DEFAULT}/activities/zz")
    taken = await http.post(f"{DEFAULT}/activities/a", json=START)
    await ok(http.post(f"{DEFAULT}/activities/a/terminate"))
    others = [
        taken,
        await http.post(f"{DEFAULT}/activities/a/cancel"),
        await http.get(f"{DEFAULT}/activities?pageSize=x"),
        await http.get(f"{DEFAULT}/nothing"),
        await http.delete(DEFAULT),
    ]

    assert missing.status_code == 404
    assert missing.json() == {
        "code": 5,
        "message": "activity not found for ID: zz",
        "details": [{"@type": "type.googleapis.com/temporal.api.errordetails.v1.NotFoundFailure"}],
    }
    codes = [(response.status_code, response.json()["code"]) for response in others]
    assert codes == [(409, 6), (400, 9), (400, 3), (404, 5), (501, 12)]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "truncated"),
        (b"[]", "object"),
        (b'{"bogus": 1}', "bogus"),
        (b'{"input": 5}', "input"),
        (b'{"startToCloseTimeout": 5}', "startToCloseTimeout"),
        (b'{"input": ' + b"[" * 100_000, "nested"),
        (b'{"input": [' + b"1," * 40_000 + b"1]}", "too many parts"),
        ("{}".encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_bad_body_is_refused_with_its_cause(http, body, cause):
    response = await http.post(f"{DEFAULT}/activities/a", content=body, headers=JSON)

    assert response.status_code == 400
    assert cause in response.json()["message"]


async def test_body_from_a_windows_editor_is_read(http):
    body = json.dumps(START, indent=2).replace("\n", "\r\n").encode("utf-8-sig")

    assert (await ok(http.post(f"{DEFAULT}/activities/a", content=body, headers=JSON)))["started"]


async def test_oversized_body_is_refused_whether_or_not_it_says_its_size(http):
    async def chunks():
        for _ in range(9):
            yield b" " * (BODY_BYTES // 8)

    for content in (b" " * (BODY_BYTES + 1), chunks()):
        response = await http.post(f"{DEFAULT}/activities/a", content=content, headers=JSON)
        assert response.status_code == 413


async def test_long_poll_ends_empty_within_its_timeout(http):
    assert await ok(poll(http, headers={"grpc-timeout": "100m"})) == {}


async def test_poller_that_left_costs_no_attempt(http):
    leaving = asyncio.create_task(poll(http, identity="gone"))
    await until_polled(http)
    leaving.cancel()
    await asyncio.wait([leaving])

    await start(http)

    assert (await ok(poll(http)))["attempt"] == 1


async def test_own_methods_show_payloads_and_failures_as_json(http):
    request = START | {"namespace": "default", "activityId": "a", "input": [2]}
    running = asyncio.create_task(http.post("/api/v1/perdure/RunActivity", json={"start": request}))
    failure = {"message": "no", "applicationFailureInfo": {"details": [7], "nextRetryDelay": "0s"}}
    token = (await ok(poll(http)))["taskToken"]
    await ok(http.post(f"{DEFAULT}/activity-fail", json={"taskToken": token, "failure": failure}))
    await ok(poll(http))
    await ok(http.post(f"{DEFAULT}/activities/a/complete", json={"result": [4]}))

    outcome = await ok(running)
    attempts = await ok(own(http, "GetAttempts", id="a", runId=outcome["runId"]))

    assert (outcome["status"], outcome["value"]) == ("Completed", [4])
    assert attempts["entries"][0]["failure"] == failure


async def test_own_methods_take_and_give_large_numbers_as_strings(http):
    lease = {"lease": str(-(2**62) - 1), "identity": "w"}
    empty = {"serves": {}, "held": [], "told": {}, "openPolls": [], "nextPoll": 0}
    await ok(own(http, "RenewLease", **lease, **empty))
    await start(http, retryPolicy={"maximumAttempts": 3})

    [task] = (await ok(own(http, "PollTasks", **lease, queue="q", poll=0, most=1)))["tasks"]

    assert task["options"]["startToClose"] == 600_000_000
    assert to_json([2**53 - 1, -(2**53), True], True) == [2**53 - 1, str(-(2**53)), True]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({}, "id is required"), ({"id": 5}, "id: Expected `str`"), ({"idd": ""}, "it has namespace")],
)
async def test_own_method_names_the_wrong_field(http, fields, cause):
    assert cause in (await own(http, "GetAttempts", **fields)).json()["message"]


async def test_resuming_a_workflow_twice_with_one_request_id_gives_one_run(http):
    begin = {"workflowType": {"name": "f"}, "taskQueue": {"name": "q"}}
    first = await ok(http.post(f"{DEFAULT}/workflows/w", json=begin))
    await ok(http.post(f"{DEFAULT}/workflows/w/terminate", json={}))
    url, body = "/api/v1/perdure/ResumeWorkflow", {"namespace": "default", "id": "w"}

    once, again = [await ok(http.post(url, json=body | {"requestId": "r"})) for _ in range(2)]
    refused = (await http.post(url, json=body)).json()

    assert once["runId"] == again["runId"] != first["runId"]
    assert (refused["code"], refused["message"][:24]) == (9, "w has the status Running")
