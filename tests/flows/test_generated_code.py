import ast
import json
import subprocess
import sys

import pytest

import perdure
from perdure.flows import compiler, contracts, reading
from perdure.flows.document import walk
from perdure.protocol import flows
from perdure.sdk.worker import catalogue
from perdure.sdk.worker.contracts import describe_all
from tests.flows.random_flows import PIECES, Maker
from tests.flows.support import (
    KNOWN,
    Jobs,
    analysed,
    assign,
    begin,
    call,
    document,
    echo,
    send,
    step,
)
from tests.flows.test_reading import EXAMPLES


def code_of(flow, known=KNOWN):
    return compiler.compile_flow(flow, contracts.bind(flow, known, {})).code


def tree_of(code):
    """Without the workflow's docstring."""
    tree = ast.parse(code)
    if ast.get_docstring(tree.body[-1]) is not None:
        del tree.body[-1].body[0]
    return ast.dump(tree)


def test_no_label_or_description_changes_the_program():
    for seed in range(100):
        flow = reading.read(json.dumps(Maker(seed).flow()[0]))
        code = code_of(flow)
        compile(code.encode(), f"seed {seed}", "exec")
        assert all(line.isprintable() for line in code.split("\n")), seed
        for part in (flow, *walk(flow.steps)):
            part.description = ""
        for part in walk(flow.steps):
            part.label = ""
        assert tree_of(code) == tree_of(code_of(flow)), seed


@pytest.mark.parametrize(("first_seed", "cache"), [(0, 1000), (30, 1000), (60, 0)])
async def test_a_random_flow_does_what_it_says_and_no_more(embedded, first_seed, cache):
    async with perdure.Worker(embedded, [jobs := Jobs()], flows=True, grace=0, cache=cache):
        for seed in range(first_seed, first_seed + 30):
            flow, expected = (maker := Maker(seed)).flow()
            jobs.log.clear()
            await send(embedded, flows.PublishFlow, json.dumps(flow))
            try:
                outcome = "returns", await (await begin(embedded))
            except perdure.Failed as failure:
                outcome = "fails", failure.message
            assert (outcome, sorted(jobs.log)) == (expected, sorted(maker.log)), seed


def shape_of(code):
    """With every text emptied, and every name the same."""
    tree = ast.parse(code)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = ""
        elif isinstance(node, ast.Name):
            node.id = ""
    return ast.dump(tree)


@pytest.mark.parametrize("is_commented", [False, True])
def test_no_name_changes_the_program(is_commented):
    def named(text):
        retry = {"nonRetryable": [text]}
        steps = [
            call(text, "a", external=True, queue=text, input={text: repr(text)}, retry=retry),
            step("signal", "b", signal=text),
            step("try", "c", errors=[text], steps=[step("fail", message="''", errorType=text)]),
        ]
        steps = [one | {"comment": is_commented} for one in steps]
        return code_of(reading.read(document(*steps, inputs=[{"name": "v", "default": text}])))

    plain = shape_of(named("plain"))
    for piece in set(PIECES) - {"\0"}:  # which no name can hold
        assert shape_of(named(f"a{piece}b")) == plain, piece


def test_arguments_in_another_language_go_by_their_numbers():
    numbered = {key: key for key in sorted(str(number) for number in range(1, 12))}
    code = code_of(reading.read(document(call("GoOn", external=True, input=numbered))))
    assert "await perdure.run(go_on, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)" in code


def test_a_commented_step_is_commented_out():
    choice = step("if", condition="True", then=[echo("'hi'", comment=True, label="Greet")])
    code = code_of(reading.read(document(choice)))
    assert '        # Greet\n        # await perdure.run(echo, value="hi")\n        pass\n' in code
    assert "\n# echo = perdure.remote(" in code


def test_a_flow_with_errors_has_a_preview_and_no_program():
    text = document(assign("import os", "os.system('')", "a"))
    assert '_ = flow.note("a", ...)' in compiler.preview(*analysed(text)).code
    with pytest.raises(perdure.InvalidArgument, match="step 'a'"):
        code_of(reading.read(text))


def test_the_examples_code_passes_ruff_and_mypy(tmp_path):
    from examples.flows import activities

    known = describe_all(catalogue.read([activities]).activities)
    for file in EXAMPLES:
        flow = reading.read(file.read_bytes())
        (tmp_path / f"{flow.name}.py").write_text(code_of(flow, known), "utf-8")
    rules = "E,F,W,I,B,UP,SIM,RUF,C4,PIE"
    for command in (
        ["ruff", "format", "--isolated", "--no-cache", "--diff", tmp_path],
        ["ruff", "check", "--isolated", "--no-cache", "--select", rules, tmp_path],
        ["mypy", "--strict", tmp_path],  # run here, to share the project's cache
    ):
        ran = subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True)
        assert ran.returncode == 0, ran.stdout + ran.stderr
