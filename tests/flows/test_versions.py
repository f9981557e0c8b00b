"""Drafts, versions and the catalogue, on each kind of database and through a server."""

import pydantic
import pytest

import perdure
from perdure.protocol import flows
from tests.flows.support import Jobs, begin, call, document, give, send, step

GO = perdure.Signal[None]("go")


def says(text, name="test"):
    return document(give(repr(text), "end"), name=name)


async def test_a_stale_draft_is_refused(client):
    first = await send(client, flows.SaveFlow, says("first"))
    second = await send(client, flows.SaveFlow, says("second"), first.revision)
    assert await send(client, flows.SaveFlow, says("second"), first.revision) == second

    with pytest.raises(perdure.WrongState, match="saved by someone else"):
        await send(client, flows.SaveFlow, says("third"), first.revision)
    with pytest.raises(perdure.WrongState, match="already a flow named"):
        await send(client, flows.SaveFlow, says("third"))
    assert "second" in (await send(client, flows.GetFlow, "test", draft=True)).document


async def test_publishing_makes_a_version_and_spares_an_edited_draft(embedded):
    first = await send(embedded, flows.PublishFlow, says("one"))
    assert await send(embedded, flows.PublishFlow, says("one")) == first
    await send(embedded, flows.SaveFlow, says("mine"), first.revision)

    second = await send(embedded, flows.PublishFlow, says("two"))

    assert (first.version, first.is_changed, second.version, second.is_changed) == (
        1,
        False,
        2,
        True,
    )
    assert "mine" in (await send(embedded, flows.GetFlow, "test", draft=True)).document
    with pytest.raises(perdure.InvalidArgument, match="step 'a', field 'activity'"):
        await send(embedded, flows.PublishFlow, document(call("unknown", "a")))


async def test_open_runs_stay_on_their_version_and_their_childs(client):
    def parent(word):
        child = step("child", flow="child", output={"x": "result"})
        return document(step("signal", signal="go"), child, give(f"'{word} ' + x"))

    async with perdure.Worker(client, [], flows=True, grace=0):
        await send(client, flows.PublishFlow, says("child", "child"))
        await send(client, flows.PublishFlow, parent("old"))
        old = await begin(client)
        await send(client, flows.PublishFlow, says("new child", "child"))
        await send(client, flows.PublishFlow, parent("new"))
        await (new := await begin(client)).signal(GO)
        assert await new == "new new child"
    await send(client, flows.DeleteFlow, "child")
    await send(client, flows.DeleteFlow, "test")

    async with perdure.Worker(client, [], flows=True, grace=0):
        await old.signal(GO)
        assert await old == "old child"
    assert (await send(client, flows.ListFlows)).entries == []
    assert (await send(client, flows.PublishFlow, says("again"))).version == 3


@pytest.mark.parametrize(
    ("given", "message"),
    [({}, "'n': this input is required"), ({"n": "1"}, "takes a whole"), ({"m": 1}, "no such")],
)
async def test_a_runs_inputs_are_checked(embedded, given, message):
    await send(embedded, flows.PublishFlow, document(inputs=[{"name": "n", "type": "integer"}]))
    with pytest.raises(perdure.InvalidArgument, match=message):
        await begin(embedded, **given)


class Address(pydantic.BaseModel):
    city: str


class Person(pydantic.BaseModel):
    home: Address


@perdure.activity
def locate(person: Person, *more: int) -> list[Address]:
    return [person.home]


async def test_workers_register_their_activities(client):
    async with perdure.Worker(client, [Jobs(), locate], grace=0):
        catalogue = await send(client, flows.GetCatalogue)
    by_name = {activity.name: activity for activity in catalogue.activities}
    order = by_name["order"]

    assert (catalogue.served, catalogue.has_flow_worker) == (6, False)
    assert (order.queue, order.start_to_close, order.description) == (
        "orders",
        5,
        "Place an order.",
    )
    assert [(p.name, p.schema["type"], p.default) for p in order.parameters] == [
        ("item", "string", ""),
        ("count", "integer", "2"),
        ("note", "string", '"none"'),
    ]
    mistake = call("locate", input={"person": "{'home': {'city': 1}}"})
    [problem] = (await send(client, flows.CheckFlow, document(mistake))).problems
    assert "'home' that has a field 'city' that takes text" in problem.message


async def test_an_activity_that_its_queues_newest_worker_lacks_is_not_offered(embedded):
    for name in ("before", "after"):
        async with perdure.Worker(embedded, [perdure.activity(name=name)(lambda: 1)], grace=0):
            pass
    catalogue = await send(embedded, flows.GetCatalogue)
    assert [activity.name for activity in catalogue.activities] == ["after", "before"]
    assert catalogue.offered == 1
