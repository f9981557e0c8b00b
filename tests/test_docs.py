"""Runs the examples of README.md and docs/*.md.

- A block fenced as `python` is a whole program. It runs as `example.py` in an empty folder, and
  must exit with status 0. Keep each one to a second or two.
- If a `text` block comes straight after it, that is exactly what it must print.
- `localhost:7233` and `127.0.0.1:7233` stand for a server that this file starts. All examples
  share it, so give each its own ids and queues.
- `postgresql://localhost/shop` stands for an empty database of the example's own.
- Fence a fragment that cannot run alone as `py`.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.databases import PostgresSchema
from tests.serving import ServerProcess

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(
    r"^```python\n(?P<code>.*?)^```$(?:\s*^```text\n(?P<output>.*?)^```$)?",
    re.MULTILINE | re.DOTALL,
)
ADDRESS = re.compile(r"(localhost|127\.0\.0\.1):7233")
DATABASE = re.compile("postgresql://localhost/shop")


def new_database():
    place = PostgresSchema()
    place.sql(f"CREATE DATABASE {place.schema}")
    return f"{place.server.rpartition('/')[0]}/{place.schema}"


def examples():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        text = page.read_text("utf-8")
        for found in EXAMPLE.finditer(text):
            line = text.count("\n", 0, found.start()) + 1
            yield pytest.param(found["code"], found["output"], id=f"{page.name}:{line}")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ServerProcess(tmp_path_factory.mktemp("docs") / "perdure.db") as server:
        yield server


@pytest.mark.parametrize(("code", "output"), list(examples()))
def test_example(code, output, tmp_path, request):
    code = ADDRESS.sub(lambda _: request.getfixturevalue("server").address, code)
    code = DATABASE.sub(lambda _: new_database(), code)
    (tmp_path / "example.py").write_text(code, "utf-8")

    ran = subprocess.run(
        [sys.executable, "example.py"],
        cwd=tmp_path,
        env={name: value for name, value in os.environ.items() if name != "PERDURE_URL"},
        capture_output=True,
        text=True,
        timeout=100,
    )

    assert ran.returncode == 0, ran.stdout + ran.stderr
    if output is not None:
        assert ran.stdout == output
