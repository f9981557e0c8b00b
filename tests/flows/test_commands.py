import json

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


def test_compile_prints_a_workflow(programs, tmp_path):
    file = EXAMPLES / "research.flow.json"
    status, output = flow(programs, tmp_path, "compile", file, "-m", ACTIVITIES)
    assert status == 0
    assert "async def research(topic: str, sources: int = 3) -> dict[str, Any]:" in output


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
