"""`perdure replay`."""

import asyncio
import json
import runpy
import sys
import uuid

import pytest

import perdure
from tests.sdk.conftest import (  # noqa: F401
    embedded_place,
    place,
    postgresql_place,
    served_place,
    shared_server,
)
from tests.sdk.workflow.support import has, working
from tests.serving import ServerProcess

OLD = """\
import perdure

go = perdure.Signal[None]("go")

@perdure.activity
async def pay(what: str) -> int:
    return 0

@perdure.workflow
async def order(is_large: bool) -> None:
    print("noise")
    info = perdure.workflow_info()
    paid = await perdure.run(pay, info.namespace + info.run_id)
    if is_large:
        await perdure.run(pay, "insurance")
    await go.receive()
"""


@pytest.fixture
def module(cli, tmp_path, monkeypatch):
    """Writes code under a new name, since Python imports each name once."""
    monkeypatch.setattr(sys, "path", [*sys.path])

    def write(code):
        (tmp_path / (name := f"m{uuid.uuid4().hex}.py")).write_text(code)
        return name

    return write


def begin(place, file):  # noqa: F811
    code = runpy.run_path(file)

    async def main():
        async with place.connect() as client, working(client, code["order"], code["pay"]):
            await client.start(perdure.remote("other", kind="workflow").options(queue="java"))
            for id, is_large in (("small", False), ("large", True), ("closed", True)):
                handle = await client.start(code["order"].options(id=id), is_large)
                await has(handle, "workflow_task_completed", 2 + is_large)
            await handle.signal(code["go"])
            await handle

    asyncio.run(main())


def test_only_the_open_runs_that_would_break_are_named(cli, module, place, capsys):  # noqa: F811
    begin(place, old := module(OLD))
    capsys.readouterr()
    new = module(OLD.replace('"insurance"', '"cover"'))

    assert cli.json("replay", old, *place.arguments) == {
        "replayed": 2,
        "broken": [],
        "skipped": {"java": 1},
    }
    who, step, line, error = cli("replay", new, *place.arguments, status=1).splitlines()
    assert who.startswith("large (order, run ")
    assert step == '  Step: event 11, which runs activity pay(what="insurance")'
    assert line.endswith(f"{new}:15")
    assert 'the code now runs activity pay(what="cover")' in error
    assert cli.err.endswith("Replayed 2; 1 would break.\n")
    assert cli("replay --status completed", new, *place.arguments, status=1).startswith("closed ")


def test_each_kind_of_break_has_its_step_and_line(cli, module, embedded_place, capsys):  # noqa: F811
    begin(embedded_place, module(OLD))
    capsys.readouterr()
    insure = 'await perdure.run(pay, "insurance")'
    for old, new, event, line, text in [
        (insure, "pass", 11, 16, "does nothing more"),
        (insure, "return", 11, 9, "the code now returns"),
        (insure, "1 / paid", 5, 15, "ZeroDivisionError"),
        (insure, "import time; time.time()", 5, 15, "time.time()"),
        (insure, f"{insure}; await perdure.sleep(1)", 11, 15, "starts a timer"),
        ("-> int", "-> list[str]", 5, 13, "the result of pay"),
        ("def order", "def purchase", None, None, "no workflow of this name"),
    ]:
        file = module(OLD.replace(old, new))
        only = "WorkflowId = 'large'"
        [found] = json.loads(cli("replay --json", file, "--filter", only, status=1))["broken"]
        assert (found["event"], found["line"]) == (event, line), found
        assert text in found["error"]


def test_a_wrong_setup_function_is_named(cli, module):
    file = module(
        "import contextlib\n"
        "async def bare(): yield []\n"
        "@contextlib.contextmanager\n"
        "def single(): yield print\n"
        "@contextlib.contextmanager\n"
        "def lifespan(app): yield []\n"
    )
    for name, text in [
        ("missing", "has no 'missing'"),
        ("bare", "bare must be a function with @asynccontextmanager"),
        ("lifespan", "takes no arguments"),
        ("single", "single must yield a list"),
    ]:
        assert text in cli.error("replay", f"{file}:{name}")


def test_a_read_only_key_is_enough(cli, module, embedded_place, capsys, monkeypatch):  # noqa: F811
    begin(embedded_place, file := module(OLD))
    capsys.readouterr()
    monkeypatch.setenv("PERDURE_API_KEY", cli("key create ci --read-only").strip())
    with ServerProcess(embedded_place.url) as server:
        assert cli.json("replay", file, "--db", f"grpc://{server.address}")["replayed"] == 2
