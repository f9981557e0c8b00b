"""Memos and search attributes, and completing a workflow's activity by its id."""

from datetime import UTC, datetime

import pytest

import perdure
from tests.sdk.support import eventually
from tests.sdk.workflow.support import add_one, run, working

DUE = datetime(2030, 5, 1, tzinfo=UTC)


@perdure.workflow(memo={"team": "shop"})
async def order(again: bool) -> None:
    if again:
        perdure.continue_as_new(order.options(search_attributes={"Total": 8}), False)


@perdure.workflow
async def basket() -> None:
    await perdure.run(order.options(id="child", search_attributes={"Total": 1}), False)


async def test_search_attributes_find_workflows_and_activities(client):
    for name, type in {"Customer": "keyword", "Due": "datetime", "Tags": "keyword_list"}.items():
        await client.add_search_attribute(name, type)
    labels = {"Customer": "acme", "Due": DUE, "Tags": ["a", "b"]}
    started = await client.start(add_one.options(id="a", search_attributes=labels), 1)
    await client.start(order.options(id="w", search_attributes=labels), False)
    await client.start(add_one, 1)

    found = client.list("Customer = 'acme' AND Due < '2031-01-01T00:00:00Z' AND Tags = 'b'")

    assert {each.id async for each in found} == {"a", "w"}
    assert (await started.describe()).search_attributes == labels | {"Due": "2030-05-01T00:00:00Z"}


async def test_continuing_as_new_keeps_labels_and_lays_its_own_over_them(embedded):
    await embedded.add_search_attribute("Customer", "keyword")
    await embedded.add_search_attribute("Total", "int")
    labels = {"Customer": "acme", "Total": 7}
    first = order.options(id="o", memo={"lines": [1, 2]}, search_attributes=labels)

    await run(embedded, first, True)

    last = await embedded.handle("o").describe()
    assert last.search_attributes == {"Customer": "acme", "Total": 8}
    assert last.memo == {"lines": [1, 2], "team": "shop"}


async def test_children_and_scheduled_runs_carry_their_labels(embedded):
    await embedded.add_search_attribute("Total", "int")
    await run(embedded, basket, also=[order])
    labelled = add_one.options(search_attributes={"Total": 1})
    await (await embedded.schedule(perdure.Schedule("s"), labelled, 1)).trigger()

    assert (await embedded.handle("child").describe()).memo == {"team": "shop"}
    assert await embedded.count("Total = 1") == 2


async def test_bad_labels_are_refused_by_name(embedded):
    await embedded.add_search_attribute("Total", "int")
    for labels, words in [({"Typo": 1}, "Typo is not defined"), ({"Total": "x"}, "Total of type")]:
        with pytest.raises(perdure.InvalidArgument, match=words):
            await embedded.start(order.options(search_attributes=labels), False)
    with pytest.raises(perdure.BadValue, match="the memo lock"):
        await embedded.start(order.options(memo={"lock": object()}), False)
    with pytest.raises(perdure.InvalidArgument, match="reserved"):
        order.options(memo={"perdure.activity": {}})
    with pytest.raises(TypeError, match="dict"):
        order.options(memo="urgent")
    with pytest.raises(perdure.InvalidArgument, match="keyword_list"):
        await embedded.add_search_attribute("Tags", "list")


@perdure.activity
async def ask() -> str:
    perdure.context().complete_later()
    return ""


@perdure.workflow
async def approval() -> str:
    return await perdure.run(ask.options(id="ask"))


async def test_a_workflows_activity_is_completed_by_id(embedded):
    async with working(embedded, approval, ask):
        handle = await embedded.start(approval)

        async def is_asked():
            return any(step.state == "started" for step in (await handle.describe()).activities)

        await eventually(is_asked)
        with pytest.raises(perdure.NotFound):
            await embedded.completion(id="ask").complete("no")
        with pytest.raises(perdure.InvalidArgument, match="workflow id"):
            embedded.completion(id="ask", workflow_id="")
        await embedded.completion(id="ask", workflow_id=handle.id).complete("yes")
        assert await handle == "yes"
