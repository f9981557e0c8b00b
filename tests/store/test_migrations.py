"""Rows that a release stored still open, and their work goes on.

`version_1.json` has what that release stored for `leave_work`. Before a change of format, save the
current one in the same way: python -m tests.store.test_migrations
"""

import json
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import apsw
import psycopg
import pytest
from google.protobuf.json_format import MessageToDict
from msgspec.structs import replace

from perdure.core.errors import EngineStopped
from perdure.protocol import messages
from perdure.runtime import transfer
from perdure.store import SqliteDatabase, schema
from perdure.store.postgres.database import PostgresDatabase
from tests.databases import PostgresSchema, SqliteFile
from tests.engine.native import NativeWorker
from tests.engine.workflows import Flow, activity, finish, timer
from tests.harness import NAMESPACE, Clock, Driver, every, payloads
from tests.sdk.support import Programs


def rows_file(version):
    return Path(__file__).with_name(f"version_{version}.json")


def version_of(database):
    asked = "PRAGMA user_version" if isinstance(database, SqliteFile) else "SELECT * FROM format"
    return database.sql(asked)[0][0]


def leave_work(engine):
    engine.start("done", input="x" * 1100, retry=every(1))
    engine.poll().fail()
    engine.clock.advance(1)
    engine.poll().complete("result")
    for flow in (Flow(engine, "closed"), Flow(engine, "open")):
        flow.start(request_id="start")
        flow.step(activity("1"))
        engine.poll().complete(flow.id)
    Flow(engine, "closed").step(finish())
    Flow(engine, "open").step(activity("2"), timer("nap", 60))
    NativeWorker(engine).take()
    engine.start("queued", queue="elsewhere")


def without_sizes(flow):
    """A history that is stored compactly is smaller. Older runs have no system attributes."""
    history, description = flow.history(), flow.describe()
    for event in history:
        if event.HasField("workflow_task_started_event_attributes"):
            event.workflow_task_started_event_attributes.ClearField("history_size_bytes")
    description.workflow_execution_info.ClearField("history_size_bytes")
    description.workflow_execution_info.search_attributes.indexed_fields.pop("BuildIds", None)
    return history, description


def what_readers_see(engine):
    flows = [Flow(engine, id) for id in ("closed", "open")]
    jobs = [engine.job(id) for id in ("done", "queued")]
    step_attempts = engine.call(messages.GetAttempts(NAMESPACE, "1", workflow_id="closed"))
    return (
        [without_sizes(flow) for flow in flows],
        [(job.describe(), job.attempts()) for job in jobs],
        [replace(attempt, key=None) for attempt in step_attempts.entries],
        engine.list(),
    )


