"""What takes a process of its own: help, completion, `perdure ui` and `worker --reload`."""

import re
import subprocess
import sys
from contextlib import contextmanager

import httpx
import psutil
import pytest

from benchmarks.processes import free_port
from tests.cli.support import eventually
from tests.serving import ServerProcess

PERDURE = [sys.executable, "-m", "perdure"]
JOBS = "import perdure\n@perdure.activity\nasync def version():\n    return {}\n"


@contextmanager
def running(log, *arguments):
    with log.open("w") as file:
        process = subprocess.Popen([*PERDURE, *arguments], stdin=subprocess.DEVNULL, stderr=file)
    try:
        yield
    finally:
        process.terminate()
        assert process.wait(60) == 0, log.read_text()


def test_help_loads_none_of_the_slow_modules():
    words = [sys.executable, "-X", "importtime", *PERDURE[1:], "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)

    assert "Usage: perdure" in done.stdout
    assert not re.search(r"\| +(temporalio|grpc|google|perdure\.sdk)\b", done.stderr)


def test_json_is_utf8_whatever_the_code_page(cli, monkeypatch):
    cli("activity start echo --id a")
    cli("activity complete a Zoë✅")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")

    assert subprocess.check_output([*PERDURE, "activity", "result", "a"]) == '"Zoë✅"\n'.encode()


def test_bash_completes_commands_and_options(cli, tmp_path):
    (tmp_path / "script").write_text(cli("completion bash"))

    def complete(line):
        words = f"COMP_WORDS=({line}); COMP_CWORD={line.count(' ')}; COMP_LINE='{line}'"
        call = "$(complete -p perdure | sed 's/.*-F \\([^ ]*\\).*/\\1/')"
        script = f'. ./script; {words}; {call}; echo "${{COMPREPLY[@]}}"'
        return subprocess.check_output(["bash", "-c", script], text=True).split()

    assert complete("perdure workflow sig") == ["signal"]
    assert complete("perdure activity list --sta") == ["--status"]


def test_commands_reach_a_server(cli, tmp_path, monkeypatch):
    with ServerProcess(tmp_path / "served.db") as server:
        monkeypatch.setenv("PERDURE_URL", f"grpc://{server.address}")
        cli("activity start echo --id a")
        assert cli.json("queue list")[0]["waiting"] == 1
        cli("activity cancel --type echo --yes")
        assert cli.statuses("activity") == {"a": "Canceled"}
        assert "its own console" in cli.error("ui")


def test_the_console_opens_on_an_applications_file(cli, worker, tmp_path, monkeypatch):
    monkeypatch.setenv("BROWSER", "sh -c 'echo $0 > opened' %s")
    cli("activity start echo --id a --wait")

    with running(tmp_path / "log", "ui", "--port", "0"):
        opened = tmp_path / "opened"
        url = eventually(lambda: opened.exists() and opened.read_text().strip())
        listed = httpx.get(f"{url}/api/v1/namespaces/default/activities", trust_env=False).json()

    assert url.startswith("http://127.0.0.1:")
    assert listed["executions"][0]["activityId"] == "a"


def test_a_reloading_worker_follows_edits_and_survives_a_bad_one(cli, tmp_path):
    jobs, log = tmp_path / "versioned.py", tmp_path / "log"
    jobs.write_text(JOBS.format(1))

    with running(log, "worker", "versioned", "--reload"):
        assert cli("activity start version --wait") == "1\n"
        jobs.write_text("def (")
        eventually(lambda: "starts again when a file changes" in log.read_text())
        jobs.write_text(JOBS.format(22))
        assert cli("activity start version --wait") == "22\n"

    assert "SyntaxError" in log.read_text()


def test_a_server_and_a_worker_run_on_two_cores_and_end_with_their_parent(cli, tmp_path):
    (tmp_path / "jobs.py").write_text(JOBS.format(7))
    url = f"grpc://127.0.0.1:{(port := free_port())}"
    serve = "serve", "--cores", "2", "--port", str(port), "--http-port", "off"
    with running(tmp_path / "serve.log", *serve):
        worker = subprocess.Popen([*PERDURE, "worker", "jobs.py", "--cores", "2", "--db", url])
        try:
            eventually(lambda: (tmp_path / "serve.log").read_text().count("serving") == 2)
            eventually(lambda: len(cli.json(f"workers --db {url}")) == 2)
            assert cli.json(f"activity start version --wait --db {url}") == 7
            assert "cannot listen" in cli.error(" ".join(serve))
        finally:
            worker.kill()
            worker.wait()
        eventually(lambda: cli.json(f"workers --db {url}") == [])


@pytest.mark.parametrize(("to_parent", "status"), [(True, 0), (False, 1)])
def test_a_signal_to_each_process_is_not_a_second_one(cli, tmp_path, to_parent, status):
    """Sent to a child alone, it stops them all, and the command fails so that it is restarted."""
    (tmp_path / "jobs.py").write_text(JOBS.format(7))
    cli("activity start version --id a")
    with subprocess.Popen([*PERDURE, "worker", "jobs.py", "--cores", "2"]) as parent:
        eventually(lambda: len(cli.json("workers")) == 2)
        children = psutil.Process(parent.pid).children()
        for process in [parent, *children] if to_parent else children[:1]:
            process.terminate()
        assert parent.wait(60) == status
