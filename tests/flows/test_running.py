"""Each kind of step, through the engine and a worker. Without a cache, every task is a replay."""

import pytest

import perdure
from perdure.protocol import flows
from tests.flows.support import (
    Jobs,
    assign,
    begin,
    call,
    document,
    echo,
    give,
    run,
    send,
    start,
    step,
)
from tests.sdk.support import eventually

QUICK = {"firstInterval": 0.001}
TRACE = perdure.Query[dict]("flow")


@pytest.fixture
async def jobs(embedded):
    async with perdure.Worker(embedded, [jobs := Jobs()], flows=True, grace=0, cache=0):
        yield jobs


def refuse(**fields):
    return call("refuse", input={"why": "'no'"}, **fields)


async def test_inputs_go_to_their_parameters_by_name(embedded, jobs):
    order = call("order", input={"note": "'soon'", "item": "thing"})
    order["output"] = {"count": "result.count", "whole": "result"}
    inputs = [{"name": "extra", "default": [1]}, {"name": "thing", "type": "string"}]
    result = await run(
        embedded, order, give("[whole.item, count, extra]"), inputs=inputs, given={"thing": "tea"}
    )
    assert result == ["tea, soon", 2, [1]]


@pytest.mark.parametrize(
    ("retry", "attempts"),
    [(None, 1), (QUICK, 3), (QUICK | {"nonRetryable": ["Refused"]}, 1), ({"timeout": 0.9}, 1)],
)
async def test_retry_options_decide_the_attempts(embedded, jobs, retry, attempts):
    with pytest.raises((perdure.Failed, perdure.TimedOut)):
        await run(embedded, refuse(retry=retry))
    assert len(jobs.log) == attempts


async def test_exception_handlers(embedded, jobs):
    by_default = {"then": "default", "default": "'instead'"}
    by_branch = {"then": "branch", "error": "error", "steps": [assign("c", "error")]}
    result = await run(
        embedded,
        refuse(into="a", onError=by_default),
        refuse(mode="async", handle="h", onError=by_default),
        step("await", handles=["h"], into="b"),
        refuse(into="c", onError=by_branch),
        give("[a, b, c]"),
    )
    assert result == ["instead", "instead", {"type": "Refused", "message": "no"}]


async def test_try_catches_only_its_errors(embedded, jobs):
    inner = step("try", errors=["Other"], steps=[refuse()], catch=[echo("'wrong'")])
    outer = step("try", errors=["Refused"], error="e", steps=[inner], catch=[give("e.type")])
    assert await run(embedded, outer) == "Refused"
    assert jobs.log == ["no"]


async def test_await_any_leaves_the_others_running(embedded, jobs):
    steps = [
        start("held", "slow", "'slow'"),
        start("echo", "quick", "'quick'"),
        step("await", mode="any", handles=["slow", "quick"], into="first"),
        echo("first"),
        step("await", mode="all", handles=["slow", "quick"], into="both"),
        give("both"),
    ]
    await send(embedded, flows.PublishFlow, document(*steps))
    handle = await begin(embedded)
    await eventually(lambda: jobs.log == ["quick", "quick"])
    jobs.gate.set()
    assert await handle == ["slow", "quick"]


async def test_for_each_keeps_to_its_cap_and_to_the_order(embedded, jobs):
    body = [assign("own", "item * 10"), call("held", input={"value": "item"}, into="got")]
    each = step("forEach", items="range(7)", concurrency=3, steps=body)
    each |= {"collect": "own + got", "into": "sums"}
    await send(embedded, flows.PublishFlow, document(each, give("sums")))
    handle = await begin(embedded)
    await eventually(lambda: jobs.running == 3)
    jobs.gate.set()
    assert await handle == [0, 11, 22, 33, 44, 55, 66]
    assert jobs.most_running == 3


async def test_a_failed_lane_cancels_the_others(embedded, jobs):
    lanes = [[step("timer", seconds="3600"), echo("'late'")], [refuse()]]
    with pytest.raises(perdure.Failed, match="Refused: no"):
        await run(embedded, step("parallel", lanes=lanes))
    assert jobs.log == ["no"]


async def test_a_signal_and_its_timeout(embedded, jobs, clock):
    wait = step("signal", "wait", signal="go", into="x", timeout="60", onTimeout=[give("'late'")])
    await send(embedded, flows.PublishFlow, document(wait, give("x")))
    prompt, late = await begin(embedded), await begin(embedded)
    await prompt.signal(perdure.Signal[int]("go"), 7)
    assert await prompt == 7
    assert (await late.query(TRACE))["steps"]["wait"]["state"] == "waiting"
    clock.advance(61)
    assert await late == "late"


async def test_a_local_call_runs_in_the_flows_worker(embedded, jobs):
    local = call("order", input={"item": "'a'"}, local=True, queue="nobody's", into="x")
    assert await run(embedded, local, give("x.count")) == 2


async def test_a_cancellation_is_not_caught(embedded, jobs):
    guarded = step("try", steps=[call("held", input={"value": "1"})], catch=[echo("'caught'")])
    await send(embedded, flows.PublishFlow, document(guarded))
    handle = await begin(embedded)
    await eventually(lambda: jobs.running)
    await handle.cancel()
    with pytest.raises(perdure.Cancelled):
        await handle
    assert jobs.log == []


async def test_a_mistake_in_an_expression_fails_the_run_and_names_the_step(embedded, jobs):
    with pytest.raises(perdure.Failed, match=r"there is no field '__class__', in .*\"pick\""):
        await run(embedded, echo("{}", into="x"), give("x.__class__", "pick"))


def forever(first, then):
    return [assign("x", first), step("while", condition="True", steps=[assign("x", then)])]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (forever("1", "1"), "without waiting for anything"),
        (forever("'a'", "x + x"), "too large"),
        (forever("[1]", "[x, x]"), "too large"),
        (forever("3", "x * x"), "limit"),
        (forever("'a'", "x.replace('a', x + x)"), "too large"),
        ([echo("'a'", into="x"), give("x * 1000000000000")], "expected a number"),
        ([give("len(range(1000000000000))")], "at most 100,000 numbers"),
        ([give("len(join(range(99999), str(range(99999))))")], "too large"),
        ([give("1e308 * 10")], "neither NaN nor infinity"),
        ([give("[float('nan')]")], "neither NaN nor infinity"),
        ([give("round(1, -1000000000)")], "at most 100 digits"),
    ],
)
async def test_cost_is_bounded_at_run_time(embedded, steps, message):
    async with perdure.Worker(embedded, [Jobs()], flows=True, grace=0, stuck_after=60):
        with pytest.raises(perdure.Failed, match=message):
            await run(embedded, *steps)
