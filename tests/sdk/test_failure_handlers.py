"""`on_failure`, and resuming activities."""

import asyncio
from dataclasses import dataclass

import pytest

import perdure
from perdure.testing import Environment
from tests.sdk.encrypted import SECRET, cipher
from tests.sdk.support import ONCE


@dataclass
class Card:
    number: str


@perdure.activity
async def note(failure: perdure.Failure) -> perdure.Failure:
    assert isinstance(failure.arguments.get("card", Card("")), Card)
    return failure


@perdure.workflow
async def pass_on(failure: perdure.Failure) -> perdure.Failure:
    return await perdure.run(note, failure)


@perdure.activity(on_failure=note, retry=perdure.Retry(initial=0, max_attempts=2))
async def charge(card: Card, cents: int = 5, *, is_good: bool = False) -> None:
    if not is_good:
        raise perdure.Fail(f"declined {card.number}", type="Declined", details=[cents])


@perdure.workflow(on_failure=pass_on, retry=perdure.Retry(initial=0, max_attempts=2))
async def order(card: Card, rounds: int = 0) -> None:
    if rounds:
        perdure.continue_as_new(order, card, rounds - 1)
    await perdure.run(charge, card, 9)


ALL = [note, pass_on, charge, order]


async def handled(client, handle) -> perdure.Failure:
    with pytest.raises(perdure.ExecutionError):
        await handle
    run_id = (await client.handle(handle.id).describe()).run_id
    # It is there at once, since the commit that closed the run has started it.
    return await client.handle(f"on-failure-{run_id}", returns=perdure.Failure)


async def test_it_starts_once_with_what_went_wrong(client):
    async with perdure.Worker(client, ALL):
        await client.run(charge, Card("1"), is_good=True)
        failure = await handled(client, await client.start(charge.options(id="c"), Card("2"), 7))
    assert (failure.name, failure.id, failure.kind, failure.attempts) == (
        "charge",
        "c",
        "activity",
        2,
    )
    assert (failure.error, failure.type, failure.details) == (
        "Declined: declined 2",
        "Declined",
        [7],
    )
    assert failure.arguments == {"card": {"number": "2"}, "cents": 7}
    assert "raise perdure.Fail" in failure.traceback
    assert await client.count("ActivityType = 'note'") == 1


async def test_a_workflow_and_its_step_each_have_their_own_after_the_last_retry(client):
    async with perdure.Worker(client, ALL):
        failure = await handled(client, await client.start(order.options(id="o"), Card("3")))
        of_steps = [one.id async for one in client.list("ActivityType = 'note'")]
        assert [(await client.handle(id))["workflow_id"] for id in of_steps] == ["o", "o"]
    assert (failure.kind, failure.attempts, failure.arguments) == (
        "workflow",
        2,
        {"card": {"number": "3"}},
    )
    assert "declined 3" in failure.error
    assert await client.count("WorkflowType = 'pass_on'") == 1


async def test_a_callers_choice_of_handler_outlasts_continue_as_new(perdure_env):
    client = perdure_env.client
    async with perdure_env.worker(ALL):
        await handled(client, await client.start(order.options(on_failure=note), Card("3"), 2))
    assert await client.count("WorkflowType = 'pass_on'") == 0


@pytest.mark.parametrize("function", [charge, order])
async def test_a_timeout_starts_it_with_no_worker(client, function):
    handle = await client.start(function.options(schedule_to_close=0.05), Card("4"))
    with pytest.raises(perdure.TimedOut):
        await handle
    async with perdure.Worker(client, [note, pass_on]):
        assert (await handled(client, handle)).timed_out


async def test_a_lost_worker_starts_it(perdure_env):
    began = asyncio.Event()

    @perdure.activity(on_failure=note, retry=ONCE)
    async def hang() -> None:
        began.set()
        await asyncio.Event().wait()

    async with perdure_env.worker([hang]) as worker:
        handle = await perdure_env.client.start(hang)
        await began.wait()
        await worker.crash()
    async with perdure_env.worker([note]):
        assert "stopped renewing" in (await handled(perdure_env.client, handle)).error


