import pytest

import perdure
from tests.sdk.support import described, eventually

go = perdure.Signal[None]("go")


@perdure.workflow
async def ship(is_last: bool = False) -> None:
    if not is_last:
        perdure.set_search_attributes({"Stage": "packed"}, Weight=2)
        perdure.set_memo(items=[], gift=None, by="Ann")
        await go.receive()
        perdure.set_search_attributes(Weight=None)
        perdure.continue_as_new(ship, True)
    await go.receive()


@pytest.mark.parametrize("cache", [0, None])
async def test_a_run_sets_its_own_labels_and_its_next_run_keeps_them(client, cache):
    await client.add_search_attribute("Stage", "keyword")
    await client.add_search_attribute("Weight", "int")
    async with perdure.Worker(client, [ship], cache=cache):
        handle = await client.start(ship.options(memo={"gift": True, "to": "Bo"}))
        await eventually(lambda: client.count("Stage = 'packed' AND Weight = 2"))
        await handle.signal(go)
        await handle.signal(go)
        await handle
    last = await handle.describe()
    assert last.search_attributes == {"Stage": "packed"}
    assert last.memo == {"items": [], "by": "Ann", "to": "Bo"}


async def test_an_attribute_that_is_not_defined_blocks_the_run_until_it_is(embedded):
    async with perdure.Worker(embedded, [ship]):
        handle = await embedded.start(ship)
        assert "is not defined" in (await described(handle, state="blocked")).last_error
