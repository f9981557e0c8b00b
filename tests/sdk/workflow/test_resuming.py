"""Going on from the step that failed."""

import asyncio
import contextlib
import json
import random
from collections import Counter
from datetime import timedelta

import pytest

import perdure
from perdure.protocol import insight
from tests.sdk.workflow.support import events, go, has, working

DAY = timedelta(days=1)


class World:
    """Steps fail while they are `broken`, and wait while they are `held`."""

    def __init__(self):
        self.broken, self.held, self.seconds = set(), set(), {}
        self.begun, self.done, self.keys = Counter(), Counter(), {}
        self.env = None


world = World()


@pytest.fixture(autouse=True)
def new_world():
    world.__init__()


@pytest.fixture
def env(perdure_env):
    world.env = perdure_env
    return perdure_env


@perdure.activity
async def step(name: str) -> str:
    world.begun[name] += 1
    world.keys.setdefault(name, set()).add(perdure.context().info.idempotency_key)
    if name in world.seconds:
        await world.env.sleep(world.seconds[name])
    while name in world.held:
        await asyncio.sleep(0.01)
    if name in world.broken:
        raise perdure.Fail(f"{name} is broken", retry=False)
    world.done[name] += 1
    return name.upper()


@perdure.workflow
async def chain(names: list[str], local: bool = False) -> str:
    return "".join([await perdure.run(step.options(local=local), name) for name in names])


async def failed(client, workflow, *args, broken):
    world.broken = set(broken)
    handle = await client.start(workflow, *args)
    with pytest.raises(perdure.Failed):
        await handle
    world.broken = set()
    return handle


async def resumed(handle, workflow, **options):
    await handle.resume(**options)
    result = await handle
    perdure.replay(await handle.history(), [workflow])
    return result


async def test_parallel_results_are_kept_whether_they_came_before_or_after_the_failure(client):
    @perdure.workflow
    async def fan() -> list[str]:
        first = await perdure.run(step, "a")
        calls = (perdure.run(step, name) for name in "bcde")
        results = await asyncio.gather(*calls, return_exceptions=True)
        for result in results:
            if isinstance(result, Exception):
                raise result
        return [first, *results, await perdure.run(step, "f")]

    world.broken, world.held = {"c", "e"}, {"c", "d", "e"}
    async with working(client, fan, step):
        handle = await client.start(fan)
        await has(handle, "activity_task_completed", 2)
        world.held = {"d"}
        await has(handle, "activity_task_failed", 2)
        world.held = set()
        with pytest.raises(perdure.Failed, match="c is broken"):
            await handle
        old = client.handle(handle.id, run_id=handle.run_id)
        world.broken = set()
        assert await resumed(handle, fan) == list("ABCDEF")
    assert world.begun == Counter("abccdeef")
    assert len(world.keys["c"]) == 1
    assert (await old.describe()).status == perdure.Status.FAILED
    with pytest.raises(perdure.WrongState, match="later run"):
        await old.resume()
    with pytest.raises(perdure.WrongState, match="status Completed"):
        await handle.resume()


async def test_a_saga_is_refused_and_force_does_not_compensate_twice(client):
    @perdure.workflow
    async def saga() -> str:
        await perdure.run(step, "charge")
        try:
            return await perdure.run(step, "ship")
        except perdure.Failed:
            await perdure.run(chain, ["refund"])
            await perdure.run(step, "apologise")
            raise

    async with working(client, saga, chain, step):
        handle = await failed(client, saga, broken=["ship"])
        with pytest.raises(perdure.WrongState, match="ran chain, step"):
            await handle.resume()
        world.broken = {"ship"}
        with pytest.raises(perdure.Failed, match="ship is broken"):
            await resumed(handle, saga, force=True)
        world.broken = set()
        assert await resumed(handle, saga, force=True) == "SHIP"
        await handle.delete()
    assert world.begun == {"charge": 1, "ship": 3, "refund": 1, "apologise": 1}


@pytest.mark.parametrize("local", [False, True])
async def test_one_failure_after_another(env, local):
    async with env.worker([chain, step]):
        handle = await failed(env.client, chain, list("abcd"), local, broken="a")
        for name in "ac":
            world.broken = {name}
            with pytest.raises(perdure.Failed, match=f"{name} is broken"):
                await resumed(handle, chain)
        world.broken = set()
        assert await resumed(handle, chain) == "ABCD"
    assert world.begun == Counter("aaabccd")
    assert local or all(len(keys) == 1 for keys in world.keys.values())


