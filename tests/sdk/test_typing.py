from tests.sdk.support import ROOT


def test_calls_are_typed_end_to_end(programs):
    status, output = programs.run("-m", "mypy", "--strict", "tests/sdk/typed_sample.py", cwd=ROOT)
    assert status == 0, output
