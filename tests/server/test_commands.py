"""`perdure serve`, `perdure worker` and `perdure key` as processes."""

import asyncio
import json
import logging
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from google.protobuf.json_format import ParseDict
from temporalio.api.workflowservice import v1 as api

from benchmarks.processes import HOST, free_port
from perdure.cli import app
from perdure.cli.support import logs
from perdure.core.errors import InvalidArgument, NotFound, Unavailable
from perdure.protocol import messages
from tests.server.support import DEFAULT, START, ok, open_stream, own, poll, start, until_polled

JOBS = """
import perdure

@perdure.activity(queue="q")
async def job(card: str) -> str:
    perdure.context().metrics.count("charges", 2)
    return card
"""


@contextmanager
def running(*arguments, **environment):
    command = [sys.executable, "-m", "perdure", *map(str, arguments)]
    env = os.environ | {"PERDURE_LOG_FORMAT": "json"} | environment
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def serving(db):
    return running("serve", PERDURE_URL=db, PERDURE_GRPC_PORT="0", PERDURE_HTTP_PORT="0")


def key(capsys, *arguments):
    app(["key", *arguments], result_action="return_value")
    return capsys.readouterr().out


def test_keys_are_created_listed_and_revoked(db, capsys):
    first = key(capsys, "create", "[red]ci", "--read-only", "--db", db).strip()
    second = key(capsys, "create", "admin", "--all-namespaces", "--db", db).strip()
    key(capsys, "revoke", first, "--db", db)

    listed = json.loads(key(capsys, "list", "--json", "--db", db))
    table = key(capsys, "list", "--db", db)

    assert [(k["id"], k["namespace"], k["access"], bool(k["revoked"])) for k in listed] == [
        (first[4:16], "default", "read-only", True),
        (second[4:16], None, "full", False),
    ]
    assert "[red]ci" in table
    assert first[-64:] not in table


def test_key_commands_catch_slips(db, capsys):
    with pytest.raises(InvalidArgument, match="no database"):
        key(capsys, "list", "--db", db)
    with pytest.raises(InvalidArgument, match="namespace is required"):
        key(capsys, "create", "ci", "--namespace", "", "--db", db)
    with pytest.raises(NotFound, match="defualt"):
        key(capsys, "create", "ci", "--namespace", "defualt", "--db", db)
    with pytest.raises(NotFound, match="no key has"):
        key(capsys, "revoke", "0" * 12, "--db", db)


@pytest.mark.parametrize("command", ["serve", "worker"])
def test_every_option_has_a_documented_environment_variable(command):
    arguments = app[command].assemble_argument_collection()

    page = (Path(__file__).parents[2] / "docs/operations.md").read_text("utf-8")
    assert len(arguments) > 5
    for argument in arguments:
        [variable] = argument.parameter.env_var
        assert f"| `{variable}` |" in page


def test_help_imports_nothing_heavy():
    code = "import sys, perdure.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert not {"grpc", "temporalio", "uvicorn", "apsw"} & set(loaded)


async def test_sigterm_answers_every_open_call(db):
    with serving(db) as process:
        urls = json.loads(process.stderr.readline())
        grpc_door = SimpleNamespace(address=urls["grpc_url"].removeprefix("grpc://"))
        begin = ParseDict(START, api.StartActivityExecutionRequest(namespace="default"))
        begin.activity_id, begin.task_queue.name = "a", "unserved"
        async with (
            httpx.AsyncClient(base_url=urls["http_url"], trust_env=False, timeout=60) as http,
            open_stream(grpc_door) as stream,
        ):
            polling = asyncio.create_task(poll(http))
            await until_polled(http)
            await stream.send(messages.RunActivity(begin), api.GetSystemInfoRequest())
            await stream.receive(1)

            process.terminate()

            assert type(*await stream.receive(1)) is Unavailable
            assert (await polling).status_code == 503
        assert process.wait(30) == 0
        assert [json.loads(line)["level"] for line in process.stderr] == ["info"]


async def test_worker_serves_its_activities_metrics_and_logs_no_payload(server, http, tmp_path):
    (tmp_path / "jobs.py").write_text(JOBS)
    port = free_port()
    arguments = "worker", tmp_path / "jobs.py", "--db", server.url, "--metrics-port", port
    with running(*arguments) as worker:
        await start(http, "good", input=["4242-secret"])
        await start(http, "bad", input=[{"card": "4242-secret"}])
        for id in ("good", "bad"):
            await ok(own(http, "AwaitActivity", id=id))

        scraped = (await http.get(f"http://{HOST}:{port}/metrics")).text
        worker.terminate()
        logged = await asyncio.to_thread(worker.stderr.read)

    assert 'charges_total{activity_type="job",workflow_type=""} 2.0' in scraped
    assert "does not fit its type" in logged
    assert "4242-secret" not in logged
    assert (await ok(http.get(f"{DEFAULT}/activities/good/outcome")))["outcome"]["result"]


@pytest.mark.parametrize("format", ["text", "json"])
def test_logs_mask_secrets_and_cannot_be_forged(format):
    secrets = f"postgresql://app:hunter2@p@db/x?password=hunter2 pdk_{'a' * 12}_{'b' * 64}"
    try:
        raise ValueError(secrets)
    except ValueError:
        fields = {"msg": "%s\nINFO forged\x1b[2J", "args": (secrets,), "exc_info": sys.exc_info()}

    line = logs.FORMATTERS[format].format(logging.makeLogRecord(fields | {"url": secrets}))

    assert f"postgresql://app:***@db/x?password=*** pdk_{'a' * 12}_***" in line
    assert not re.search("hunter2|bbbb|\x1b|\nINFO", line)
