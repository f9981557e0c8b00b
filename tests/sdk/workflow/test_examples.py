"""The programs in examples/, and the types that users see."""

import subprocess

from tests.sdk.support import ROOT


def printed(programs, path):
    process = programs.start(ROOT / "examples" / path, stdout=subprocess.PIPE)
    output, _ = process.communicate(timeout=100)
    assert process.returncode == 0
    return output.splitlines()


def test_order_saga(programs):
    assert printed(programs, "order_saga.py") == [
        "A: shipped as parcel-A",
        "B: shipped as parcel-B",
        "C: undone; declined by finance",
        "D: undone; no carrier serves AQ",
        "E: undone; cancelled",
        "reserved: ['A', 'B']; charged: ['A', 'B']",
    ]


def test_research(programs):
    assert printed(programs, "research/main.py") == [
        "killed the worker during the crawl",
        "the planner answered on call 3",
        "skipped: illustration (BadRequest, attempt 1)",
        "the crawl resumed at source 4",
        "fetches of each source: [1, 1, 1, 1, 2, 1]",
        "the large model failed 4 times; the small one wrote:",
        "tides.md: A report, as asked. Write a short report on tides ...",
    ]


def test_workflows_are_typed_end_to_end(programs):
    paths = ["tests/sdk/workflow/typed_sample.py", *map(str, ROOT.glob("examples/**/*.py"))]
    status, output = programs.run("-m", "mypy", "--strict", *paths, cwd=ROOT)
    assert status == 0, output
