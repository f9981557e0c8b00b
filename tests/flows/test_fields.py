"""Inputs and their fields go by name, and one that the activity lacks is never dropped."""

import json
from pathlib import Path

import pytest
from pydantic import AliasChoices, BaseModel, ConfigDict, Field

import perdure
import perdure.testing
from perdure.cli.support.sources import load_module
from perdure.core.errors import InvalidArgument
from perdure.flows import compiler, contracts, reading
from perdure.protocol import flows
from tests.flows.support import Jobs, assign, call, document, give, run, send, step


class Aliased(BaseModel):
    unit_count: int = Field(1, alias="unitCount")


class Lenient(BaseModel):
    model_config = ConfigDict(populate_by_name=True)
    unit_count: int = Field(1, validation_alias=AliasChoices("unitCount", "units"))


class Renamed(BaseModel):
    unit_count: int = Field(1, serialization_alias="units")


@perdure.activity
async def aliased(value: Aliased) -> Aliased:
    return value


@perdure.activity
async def lenient(value: Lenient) -> Lenient:
    return value


@perdure.activity
async def renamed(value: Renamed) -> Renamed:
    return value


@pytest.fixture(autouse=True)
async def worker(embedded):
    async with perdure.Worker(embedded, [Jobs(), aliased, lenient, renamed], flows=True, grace=0):
        yield


@pytest.mark.parametrize(
    ("activity", "written", "read"),
    [
        ("aliased", "unitCount", "unitCount"),
        ("lenient", "unitCount", "unit_count"),
        ("lenient", "units", "unit_count"),
        ("lenient", "unit_count", "unit_count"),
        ("renamed", "unit_count", "unit_count"),
    ],
)
async def test_a_models_field_goes_by_the_names_that_it_takes(embedded, activity, written, read):
    first = call(activity, input={"value": f"{{'{written}': 5}}"}, into="once")
    second = call(activity, input={"value": "once"}, into="twice")
    assert await run(embedded, first, second, give(f"twice.{read}")) == 5


@pytest.mark.parametrize(("activity", "name"), [("aliased", "unit_count"), ("renamed", "units")])
async def test_a_name_that_the_model_would_pass_over_is_refused(embedded, activity, name):
    with pytest.raises(InvalidArgument, match=f"no field '{name}'"):
        await run(embedded, call(activity, input={"value": f"{{'{name}': 5}}"}))


async def test_a_misspelt_field_in_a_runs_input_fails_the_run(embedded):
    with pytest.raises(perdure.Failed, match="no field 'unitCuont'"):
        await run(
            embedded,
            call("aliased", input={"value": "given"}),
            inputs=[{"name": "given"}],
            given={"given": {"unitCuont": 5}},
        )


async def test_concurrent_passes_cannot_share_a_variable(embedded):
    body = [assign("area", "n * n"), step("timer", seconds="1")]
    loop = step("forEach", items="[1, 2]", item="n", concurrency=2, collect="area", steps=body)
    with pytest.raises(InvalidArgument, match="area"):
        await run(embedded, assign("area", "0"), loop | {"into": "areas"})


def test_the_order_of_keys_does_not_matter():
    text = (Path(__file__).parents[2] / "examples/flows/notify.flow.json").read_text()
    orders = (text, json.dumps(json.loads(text), sort_keys=True))
    read = [reading.read(one) for one in orders]
    assert len({compiler.compile_flow(f, contracts.bind(f, [], {})).code for f in read}) == 1


async def test_exported_code_brings_its_children(embedded, tmp_path):
    await send(embedded, flows.PublishFlow, document(give("7"), name="inner"))
    middle = document(step("child", flow="inner", output={"n": "result"}), give("n"), name="middle")
    await send(embedded, flows.PublishFlow, middle)
    outer = document(step("child", flow="middle", output={"n": "result"}), give("n + 1"))
    code = (await send(embedded, flows.CheckFlow, outer, with_children=True)).code
    (file := tmp_path / "exported.py").write_text(code)

    async with perdure.testing.Environment() as env, env.worker([module := load_module(str(file))]):
        assert await env.client.run(module.test) == 8
