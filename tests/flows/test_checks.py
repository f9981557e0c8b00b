import re

import pytest

from tests.flows.support import assign, call, echo, give, problems, start, step

X = assign("x", "1")
AWAIT_H = step("await", handles=["h"])


def branch(then, otherwise=()):
    return step("if", "choice", condition="True", then=then, **{"else": otherwise})


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([call("ecko", "a")], "step 'a', field 'activity': no worker .* did you mean 'echo'"),
        ([call("", "a")], "field 'activity': activity is required"),
        ([call("echo", "a")], "step 'a', field 'input.value': 'value' is required"),
        ([call("order", input={"item": "3"})], "'item' takes text, and this is a whole number"),
        ([call("order", input={"item": "''", "cuont": "1"})], "no input 'cuont'; did you mean"),
        ([call("ship", input={"order": "{'item': 'a'}"})], "needs the field 'count'"),
        ([call("order", input={"item": "''"}, output={"n": "result.cont"})], "mean 'count'"),
        ([start("echo", "")], "field 'handle': a name is required"),
        ([start("echo", "h"), start("echo", "h"), AWAIT_H], "name of another handle"),
        ([X, start("echo", "x"), step("await", handles=["x"])], "the name of a variable"),
        ([AWAIT_H], "there is no handle 'h'"),
        ([start("echo", "h")], "'h' is never awaited"),
        ([start("echo", "h"), AWAIT_H | {"comment": True}], "'h' is never awaited"),
        ([start("echo", "h"), branch([AWAIT_H])], "warning: .* not awaited on every path"),
        ([start("echo", "h"), echo("h"), AWAIT_H], "'h' is a handle"),
        ([start("echo", "h", comment=True), AWAIT_H], "which is commented out"),
        ([start("echo", "h", output={"x": "result"}), AWAIT_H], "an async call has no output"),
        ([branch([X]), give("x")], "'x' is set in only one branch of 'choice'"),
        ([X | {"comment": True, "label": "Old"}, give("x")], "by 'Old', which is commented out"),
        ([step("while", condition="False", steps=[X]), give("x")], "only inside the loop"),
        ([step("try", steps=[X], catch=[give("x")])], "'x' may not be set yet"),
        ([echo("1", into="x", onError={"then": "branch"}), give("x")], "only one branch"),
        ([step("signal", signal="s", into="x", timeout="1"), give("x")], "only one branch"),
        ([step("parallel", lanes=[[X], [assign("x", "2")]])], "two lanes set 'x'"),
        ([step("parallel", lanes=[[X], [echo("x")]])], "there is no variable 'x'"),
        ([step("parallel", lanes=[[give("1")]])], "a Return cannot be in a Parallel"),
        ([X, step("forEach", items="[1]", item="x")], "'x' is already in use"),
        ([step("forEach", items="3")], "items takes a list"),
        ([assign("flow", "1")], "'flow' is a reserved word"),
        ([assign("x = 1; y", "1")], "is not a name"),
        ([give("1"), X], "warning: .* never reached"),
        ([call("go", external=True, input={"1": "1", "b": "2"})], "'input.b': .* name them 1 to 2"),
        ([X, echo("1", output={"y": "x", "x": "result"})], "'x' is set by this same mapping"),
        ([step("child", flow="other")], "no flow named 'other' is published"),
        ([echo("1", retry={"firstInterval": 5, "maxInterval": 1})], "cannot be shorter"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_reported_on_its_step(steps, expected):
    found = problems(*steps)
    assert found and re.search(expected, found[0]), found


@pytest.mark.parametrize(
    "steps",
    [
        [branch([X], [assign("x", "2")]), give("x")],
        [branch([X], [step("fail", message="'no'")]), give("x")],
        [call("elsewhere", external=True, input={"a": "1"})],
        [X, echo("1", output={"y": "result", "x": "x + result"})],
        [call("nothing", comment=True, input={"a": "((("})],
        [assign("x", "None"), step("while", condition="not x or x.a", steps=[echo("1", into="x")])],
        [step("parallel", lanes=[[step("forEach", items="[1]")] for _ in "ab"])],
    ],
)
def test_sound_flows_have_no_problems(steps):
    assert problems(*steps) == []


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "open('f')",
        "v.format(v)",
        "flow",
        "perdure.now()",
        "lambda: 1",
        "[n for n in v]",
        "(y := 1)",
        "await v",
        "(yield)",
        "9 ** 9",
        "1 << 9",
        "'a' * 9",
        "'%9s' % 1",
        "f'{v:999999}'",
        "f'{v:{v}}'",
        "f'{v!r}'",
        "f\"{f'{v}'}\"",
        "len(*v)",
        "{**v}",
        "sorted(v, key=v)",
        "b'a'",
        "1j",
        "1e999",
        "0x" + "f" * 5000,
        "'\\ud800'",
        "v is 1",
        "1\nimport os",
        "1); print(1",
        "a\0",
        "-" * 5000 + "1",
        "(" * 3000 + ")" * 3000,
        "1" + "+1" * 4000,
        "[" + "1," * 600 + "]",
        "1 + 'a'",
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_an_expression_outside_the_subset_is_refused(text):
    [problem] = problems(give(text, "a"), inputs=[{"name": "v"}])
    assert problem.startswith("step 'a', field 'value': ")
