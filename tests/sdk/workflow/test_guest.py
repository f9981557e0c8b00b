"""Workflow code is checked without leaving a trace in the program around it."""

import datetime as dates
import logging
import socket
import sqlite3
import subprocess
import sys
import textwrap
import threading
from dataclasses import dataclass, field
from datetime import datetime

import pytest

import perdure
from perdure.sdk.workflow import guard
from tests.sdk.workflow.support import add_one, bug_of, run

HOST = """
    import asyncio, builtins, datetime, io, logging, os, random, socket, sys, threading, time

    def snapshot():
        owners = builtins, io, os, random, random._inst, socket, time, logging
        owners += datetime.datetime, datetime.date, logging.Logger, socket.socket
        return {(repr(o), k): v for o in owners for k, v in vars(o).items() if k[:2] != "__"}

    def changed():
        now = snapshot()
        return [name for name in now if callable(now[name]) and now[name] is not before.get(name)]

    audited = []
    sys.addaudithook(lambda event, _: event == "sys.addaudithook" and audited.append(event))
    before = snapshot()
    import perdure

    @perdure.activity
    async def look() -> list:
        # logging's own hook, by which an attempt's records get its id
        others = [name for name in changed() if name[1] != "_logRecordFactory"]
        return [*others, *filter(None, [sys.getprofile()])]

    @perdure.workflow
    async def looks() -> list:
        return await perdure.run(look)

    async def main():
        async with perdure.connect("perdure.db") as client, perdure.Worker(client, [look, looks]):
            print(await client.run(looks))

    asyncio.run(main())
    print(changed(), audited)
"""


def test_the_standard_library_is_as_it_was_beside_a_worker_and_after_it(tmp_path):
    program = [sys.executable, "-c", textwrap.dedent(HOST)]
    done = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["[]", "[] []"], done.stderr


class Order:
    def is_late(self):
        return dates.datetime.now() > datetime.min


def connect():
    with socket.socket() as link:
        link.bind(("127.0.0.1", 0))


RARE = {
    "datetime.now()": lambda: datetime.now(),
    "dates.datetime.now()": lambda: Order().is_late(),
    "link.bind": lambda: connect(),
    "open(": lambda: open(__file__),  # noqa: SIM115
    "sqlite3.connect": lambda: sqlite3.connect(":memory:"),
    "subprocess.run": lambda: subprocess.run(["true"]),
    "threading.Thread": lambda: threading.Thread(target=int).start(),
    "socket.create_connection": lambda: socket.create_connection(("127.0.0.1", 0)),
}


@pytest.mark.parametrize("slip", RARE)
async def test_a_slip_is_caught_after_the_watched_turns_too(embedded, monkeypatch, slip):
    monkeypatch.setattr(guard, "WATCHED_TURNS", 0)
    commit = RARE[slip]

    @perdure.workflow
    async def careless() -> None:
        commit()

    _, bug = await bug_of(embedded, careless)
    assert isinstance(bug, perdure.NonDeterministic)
    assert slip in str(bug)


async def test_a_slip_that_only_running_reveals_keeps_its_workflow_watched(embedded, monkeypatch):
    monkeypatch.setattr(guard, "WATCHED_TURNS", 1)

    @perdure.workflow
    async def careless() -> None:
        sys.modules["datetime"].__dict__["datetime"].now()

    for _ in range(2):
        assert "the clock was read" in str((await bug_of(embedded, careless))[1])


async def test_a_careful_workflow_is_not_watched_for_ever(embedded, monkeypatch):
    monkeypatch.setattr(guard, "WATCHED_TURNS", 2)

    @dataclass
    class Receipt:
        at: datetime = field(default_factory=datetime.now)

    @perdure.workflow
    async def careful() -> list[bool]:
        watched = []
        for number in range(4):
            logging.getLogger("tests").info("%s %s %s", perdure.now(), perdure.uuid(), Receipt())
            watched.append(sys.getprofile() is not None)
            await perdure.run(add_one, number)
        return watched

    assert await run(embedded, careful) == [True, True, False, False]
