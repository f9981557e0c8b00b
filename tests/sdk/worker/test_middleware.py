"""Middleware, carried context, and whose a log record is."""

import asyncio
import contextlib
import logging

import pytest

import perdure
from perdure.testing import Environment
from tests.sdk.encrypted import SECRET, cipher
from tests.sdk.jobs_apart import EXECUTORS, Refused, in_thread, log, on_loop, tenant


@pytest.mark.parametrize("function", EXECUTORS)
async def test_middleware_wraps_each_attempt_and_sees_its_exception(tmp_path, function):
    seen = []

    @contextlib.asynccontextmanager
    async def outer(call):
        seen.append((call.name, call.arguments, call.info.attempt, tenant.get()))
        try:
            yield
        except Refused as error:
            seen.append(str(error))
            raise

    @contextlib.contextmanager
    def inner(call):
        tenant.set(tenant.get().upper())
        yield

    tenant.set("acme")
    async with (
        perdure.connect(tmp_path / "p.db", carry=[tenant]) as client,
        perdure.Worker(client, [function], middleware=[outer, inner]),
    ):
        assert await client.run(function, 0) == "ACME"
        with pytest.raises(perdure.Failed, match="403 for ACME") as caught:
            await client.run(function, -1, unit="km")
    assert caught.value.type == "Refused" and "_work" in caught.value.traceback
    assert seen == [
        (function.name, {"count": 0, "unit": "m"}, 1, "acme"),
        (function.name, {"count": -1, "unit": "km"}, 1, "acme"),
        "403 for ACME",
    ]


async def test_middleware_can_replace_an_error_but_not_hide_it(embedded):
    @contextlib.contextmanager
    def judge(call):
        tenant.set("x")
        with contextlib.suppress(Refused):
            yield
        if call.arguments["count"] == -2:
            raise perdure.Fail("no use", retry=False)

    async with perdure.Worker(embedded, [on_loop], middleware=[judge]):
        for count, error in ((-1, "403"), (-2, "no use")):
            with pytest.raises(perdure.Failed, match=error):
                await embedded.run(on_loop, count)
    with pytest.raises(TypeError, match="context manager"):
        perdure.Worker(embedded, [on_loop], middleware=[judge.__wrapped__])


who = perdure.Query[str]("who")


@perdure.workflow
async def family(depth: int) -> list[str]:
    who.handle(lambda: tenant.get("nobody"))
    if depth == 2:
        perdure.continue_as_new(family, 1)
    seen = [tenant.get("nobody"), await perdure.run(in_thread.options(local=True), 0)]
    if depth:
        seen += await perdure.run(family, 0)
        tenant.set("changed")
    return [*seen, *await perdure.map(on_loop, [0])]


@pytest.mark.parametrize("cache", [0, None])
async def test_context_reaches_workflows_steps_and_children_through_the_codec(place, cache):
    async def start(client):
        tenant.set(SECRET)
        return await client.start(family, 2), await client.start_many(on_loop, [0])

    options = {"namespace": place.namespace, "carry": [tenant], "codec": cipher}
    async with perdure.connect(place.url, **options) as client:
        handle, [many] = await asyncio.create_task(start(client))
        without = await client.start(on_loop, 0)
        tenant.set("the worker's own")
        async with perdure.Worker(client, [family, on_loop, in_thread], cache=cache):
            assert await handle == [*[SECRET] * 5, "changed"]
            assert (await handle.query(who), await many, await without) == (
                SECRET,
                SECRET,
                "nobody",
            )
    async with place.connect() as plain:
        events = (await plain.handle(handle.id).history()).events
        assert not any(SECRET.encode() in event.SerializeToString() for event in events)


async def test_a_worker_passes_on_what_it_does_not_restore(embedded_place):
    @perdure.workflow
    async def relay() -> list[str]:
        return [tenant.get("nobody"), await perdure.run(on_loop, 0)]

    tenant.set("acme")
    async with (
        perdure.connect(embedded_place.url, carry=[tenant]) as knowing,
        embedded_place.connect() as other,
        perdure.Worker(knowing, [on_loop]),
        perdure.Worker(other, [relay]),
    ):
        assert await knowing.run(relay) == ["nobody", "acme"]


def test_the_sync_client_and_the_test_environment_carry_too():
    with Environment(carry=[tenant]) as env, env.worker([on_loop]):
        token = tenant.set("acme")
        assert env.sync_client.run(on_loop, 0) == "acme"
        tenant.reset(token)


async def test_log_records_say_whose_they_are(embedded, caplog):
    @perdure.workflow
    async def order() -> None:
        log.info("begun")
        await perdure.run(in_thread, 1)

    caplog.set_level(logging.INFO, "shop")
    async with perdure.Worker(embedded, [order, in_thread], cache=0):
        await embedded.run(order.options(id="o-1"))
        log.info("outside")
    own = [
        {k: v for k, v in vars(one).items() if k.startswith("perdure_")} for one in caplog.records
    ]
    assert [tuple(fields.values()) for fields in own] == [
        ("o-1", "order", 1, "o-1"),
        ("1", "in_thread", 1, "o-1"),
        (),
    ]
