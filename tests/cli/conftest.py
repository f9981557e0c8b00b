"""`cli` runs the real command in this process, on a file of the test's own."""

import io
import json
import logging
import os
import shlex
import sys
from contextlib import AsyncExitStack

import pytest

import perdure
from perdure.cli import main
from perdure.sdk.client import background
from tests.cli import jobs


class Keyboard(io.StringIO):
    def isatty(self):
        return True


class Cli:
    def __init__(self, monkeypatch, capsys):
        self._monkeypatch, self._capsys = monkeypatch, capsys

    def __call__(self, line, *more, status=0, typed=None):
        """Gives standard output, and keeps standard error in `err`."""
        self._monkeypatch.setattr(sys, "argv", ["perdure", *shlex.split(line), *more])
        self._monkeypatch.setattr(sys, "stdin", io.StringIO() if typed is None else Keyboard(typed))
        with pytest.raises(SystemExit) as exit:
            main()
        out, self.err = self._capsys.readouterr()
        code = exit.value.code or 0
        if isinstance(code, str):
            code, self.err = 1, self.err + code
        assert code == status, out + self.err
        return out

    def json(self, line, *more):
        return json.loads(self(line, *more, "--json"))

    def error(self, line, *more, **options):
        self(line, *more, status=1, **options)
        return self.err

    def statuses(self, kind):
        return {run["id"]: run["status"] for run in self.json(f"{kind} list")[::-1]}


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    for name in [name for name in os.environ if name.startswith("PERDURE_")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", [])
    return Cli(monkeypatch, capsys)


@pytest.fixture
def worker(cli):
    """An embedded application on the same file."""
    stack = AsyncExitStack()

    async def start():
        client = await stack.enter_async_context(perdure.connect("perdure.db"))
        await stack.enter_async_context(perdure.Worker(client, [jobs], grace=0))

    background.wait_for(start())
    yield
    background.wait_for(stack.aclose())
