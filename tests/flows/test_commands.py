import json
import re
import subprocess

import httpx

import perdure
from tests.flows.support import call, document
from tests.sdk.support import ROOT

EXAMPLES = ROOT / "examples/flows"
ACTIVITIES = EXAMPLES / "activities.py"


def flow(programs, folder, *arguments):
    return programs.run("-m", "perdure", "flow", *arguments, cwd=folder)


def test_check_names_the_file_step_and_field(programs, tmp_path):
    (tmp_path / "bad.json").write_text(document(call("find_usr", "find")))

    status, output = flow(programs, tmp_path, "check", "bad.json", "-m", ACTIVITIES)

    assert (status, output) == (
        1,
        "bad.json: step 'find', field 'activity': no worker has registered 'find_usr'; "
        "did you mean 'find_user'?\n",
    )
    assert not (tmp_path / "perdure.db").exists()


def test_the_compiled_code_runs_as_a_module(programs, tmp_path, embedded_place):
    file = EXAMPLES / "notify.flow.json"
    (tmp_path / "own.py").write_text(flow(programs, tmp_path, "compile", file, "-m", ACTIVITIES)[1])
    programs.worker(tmp_path / "own.py", embedded_place, ACTIVITIES)

    with embedded_place.connect_sync() as client:
        notify = perdure.remote("notify", kind="workflow").options(queue="flows")
        assert client.run(notify) == {"sent": True, "receipt": "message to ada@example.org"}


def test_design_serves_the_examples_with_a_worker(programs, tmp_path):
    command = "flow", "design", EXAMPLES, "--http-port", "0", "--no-browser"
    designer = programs.start("-m", "perdure", *command, cwd=tmp_path, stdout=subprocess.PIPE)
    origin = re.search(r"http://127.0.0.1:\d+", designer.stdout.readline())[0]

    reply = httpx.post(f"{origin}/api/v1/perdure/GetCatalogue", json={"namespace": "default"})

    assert sorted(one["name"] for one in reply.json()["flows"]) == ["notify", "research"]
    assert reply.json()["hasFlowWorker"]


def test_publish_and_run_on_a_worker(programs, tmp_path, embedded_place):
    programs.worker(ACTIVITIES, embedded_place, "--flows")
    file = EXAMPLES / "research.flow.json"
    assert flow(programs, tmp_path, "publish", file, "-m", ACTIVITIES) == (
        0,
        "research is at version 1\n",
    )

    status, output = flow(programs, tmp_path, "run", "research", "topic=1984", "sources=2")

    assert status == 0, output
    assert json.loads(output[output.index("{") :]) == {
        "report": "1984: Notes on 1984 history. Notes on 1984 science.",
        "sources": 2,
    }


def test_run_a_file_with_its_own_worker(programs, tmp_path):
    file = EXAMPLES / "notify.flow.json"
    status, output = flow(programs, tmp_path, "run", file, "name=bob", "-m", ACTIVITIES)
    assert status == 0, output
    assert "there is no user 'bob'" in output
