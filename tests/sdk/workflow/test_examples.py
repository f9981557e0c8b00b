"""The programs in examples/, and the types that users see."""

import subprocess

from tests.sdk.support import ROOT


def printed(programs, path, *arguments):
    process = programs.start(ROOT / "examples" / path, *arguments, stdout=subprocess.PIPE)
    output, _ = process.communicate(timeout=100)
    assert process.returncode == 0
    return output.splitlines()


def test_payment(programs):
    assert printed(programs, "payment.py") == [
        "page: charge({'order': 'order-7', 'cents': 1250}) gave up: "
        "ConnectionError: no reply from the bank",
        "charged 1 time: 1250 cents",
    ]


def test_batch(programs):
    """With more items than a history of ordinary steps has room for."""
    assert printed(programs, "batch.py", 20_000) == ["19,999 embedded, 1 failed, 99,995 tokens"]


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