async def test_a_start_by_name_has_the_declared_handler_and_none_turns_it_off(client):
    async with perdure.Worker(client, ALL):
        by_name = perdure.remote("charge").options(retry=ONCE)
        failure = await handled(client, await client.start(by_name, {"number": "5"}))
        assert failure.arguments == {"0": {"number": "5"}}
        for function in (charge, by_name):
            with pytest.raises(perdure.Failed):
                await client.run(function.options(on_failure=None), {"number": "6"})
        stopped = await client.start(charge.options(delay=60), Card("7"))
        await stopped.terminate()
    assert await client.count("ActivityType = 'note'") == 1


async def test_handlers_that_fail_do_not_loop(perdure_env):
    @perdure.activity(name="mail", on_failure=perdure.remote("warn", kind="workflow"), retry=ONCE)
    async def mail(_: object = None) -> None:
        raise ConnectionError

    @perdure.workflow(name="warn", on_failure=mail)
    async def warn(_: perdure.Failure) -> None:
        await perdure.run(mail)

    async with perdure_env.worker([mail, warn]):
        await perdure_env.client.start(mail)
        await perdure_env.advance(3600)
    found = [(one.type, one.status) async for one in perdure_env.client.list()]
    assert sorted(found) == [("mail", "Failed"), ("mail", "Failed"), ("warn", "Failed")]


async def test_its_values_pass_through_the_codec(tmp_path):
    async with (
        perdure.connect(tmp_path / "p.db", codec=cipher) as client,
        perdure.Worker(client, ALL),
    ):
        failure = await handled(client, await client.start(order, Card(SECRET)))
    assert failure.arguments == {"card": {"number": SECRET}} and SECRET in failure.error
    assert SECRET.encode() not in (tmp_path / "p.db").read_bytes()


async def test_what_cannot_be_a_handler_is_refused(embedded):
    with pytest.raises(TypeError, match="an activity or a workflow"):
        charge.options(on_failure=print)
    with pytest.raises(perdure.InvalidArgument, match="has id="):
        charge.options(on_failure=note.options(id="x"))
    with pytest.raises(perdure.InvalidArgument, match="local activity"):
        charge.options(local=True)

    @perdure.activity
    async def deaf() -> None: ...

    with pytest.raises(TypeError, match=r"takes one perdure\.Failure"):
        await embedded.start(charge.options(on_failure=deaf), Card("8"))


async def test_a_resumed_activity_has_its_input_key_progress_and_limits(client):
    seen = []

    @perdure.activity(retry=ONCE, limit=perdure.Limit(concurrent=1, key=lambda name: name))
    async def export(name: str) -> int:
        context = perdure.context()
        seen.append((name, context.info.idempotency_key))
        if (progress := context.heartbeat_details(int)) is None:
            context.heartbeat(41)
            raise OSError
        [limit] = await client.limits()
        return progress + limit.running

    async with perdure.Worker(client, [export]):
        handle = await client.start(export, "sales")
        with pytest.raises(perdure.Failed):
            await handle
        stale = client.handle(handle.id, run_id=handle.run_id)
        await handle.resume()
        assert await handle == 42
    assert seen[0] == seen[1]
    assert (await handle.describe()).arguments == {"name": "sales"}
    for again in (handle, stale):
        with pytest.raises(perdure.WrongState):
            await again.resume()


async def test_a_filter_resumes_what_failed_at_the_chosen_rate(perdure_env):
    client, times, is_down = perdure_env.client, [], True

    @perdure.activity(retry=ONCE)
    async def send(number: int) -> None:
        if is_down and number:
            raise ConnectionError
        times.append(perdure.context().info.started_at)

    async with perdure_env.worker([send]):
        await asyncio.gather(*await client.start_many(send, range(6)), return_exceptions=True)
        await (await client.start(send.options(delay=60), 9)).terminate()
        is_down = False
        assert await client.resume("ActivityType = 'send'", per_second=0.5) == perdure.ResumeReport(
            5, 0, 0
        )
        await perdure_env.advance()
        assert await client.resume("", kind="activity") == perdure.ResumeReport(0, 5, 0)
    assert (times[-1] - times[1]).total_seconds() == 8
    with pytest.raises(perdure.InvalidArgument, match="above 0"):
        await client.resume("", per_second=0)


async def test_a_resumed_activity_keeps_what_is_left_of_its_delay():
    @perdure.activity(delay=3600)
    async def remind() -> None: ...

    async with Environment() as env, env.worker([remind]):
        began, handle = env.now(), await env.client.start(remind)
        await handle.terminate()
        await env.advance(600)
        await handle.resume()
        await handle
        assert (env.now() - began).total_seconds() == pytest.approx(3600, abs=5)
