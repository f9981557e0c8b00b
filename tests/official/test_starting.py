"""Id policies, start delay and priority."""

from datetime import timedelta

import pytest
from temporalio.common import ActivityIDConflictPolicy, ActivityIDReusePolicy, Priority
from temporalio.exceptions import ActivityAlreadyStartedError

from tests.official.support import echo


async def test_running_id_is_refused_with_the_run_that_holds_it(queue):
    first = await queue.start(echo, "first")

    with pytest.raises(ActivityAlreadyStartedError) as caught:
        await queue.start(echo, "second", id=first.id)

    assert (caught.value.activity_id, caught.value.run_id) == (first.id, first.run_id)


async def test_running_id_can_be_joined(queue):
    first = await queue.start(echo, "first")
    policy = ActivityIDConflictPolicy.USE_EXISTING

    second = await queue.run(echo, "second", id=first.id, id_conflict_policy=policy)

    assert (second.run_id, await second.result()) == (first.run_id, "first")


async def test_closed_id_starts_a_new_run_and_the_old_one_stays(client, queue):
    first = await queue.run(echo, "first")

    await queue.run(echo, "second", id=first.id)

    assert await client.get_activity_handle(first.id).result() == "second"
    assert await client.get_activity_handle(first.id, run_id=first.run_id).result() == "first"


@pytest.mark.parametrize("policy", ["REJECT_DUPLICATE", "ALLOW_DUPLICATE_FAILED_ONLY"])
async def test_completed_id_can_be_refused(queue, policy):
    first = await queue.run(echo, "first")

    with pytest.raises(ActivityAlreadyStartedError):
        await queue.start(echo, "again", id=first.id, id_reuse_policy=ActivityIDReusePolicy[policy])


async def test_failed_only_policy_reuses_a_terminated_id(queue):
    first = await queue.start(echo, "first")
    await first.terminate()
    policy = ActivityIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY

    second = await queue.run(echo, "second", id=first.id, id_reuse_policy=policy)

    assert await second.result() == "second"


async def test_start_delay_holds_back_the_first_attempt(queue):
    delay = timedelta(milliseconds=500)

    handle = await queue.run(echo, "hi", start_delay=delay)

    described = await handle.describe()
    assert described.last_started_time >= described.schedule_time + delay
    assert described.execution_time == described.schedule_time + delay


async def test_backlog_is_served_by_priority_then_age(queue):
    arrivals = {"low": 5, "usual": None, "high": 1, "middle": 3}
    for name, key in arrivals.items():
        await queue.start(echo, name, id=f"{queue.name} {name}", priority=Priority(key))

    tasks = [(await queue.pick_up())[0] for _ in arrivals]

    assert [task.activity_id.split()[1] for task in tasks] == ["high", "usual", "middle", "low"]