async def test_a_fix_to_a_lone_call_applies_and_handled_failures_stand(env):
    def version(name, limit):
        @perdure.workflow
        async def flow() -> str:
            try:
                return await perdure.run(step, "optional")
            except perdure.Failed:
                once = perdure.Retry(max_attempts=1)
                return await perdure.run(step.options(start_to_close=limit, retry=once), name)

        return flow

    world.seconds = {"slwo": 50, "slow": 50}
    async with env.worker([old := version("slwo", 10), step]):
        handle = await failed(env.client, old, broken=["optional"])
    async with env.worker([new := version("slow", 100), step]):
        assert await resumed(handle, new) == "SLOW"
    assert world.begun["optional"] == 1


async def test_children_are_resumed_too(env):
    @perdure.workflow
    async def parent() -> list[str]:
        return await asyncio.gather(*(perdure.run(chain, list(s)) for s in ("ab", "cd", "ef")))

    world.seconds = {"d": 10, "f": 20}
    async with env.worker([parent, chain, step]):
        handle = await failed(env.client, parent, broken="d")
        assert await resumed(handle, parent) == ["AB", "CD", "EF"]
    assert world.begun == Counter("abcddeff")


async def test_what_a_task_group_cancelled_runs_again(env):
    @perdure.workflow
    async def group() -> list[str]:
        async with asyncio.TaskGroup() as tasks:
            started = [tasks.create_task(perdure.run(step, name)) for name in "abc"]
            started.append(tasks.create_task(perdure.run(chain, ["d", "e"])))
        return [task.result() for task in started]

    world.seconds = {"b": 10, "c": 20, "e": 20}
    async with env.worker([group, chain, step]):
        handle = await failed(env.client, group, broken="b")
        assert await resumed(handle, group) == ["A", "B", "C", "DE"]
    assert (world.begun["a"], world.begun["d"]) == (1, 1)


async def test_a_wait_that_timed_out_begins_again(env):
    @perdure.workflow
    async def approval() -> str:
        await perdure.run(step, "ask")
        await go.receive(timeout=3 * DAY)
        return "approved"

    async with env.worker([approval, step]):
        handle = await failed(env.client, approval, broken="")
        await handle.resume()
        await env.advance(2 * DAY)
        await handle.signal(go)
        assert await handle == "approved"
    assert world.begun == {"ask": 1}


async def test_the_workflows_own_failure_is_decided_again(env):
    def version(is_strict):
        @perdure.workflow
        async def flow() -> str:
            text = await perdure.run(step, "a")
            await go.receive()
            if is_strict:
                raise perdure.Fail("too short")
            return text

        return flow

    async with env.worker([strict := version(True), step]):
        handle = await env.client.start(strict)
        await env.advance()
        await handle.signal(go)
        with pytest.raises(perdure.Failed):
            await handle
    async with env.worker([lenient := version(False), step]):
        assert await resumed(handle, lenient) == "A"
    assert world.begun == {"a": 1}


@pytest.mark.parametrize("ending", ["cancel", "terminate", "time out"])
async def test_a_run_that_was_stopped_goes_on(env, ending):
    world.seconds = {"a": 40, "b": 40}
    async with env.worker([chain, step]):
        handle = await env.client.start(chain.options(schedule_to_close=60), list("abc"))
        await env.advance(50)
        with pytest.raises(perdure.WrongState, match="status Running"):
            await handle.resume()
        if ending != "time out":
            await getattr(handle, ending)()
        with pytest.raises(perdure.ExecutionError):
            await handle
        assert await resumed(handle, chain) == "ABC"
    assert world.begun == Counter("abbc")


async def test_a_run_that_never_began_is_resumed(env):
    handle = await env.client.start(chain, ["a"])
    await handle.terminate()
    async with env.worker([chain, step]):
        assert await resumed(handle, chain) == "A"


