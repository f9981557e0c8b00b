"""`perdure serve` and `perdure worker`. `make install-check` runs `perdure demo`."""

import socket
import sqlite3
from contextlib import closing

import pytest

import perdure
from benchmarks.processes import HOST, free_port
from tests.sdk.support import described

JOBS = """
import time, perdure

@perdure.activity
def stuck() -> None:
    perdure.context().heartbeat("begun")
    time.sleep(100)
"""


@pytest.fixture
def refusal(programs, tmp_path):
    def refusal(*arguments):
        status, output = programs.run("-m", "perdure", *arguments, cwd=tmp_path)
        assert status == 1, output
        assert "Traceback" not in output
        return output

    return refusal


def test_serve_names_a_port_in_use(refusal):
    with socket.create_server((HOST, 0)) as taken:
        port = taken.getsockname()[1]
        assert str(port) in refusal("serve", "--http-port", "off", "--port", port)


def test_serve_leaves_another_programs_file_alone(refusal, tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db")) as database:
        database.execute("CREATE TABLE users (name)")
    before = (tmp_path / "app.db").read_bytes()
    assert "not a Perdure database" in refusal(
        "serve", "--http-port", "off", "--db", "app.db", "--port", free_port()
    )
    assert (tmp_path / "app.db").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.jobs"], "no module 'nowhere.jobs'"),
        (["nowhere.py"], "no file nowhere.py"),
        ([".jobs"], "not a module"),
        (["json"], "json is not, and does not hold"),
        (["jobs.py", "other/jobs.py"], "the name 'jobs' is taken"),
        (["jobs", "--db", "jobs.py"], "not a SQLite file"),
        (["jobs", "--namespace", "nowhere"], "nowhere"),
    ],
)
def test_worker_explains_bad_input(refusal, tmp_path, arguments, message):
    (tmp_path / "other").mkdir()
    for name in ("jobs.py", "other/jobs.py"):
        (tmp_path / name).write_text(JOBS)
    assert message in refusal("worker", *arguments)


async def test_worker_exits_in_spite_of_a_stuck_thread(
    embedded, embedded_place, programs, tmp_path
):
    (tmp_path / "jobs.py").write_text(JOBS, "utf-8-sig", newline="\r\n")
    worker = programs.worker(tmp_path / "jobs.py", embedded_place, "--grace", 0)
    handle = await embedded.start(perdure.remote("stuck"))
    await described(handle, heartbeat_details="begun")
    worker.terminate()
    assert worker.wait(40) == 0
    now = await handle.describe()
    assert (now.state, now.attempt) == ("scheduled", 2)
