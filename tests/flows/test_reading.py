import json
import math

import pytest

from perdure.flows import reading
from perdure.flows.document import json_schema
from perdure.flows.problems import BadFlow
from tests.flows.random_flows import Maker
from tests.flows.support import assign, call, document, step
from tests.sdk.support import ROOT

EXAMPLES = sorted((ROOT / "examples/flows").glob("*.flow.json"))


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.name)
def test_a_file_is_written_as_it_was_read(file):
    assert reading.write(reading.read(file.read_bytes())) == file.read_text("utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_from_windows_reads_the_same(encoding):
    clean = reading.read(document(assign("x", '"café"', "a", label="naïve")))
    text = reading.write(clean).replace("  ", "\t").replace("\n", "\r\n")
    assert reading.read(text.encode(encoding)) == clean


def test_a_file_edited_by_hand_reads_the_same():
    edited = r"""// Greets.
    {"steps": [  /* the "only" step */
      {"id": "a", "type": "call", "retry": {"maxAttempts": 4.0,}, // for now
       "label": "http://a \" /* b */ ,]", "onError": {}},
    ], "name": "test", "format": 1, // done
    }"""
    clean = step("call", "a", label='http://a " /* b */ ,]', retry={"maxAttempts": 4})
    assert json.loads(reading.write(reading.read(edited))) == json.loads(document(clean))


def test_writing_loses_nothing():
    for seed in range(20):
        flow = reading.read(json.dumps(Maker(seed).flow()[0]))
        assert reading.read(reading.write(flow)) == flow, seed


def nested(depth):
    return step("if", f"if{depth}", condition="True", then=[nested(depth - 1)] if depth else [])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"", "it is empty"),
        (b'{/* a\nb */ "format": 1 "name": "a"}', "line 2, column 18: Expecting ',' delimiter"),
        (b'{"format": 1 /* }', "it ends too early"),
        ("{“format”: 1}", r"column 2: .* double quotes, at '\\u201c'"),
        ('{"name": "café"}'.encode("cp1252"), "save it as UTF-8"),
        (b'{"name": "\\ud800"}', "not valid Unicode"),
        (b"[" * 100_000, "nested too deeply"),
        (document(call("f", "a", heartbeat=math.nan)), "'a', field 'heartbeat': .* not a number"),
        (b"[]", "Expected `object`"),
        (b'{"name": "a"}', "field 'format': it is missing"),
        (b'{"format": 2, "novelty": 1}', "from a newer Perdure"),
        (
            b'{"steps": [{"id": "a", "value": "1", "value": "2"}]}',
            "'a', field 'value': it is given",
        ),
        (document(step("dance", "a")), "step 'a', field 'type': it cannot be 'dance'"),
        (document(call("f", "a", mode="Async")), "field 'mode': .* did you mean 'async'"),
        (document(call("f", "a", lable="")), "no such field; did you mean 'label'"),
        (document(step("timer", "a", seconds=5)), "step 'a', field 'seconds': .* in quotes"),
        (document(step("timer", "a\n")), "field 'id': an id is made of"),
        (document(step("timer", "a"), step("timer", "a")), "step 'a', field 'id': two steps"),
        (document(step("try", catch=[call("f", "a", retry={"backof": 2})])), "'a', field 'retry.b"),
        (document(call("f", "a", retry={"maxAttempts": 0})), "'a', field 'retry.maxAttempts'"),
        (document(nested(32)), "step 'if0': steps nest at most 32 deep"),
        (document(*(step("return") for _ in range(2001))), "at most 2,000 steps"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 70 else "",
)
def test_a_bad_file_is_told_by_its_cause(source, message):
    with pytest.raises(BadFlow, match=message):
        reading.read(source)


def test_the_published_schema_is_current():
    """Update it with: perdure flow schema > docs/flow.schema.json"""
    assert json.loads((ROOT / "docs/flow.schema.json").read_text()) == json_schema()


def test_a_default_keeps_its_floats():
    text = '{"format": 1.0, "name": "f", "inputs": [{"name": "a", "default": {"rate": 1.0}}]}'
    assert '"rate": 1.0' in reading.write(reading.read(text))
