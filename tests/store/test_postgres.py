"""What is particular to PostgreSQL: its sessions, its settings, its clock, and poolers."""

import asyncio
import os
import shutil
import subprocess
import tempfile
import time
import traceback
import types
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import perdure
from benchmarks.postgres_server import AS_POSTGRES
from benchmarks.processes import HOST, free_port, serving
from perdure.core.errors import BadDatabase, Error, Unavailable
from perdure.core.time import SECOND
from perdure.store import open_database, schema
from perdure.store.postgres import database as postgres
from tests.databases import PostgresSchema, postgres_url
from tests.faults.load import stamp
from tests.faults.orders import approve, order, peek, receipt
from tests.harness import Driver
from tests.sdk.support import Programs, described

SECRET = "hunter2-secret"


@pytest.fixture
def database():
    return PostgresSchema()


def new_database(name, *settings):
    """For tests that change what all of a database's schemas share."""
    admin = PostgresSchema()
    admin.sql(f"CREATE DATABASE {name}")
    for setting in settings:
        admin.sql(f"ALTER DATABASE {name} SET {setting}")
    return PostgresSchema(admin.server.removesuffix("postgres") + name)


@pytest.fixture(scope="module")
def pooler():
    """PgBouncer in transaction mode, with fewer sessions than clients. Gives its URL."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "PgBouncer is not installed. Run: apt-get install pgbouncer"
    port, behind = free_port(), urlsplit(postgres_url()).port
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        (settings := Path(folder, "pgbouncer.ini")).write_text(
            f"[databases]\n* = host={HOST} port={behind} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n"
            "server_round_robin = 1\n"
        )
        with serving([*AS_POSTGRES, program, settings], port):
            yield f"postgresql://postgres@{HOST}:{port}/postgres"


@pytest.fixture(params=["direct", "pooled"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "perdure.db")
    server = request.getfixturevalue("pooler") if request.param == "pooled" else None
    return PostgresSchema(server).url


@perdure.workflow
async def counter() -> None:
    count.handle(lambda: approve.pending())
    await perdure.until(lambda: False)


@perdure.activity
async def linger() -> None:
    await asyncio.Event().wait()


count = perdure.Query[int]("count")


async def test_work_and_messages_cross_engines(url):
    functions = [stamp, order, receipt, counter, linger]
    async with (
        perdure.connect(url) as caller,
        perdure.connect(url) as first,
        perdure.connect(url) as second,
        perdure.Worker(first, functions, grace=0),
        perdure.Worker(second, functions, grace=0),
    ):

        async def place(id):
            handle = await caller.start(order.options(id=id), id)
            seen = await handle.update(peek, "peeked")
            await handle.signal(approve, "approved")
            result = await handle
            assert (result[:2], result[3]) == (seen, "approved")

        await asyncio.gather(*(place(f"order{number}") for number in range(10)))
        assert await caller.count("ExecutionStatus = 'Completed'") == 20

        counting, lingering = await caller.start(counter), await caller.start(linger)
        await counting.signal(approve, "one")
        assert await counting.query(count) == 1
        await described(lingering, attempt=1, state="started")
        for handle in (counting, lingering):
            await handle.cancel()
            with pytest.raises(perdure.Cancelled):
                await handle


def test_a_pooled_session_is_left_as_it_was_found(pooler, clock):
    database = PostgresSchema(pooler)
    with closing(Driver(database.open(), clock, 0)) as engine:
        engine.start()
        assert engine.database._writer.is_pooled
        assert engine.list() == ["job"]
        sessions = [open_session_state(pooler) for _ in range(4)]
    assert sessions == ["on|0|0"] * 4


def open_session_state(url):
    locks = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"
    sql = f"SELECT current_setting('enable_seqscan'), current_setting('lock_timeout'), ({locks})"
    return subprocess.check_output(["psql", "-XAtc", sql, url], text=True).strip()


@pytest.mark.parametrize("url", ["direct", "pooled", "sqlite"], indirect=True)
def test_processes_that_start_at_once_all_get_one_schema(url):
    script = (
        "import sys; from perdure.store import open_database, postgres\n"
        "print(flush=True); input(); database = open_database(sys.argv[1]); database.begin(True)\n"
        "print(database.reserve_keys()); database.commit(); database.close()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with Programs() as programs:
        processes = [programs.start("-c", script, url, **pipes) for _ in range(3)]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            print(file=process.stdin, flush=True)
        assert len({int(process.stdout.read()) for process in processes}) == 3


def test_another_programs_schema_is_left_alone(database):
    database.sql(f"CREATE SCHEMA {database.schema}")
    database.sql("CREATE TABLE activities (name TEXT)")
    with pytest.raises(BadDatabase, match=r"another program's tables.*\?schema=NAME"):
        database.open()
    assert database.count(f"pg_tables WHERE schemaname = '{database.schema}'") == 1


def test_a_newer_format_is_refused(database):
    database.open().close()
    database.sql(f"UPDATE format SET version = {schema.FORMAT_VERSION + 1}")
    with pytest.raises(BadDatabase, match="Upgrade Perdure"):
        database.open()


@pytest.fixture(scope="module")
def guarded():
    """The address of the test cluster, where the role `app` now needs its password."""
    admin = PostgresSchema()
    admin.sql(f"CREATE ROLE app LOGIN PASSWORD '{SECRET}'")
    rules = Path(admin.sql("SHOW hba_file")[0][0])
    rules.write_text(f"host all app {HOST}/32 scram-sha-256\n{rules.read_text()}")
    admin.sql("SELECT pg_reload_conf(), pg_sleep(0.3)")
    return f"{HOST}:{urlsplit(admin.server).port}"


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("app:not-{secret}@{address}/postgres", "password authentication failed"),
        ("app@{address}/postgres?password=not-{secret}", "password authentication failed"),
        ("app@{address}/postgres", "password"),
        ("app:{secret}@{address}/absent", 'database "absent" does not exist'),
        ("app:{secret}@{address}/postgres", "permission denied"),
        ("app:{secret}@{closed}/postgres", "cannot reach"),
        ("app:{secret}@{address}/postgres?sslmode=sometimes", "sslmode"),
        ("app:{secret}@{address}/postgres?sslmode=require", "SSL"),
        ("app:{secret}@{address}/postgres?colour=red", "colour"),
        ("app:{secret}@{address}/postgres?schema=Mine", "lower-case"),
        ("app:{secret}/x@{address}/postgres", "percent-encode"),
        ("app:x@{secret}/x@{address}/postgres", "percent-encode"),
        ("app:{secret}#x@{address}/postgres", "percent-encode"),
        ("app:{secret}?x=y@{address}/postgres", "percent-encode"),
        ("app:{secret}@{address}x/postgres", "port"),
        ("app:{secret}%zz@{address}/postgres", "percent-encode"),
        ("app:{secret}@{address}/postgres?connect_timeout=soon", "connect_timeout"),
        ("app:{secret}@{address}/postgres?client_encoding=LATIN1", "client_encoding"),
    ],
)
def test_a_wrong_url_is_explained_without_its_password(guarded, caplog, template, cause):
    closed = f"{HOST}:{free_port()}"
    url = "postgresql://" + template.format(secret=SECRET, address=guarded, closed=closed)
    with pytest.raises(Error, match=cause) as raised:
        open_database(url)
    assert SECRET not in "".join(traceback.format_exception(raised.value)) + caplog.text


def test_the_server_prints_no_password(guarded):
    url = f"postgresql://app:not-{SECRET}@{guarded}/postgres"
    options = ["--port", free_port(), "--http-port", "off", "--log-level", "debug"]
    status, output = Programs().run("-m", "perdure", "serve", "--db", url, *options)
    assert status and "password authentication failed" in output
    assert SECRET not in output and "Traceback" not in output


def test_a_role_needs_only_a_schema_of_its_own(guarded, database, clock):
    database.sql(f"CREATE SCHEMA {database.schema} AUTHORIZATION app")
    url = f"postgresql://app:{SECRET}@{guarded}/postgres?schema={database.schema}"
    with closing(Driver(open_database(url), clock, 0)) as engine:
        assert engine.start().state == "SCHEDULED"


@pytest.mark.parametrize("is_pooled", [False, True])
@pytest.mark.parametrize(("set_to", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_commits_are_synced_whatever_the_database_prefers(request, is_pooled, set_to, used):
    name = f"syncs_{set_to}_{is_pooled}".lower()
    database = new_database(name, f"synchronous_commit = {set_to}")
    if is_pooled:
        database = PostgresSchema(request.getfixturevalue("pooler").removesuffix("postgres") + name)
    with closing(database.open()) as opened:
        assert opened.query("SHOW synchronous_commit") == [(used,)]


def test_commits_stay_synced_when_the_servers_setting_changes_later(database):
    with closing(database.open()) as opened:
        [(source,)] = opened.query(
            "SELECT source FROM pg_settings WHERE name = 'synchronous_commit'"
        )
    assert source == "session"


def test_a_stricter_default_isolation_changes_nothing(clock):
    database = new_database("strict", "default_transaction_isolation = serializable")
    with closing(Driver(database.open(), clock, 0)) as engine:
        engine.start()
        engine.poll().complete("done")
        assert engine.job().result() == "done"


@pytest.mark.parametrize("hours", [-3, 3])
def test_the_clock_follows_the_databases(database, monkeypatch, hours):
    wrong = types.SimpleNamespace(monotonic=time.monotonic)
    monkeypatch.setattr(postgres, "time", wrong)
    wrong.time_ns = lambda: time.time_ns() + hours * 3600 * 10**9
    with closing(database.open()) as opened:
        assert abs(opened.now() - time.time_ns() // 1000) < 10 * SECOND
        wrong.time_ns = time.time_ns  # the machine's clock is put right
        opened.news()
        assert abs(opened.now() - time.time_ns() // 1000) < 10 * SECOND


def test_a_commit_is_not_acknowledged_once_its_session_has_gone(database):
    with closing(database.open()) as opened:
        opened.begin(exclusive=True)
        opened.query("INSERT INTO counters VALUES ('lost', 1)")
        [(pid,)] = opened.query("SELECT pg_backend_pid()")
        database.sql(f"SELECT pg_terminate_backend({pid}, 10000)")
        with pytest.raises(Unavailable):
            opened.commit()


def test_a_commit_is_not_acknowledged_after_a_failed_statement(database):
    with closing(database.open()) as opened:
        opened.begin(exclusive=True)
        with pytest.raises(Exception, match="division by zero"):
            opened.query("SELECT 1 / 0")
        with pytest.raises(RuntimeError, match="rolled back"):
            opened.commit()


def test_an_engine_carries_on_after_its_sessions_are_ended(engine, database, clock):
    job = engine.start()
    assert engine.list() == ["job"]
    database.sql(
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity"
        f" WHERE application_name = 'Perdure' AND query LIKE '%{database.schema}%'"
    )
    for call in (job.describe, engine.list):
        with suppress(Unavailable):
            call()
    clock.advance(1)
    engine.poll().complete("done")
    assert (job.result(), engine.list()) == ("done", ["job"])


def test_a_stopped_engine_holds_its_locks_only_for_a_while(database, monkeypatch, open_engine):
    monkeypatch.setitem(postgres._WRITER_SETTINGS, "idle_in_transaction_session_timeout", "300ms")
    with closing(database.open()) as stopped:
        monkeypatch.undo()
        engine = open_engine()
        stopped.begin(exclusive=True)
        assert engine.start().state == "SCHEDULED"
        with pytest.raises(Unavailable):
            stopped.commit()


def test_a_forked_child_leaves_its_parents_sessions_alone(database):
    script = """
import gc, os, sys, perdure
from tests.faults.load import stamp
with perdure.connect_sync(sys.argv[1], retry_for=0) as client:
    client.start(stamp, "before")
    client.count()
    if not (child := os.fork()):
        client.start(stamp, "child")
        gc.collect()
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
    client.start(stamp, "after")
    print(client.count())
"""
    assert Programs().run("-W", "ignore", "-c", script, database.url) == (0, "3\n")
