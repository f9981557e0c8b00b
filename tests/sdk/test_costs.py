"""Limits with a cost, holds, and fairness keys."""

import asyncio

import pytest

import perdure
from tests.sdk.support import eventually

TOKENS = perdure.Limit(rate=100, per=60, cost=lambda guess, *_: guess, name="tokens")


def asking(env, starts, limit=TOKENS):
    began = env.now()

    @perdure.activity(limit=limit)
    async def ask(guess: float, spent: int | None = None, hold: int = 0) -> None:
        starts.append((guess, round((env.now() - began).total_seconds())))
        if spent is not None:
            perdure.context().spend(1)
            perdure.context().spend(spent)
        if hold and perdure.context().info.attempt == 1:
            raise perdure.Fail("429", retry_after=hold, hold_limit=True)

    return ask


async def test_costs_share_the_rate_and_a_dear_call_is_not_starved(perdure_env):
    ask, client = asking(perdure_env, starts := []), perdure_env.client
    handles = await client.start_many(ask, [60, 29.5, 100, 1, 0])
    async with perdure_env.worker([ask], concurrency=1):
        await asyncio.gather(*handles)
    assert starts == [(60, 0), (29.5, 0), (100, 60), (1, 120), (0, 120)]


@pytest.mark.parametrize(("spent", "next_at"), [(10, 0), (20, 0), (21, 60), (500, 60)])
async def test_spend_replaces_the_estimate(perdure_env, spent, next_at):
    limits = [TOKENS, perdure.Limit(rate=2, per=60, name="requests")]
    ask, client = asking(perdure_env, starts := [], limits), perdure_env.client
    handles = await client.start_many(ask, [perdure.call(90, spent), 80])
    async with perdure_env.worker([ask]):
        await asyncio.gather(*handles)
    assert starts == [(90, 0), (80, next_at)]


async def test_a_hold_stops_even_those_that_the_limit_had_admitted(perdure_env):
    ask, client = asking(perdure_env, starts := []), perdure_env.client
    handles = await client.start_many(ask, [perdure.call(1, None, 30), 2, 3])
    async with perdure_env.worker([ask], concurrency=1):
        await perdure_env.advance(1)
        [limit] = await client.limits()
        assert (limit.used, (limit.held_until - perdure_env.now()).seconds) == (1, 29)
        await asyncio.gather(*handles)
    assert starts == [(1, 0), (2, 30), (3, 30), (1, 30)]


async def test_a_call_by_name_has_its_cost_and_a_lowered_rate_still_lets_it_through(perdure_env):
    ask, client = asking(perdure_env, starts := []), perdure_env.client
    await client.set_limit("tokens", rate=50, per=60)
    async with perdure_env.worker([ask]):
        await asyncio.gather(*await client.start_many(perdure.remote("ask"), [90, 90]))
    assert starts == [(90, 0), (90, 60)]


@pytest.mark.parametrize(
    ("cost", "error"), [(101, "could never start"), (-1, "from 0 up"), (float("nan"), "from 0 up")]
)
async def test_a_bad_cost_is_refused_at_the_call(perdure_env, cost, error):
    with pytest.raises(perdure.InvalidArgument, match=error):
        await perdure_env.client.start(asking(perdure_env, []), cost)


async def test_a_tenants_backlog_does_not_hold_up_another_and_steps_inherit_the_key(perdure_env):
    client, order = perdure_env.client, []

    @perdure.activity
    async def job(tenant: str) -> None:
        order.append(tenant)

    @perdure.workflow
    async def batch(tenant: str) -> None:
        await perdure.map(job, [tenant] * 20)

    async with perdure_env.worker([batch]):
        big = await client.start(batch.options(fairness_key="big"), "big")
        await eventually(lambda: client.count("InWorkflow = true"))
        small = await client.start_many(
            job.options(fairness_key="small", fairness_weight=2), ["small"] * 4
        )
        async with perdure_env.worker([job], concurrency=1):
            await asyncio.gather(big, *small)
    assert order[:8].count("small") == 4