async def test_equal_calls_get_their_own_results_and_random_values_stay(env):
    numbers = iter(range(100))

    @perdure.activity
    async def draw(token: str) -> int:
        return next(numbers)

    @perdure.workflow
    async def flow() -> list[int]:
        alongside = await perdure.start(step, "a")
        await perdure.sleep(10)
        token = str(perdure.uuid())
        drawn = [await perdure.run(draw, token) for _ in range(4)]
        await alongside
        return drawn

    async with env.worker([flow, draw, step]):
        handle = await failed(env.client, flow, broken="a")
        assert await resumed(handle, flow, force=True) == [0, 1, 2, 3]


@perdure.workflow
async def tree(plan: list) -> str:
    async def follow(node):
        if isinstance(node, str):
            return await perdure.run(step, node)
        how, *parts = node
        if how == "sleep":
            await perdure.sleep(3)
        if how in ("in turn", "sleep"):
            return "".join([await follow(part) for part in parts])
        if how == "group":
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(follow(part)) for part in parts]
            return "".join(task.result() for task in tasks)
        results = await asyncio.gather(*map(follow, parts), return_exceptions=how == "all")
        for result in results:
            if isinstance(result, Exception):
                raise result
        return "".join(results)

    return await follow(plan)


@pytest.mark.parametrize("seed", range(20))
async def test_no_recorded_success_is_repeated(env, seed):
    chance, names = random.Random(seed), []

    def grow(depth):
        if not depth:
            names.append(f"s{len(names)}")
            return names[-1]
        parts = [grow(chance.randrange(depth)) for _ in range(chance.randint(2, 3))]
        return [chance.choice(["in turn", "sleep", "group", "gather", "all"]), *parts]

    plan = grow(4)
    world.seconds = {name: chance.uniform(1, 9) for name in names}
    world.broken = set(chance.sample(names, 2))
    async with env.worker([tree, step]):
        handle = await env.client.start(tree, plan)
        result, finished = None, {}
        for _ in range(3):
            try:
                result = await handle
            except perdure.Failed as error:
                world.broken.discard(error.message.split()[0])
                await env.advance(20)
                finished = {name: world.begun[name] for name in await successes(handle)} | finished
                await handle.resume(force=True)
    assert finished == {name: world.begun[name] for name in finished}
    assert result == "".join(names).upper()
    perdure.replay(await handle.history(), [tree])
    assert all(len(keys) == 1 for keys in world.keys.values())


async def successes(handle):
    ends = await events(handle, "activity_task_completed")
    results = (end.activity_task_completed_event_attributes.result for end in ends)
    return [json.loads(result.payloads[0].data).lower() for result in results]


async def test_large_results_outlive_the_old_run(env):
    @perdure.activity
    async def render(letter: str) -> str:
        return letter * 3 * 2**20

    @perdure.workflow
    async def flow() -> list[int]:
        before = await perdure.run(render, "x")
        alongside = await perdure.start(step, "a")
        await perdure.sleep(10)
        after = await perdure.run(render, "y")
        await alongside
        return [before.count("x"), after.count("y")]

    async with env.worker([flow, render, step]):
        handle = await failed(env.client, flow, broken="a")
    old = env.client.handle(handle.id, run_id=handle.run_id)
    await handle.resume(force=True)
    await old.delete()
    async with env.worker([flow, step]):
        assert await handle == [3 * 2**20] * 2


async def test_a_saga_that_raises_its_own_failure_is_refused(env):
    @perdure.workflow
    async def saga() -> str:
        await perdure.run(step, "charge")
        with contextlib.suppress(perdure.Failed):
            return await perdure.run(step, "ship")
        await perdure.run(chain, ["refund"])
        raise perdure.Fail("the order was undone")

    async with working(env.client, saga, chain, step):
        handle = await failed(env.client, saga, broken=["ship"])
        with pytest.raises(perdure.WrongState, match="ran chain"):
            await handle.resume()


async def test_the_steps_that_a_resumed_run_shares_can_be_inspected(env):
    async with working(env.client, chain, step):
        new = await failed(env.client, chain, ["a", "b", "c"], broken=["c"])
        old = env.client.handle(new.id, run_id=new.run_id)
        await resumed(new, chain)
    await old.delete()
    request = insight.InspectActivity("default", "2", new.run_id, new.id)
    shown = (await env.client._connection.call(request)).description
    assert (shown.input.payloads[0].data, shown.outcome.result.payloads[0].data) == (b'"b"', b'"B"')