def load(database, version, monkeypatch, name=None):
    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:version])
        patch.setattr(schema, "FORMAT_VERSION", version)
        patch.setattr(PostgresDatabase, "_look", lambda *_, **__: None)  # it has no feed yet
        opened = database.open()
        opened.begin(True)
    with closing(opened):
        for table, rows in json.loads(rows_file(name or version).read_text("utf-8")).items():
            for row in rows:
                values = [bytes.fromhex(v[0]) if isinstance(v, list) else v for v in row.values()]
                marks = ", ".join(f"?{number}" for number in range(1, len(row) + 1))
                opened.query(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", values)
        if opened.is_optimistic:
            opened.reserve_keys()  # the block that these rows use
        opened.commit()


@pytest.mark.parametrize("version", range(1, schema.FORMAT_VERSION))
def test_what_a_release_stored_opens_whole(database, open_engine, clock, monkeypatch, version):
    fresh = Driver(SqliteDatabase(":memory:"), Clock(), 0)
    leave_work(fresh)
    load(database, version, monkeypatch)
    clock.now = fresh.clock.now
    engine = open_engine()

    assert version_of(database) == schema.FORMAT_VERSION
    assert what_readers_see(engine) == what_readers_see(fresh)
    fresh.close()

    assert engine.drain("elsewhere") == ["queued"]
    clock.advance(60)
    engine.poll().complete("again")  # its worker's lease has lapsed
    flow = Flow(engine, "open")
    flow.step(finish())
    assert flow.last("activity_task_completed").result == payloads("again")
    assert (flow.last("timer_fired").timer_id, flow.status) == ("nap", "COMPLETED")


def test_format_2s_strides_become_the_events_that_it_showed(
    database, open_engine, clock, monkeypatch
):
    load(database, 2, monkeypatch, "2_strides")
    shown = json.loads(rows_file("2_strides_events").read_text("utf-8"))
    flow = Flow(engine := open_engine())
    assert [MessageToDict(event) for event in flow.history()] == shown

    [attempt] = engine.call(messages.GetAttempts(NAMESPACE, "2", workflow_id=flow.id)).entries
    assert attempt.ended_at - attempt.started_at == 250_000
    clock.advance(60)
    engine.poll().complete("last")
    clock.advance(10)  # for which its task waits on the sticky queue
    flow.step(finish())
    assert (flow.outline().count("activity_task_completed"), flow.status) == (4, "COMPLETED")


@pytest.mark.parametrize("version", range(1, schema.FORMAT_VERSION))
@pytest.mark.parametrize("kind", ["file", "schema"])
def test_it_is_backed_up_as_it_is_and_can_be_restored(
    database, tmp_path, monkeypatch, clock, version, kind
):
    load(database, version, monkeypatch)
    backup = SqliteFile(tmp_path / "backup.db")
    new, opened = (
        SqliteFile(tmp_path / name) if kind == "file" else PostgresSchema() for name in "ab"
    )
    Driver(opened.open(), clock, 0).close()

    transfer.back_up(database.url, backup.url)
    for target in (new, opened):
        transfer.copy(backup.url, target.url)

    assert [version_of(one) for one in (database, backup, new)] == [version] * 3
    assert version_of(opened) == schema.FORMAT_VERSION
    for target in (new, opened):
        assert target.count("history") == database.count("history") > 0
        with closing(Driver(target.open(), clock, 0)) as restored:
            assert restored.drain("elsewhere") == ["queued"]


def save():
    engine = Driver(SqliteDatabase(":memory:"), Clock(), 0)
    leave_work(engine)
    query, lines = engine.database.query, []
    for table in schema.TABLE_NAMES:
        names = [column[1] for column in query(f"PRAGMA table_info({table})")]
        rows = (
            json.dumps(dict(zip(names, row, strict=True)), default=lambda blob: [blob.hex()])
            for row in query(f"SELECT * FROM {table}")
        )
        lines.append(f'"{table}": [' + ",".join(f"\n  {row}" for row in rows) + "]")
    rows_file(schema.FORMAT_VERSION).write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    save()


def perdure_command(database, *words):
    return Programs().run("-m", "perdure", *words, "--db", database.url)


def test_reading_never_migrates(database, monkeypatch):
    load(database, 2, monkeypatch)
    status, output = perdure_command(database, "activity", "list")
    assert status == 0 and "queued" in output
    for words in (["activity", "result", "queued"], ["migrate", "--check"]):
        status, output = perdure_command(database, *words)
        assert status == 1 and "perdure migrate" in output
    assert version_of(database) == 2
    assert [perdure_command(database, "migrate")[0] for _ in range(2)] == [0, 0]
    assert version_of(database) == schema.FORMAT_VERSION


@contextmanager
def older_process(database):
    """It does as an idle engine of 0.2.0 does."""
    if isinstance(database, SqliteFile):
        with closing(apsw.Connection(database.path)) as connection:
            yield connection.execute("SELECT count(*) FROM inbox").fetchall()
        return
    done = threading.Event()

    def keep_looking():
        while not done.wait(0.05):
            database.count("inbox")

    (thread := threading.Thread(target=keep_looking)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_a_writer_does_not_migrate_under_an_older_process(database, monkeypatch):
    load(database, 2, monkeypatch)
    with older_process(database):
        status, output = perdure_command(database, "activity", "start", "job")
        assert status == 1 and "An older process is using it" in output
        assert version_of(database) == 2
        assert perdure_command(database, "migrate", "--force")[0] == 0
    assert version_of(database) == schema.FORMAT_VERSION


def test_an_engine_stops_when_the_format_changes_under_it(database, engine):
    is_file = isinstance(database, SqliteFile)
    database.sql("PRAGMA user_version = 99" if is_file else "UPDATE format SET version = 99")
    with pytest.raises(EngineStopped, match="format version 99"):
        engine.start()
    engine.database.rollback()
    assert database.count("activities") == 0


KILLED_WHILE_MIGRATING = """
import os, sys
from perdure.store import open_database
from perdure.store.postgres import migration
from perdure.store.sqlite import file

for module in (migration, file):
    def and_die(*arguments, run=module.run_migrations):
        run(*arguments)
        os.kill(os.getpid(), 9)
    module.run_migrations = and_die
open_database(sys.argv[1])
"""


def test_a_kill_during_a_migration_leaves_the_old_format_whole(database, open_engine, monkeypatch):
    load(database, 2, monkeypatch)
    assert Programs().run("-c", KILLED_WHILE_MIGRATING, database.url)[0] == -9
    assert version_of(database) == 2
    assert open_engine().drain("elsewhere") == ["queued"]


def test_a_frozen_older_process_counts_on_postgresql(monkeypatch):
    load(database := PostgresSchema(), 2, monkeypatch)
    with psycopg.connect(database.server, application_name="perdure"):
        assert "An older process is using it" in perdure_command(database, "migrate")[1]
