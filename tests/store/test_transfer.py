"""Backups and copies."""

import os
import subprocess
import sys
import tracemalloc
from contextlib import closing

import apsw
import pytest
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import BadDatabase, InvalidArgument
from perdure.protocol import messages
from perdure.runtime import transfer
from perdure.store import schema
from perdure.store.sqlite import database as sqlite
from tests.databases import PostgresSchema, SqliteFile, only_sqlite
from tests.engine import test_retention as workflows
from tests.engine.native import NativeWorker
from tests.harness import NAMESPACE, Driver, Task, every, payload


@pytest.fixture(params=["to sqlite", "to postgresql"])
def target(request, tmp_path):
    return SqliteFile(tmp_path / "copy.db") if request.param == "to sqlite" else PostgresSchema()


def contents(database):
    """Search attributes are the same JSON, spelled in each database's own way."""
    return {
        table: sorted(
            repr([value for value in row if not str(value).startswith("{")])
            for row in database.sql(f"SELECT * FROM {table}")
        )
        for table in schema.TABLE_NAMES
        if table != "counters"
    }


def test_open_work_goes_on_in_the_copy(engine, clock, database, target):
    customer = {"Customer": "INDEXED_VALUE_TYPE_KEYWORD"}
    engine.call(AddSearchAttributesRequest(namespace=NAMESPACE, search_attributes=customer))
    engine.start("running", search_attributes={"indexed_fields": {"Customer": payload("é'x")}})
    running = engine.poll()
    engine.start("leased")
    NativeWorker(engine).take()
    engine.start("retrying", input="x" * 5000, retry=every(60))
    engine.poll().fail()
    workflows.start(engine)
    timer = "start_timer", {"timer_id": "t", "start_to_fire_timeout": {"seconds": 60}}
    workflows.decide(engine, timer, workflows.step("step"))
    engine.close()
    progress = []

    counts = transfer.copy(database.url, target.url, lambda *both: progress.append(both))

    assert contents(target) == contents(database)
    assert progress[-1] == (sum(counts.values()),) * 2
    moved = Driver(target.open(), clock, seed=9)
    assert moved.list("Customer = 'é\\'x'") == ["running"]
    Task(moved, running.reply).complete("moved")
    assert moved.job("running").result() == "moved"
    moved.start("new")  # with a key that no copied record has
    clock.advance(61)
    assert sorted(moved.drain()) == ["leased", "new", "retrying", "step"]
    workflows.decide(moved, workflows.COMPLETE)
    assert moved.call(messages.AwaitWorkflow(NAMESPACE, "w")).status == "Completed"


def test_a_copy_is_of_one_moment(engine, database, target):
    engine.start("before")
    expected, later = contents(database), iter(range(100))
    transfer.copy(database.url, target.url, lambda *_: engine.start(f"later{next(later)}"))
    assert contents(target) == expected != contents(database)


def test_a_copy_that_fails_leaves_nothing_and_can_be_repeated(engine, database, target, tmp_path):
    def interrupt(done, total):
        if done == total:
            raise KeyboardInterrupt

    engine.start()
    with pytest.raises(KeyboardInterrupt):
        transfer.copy(database.url, target.url, interrupt)
    assert not list(tmp_path.glob("*copy.db*"))
    assert transfer.copy(database.url, target.url)["activities"] == 1


def test_a_target_may_have_been_opened_but_not_used(engine, clock, database, target):
    engine.start("mine")
    Driver(target.open(), clock, seed=9).close()
    transfer.copy(database.url, target.url)
    before = contents(target)

    with pytest.raises(InvalidArgument, match=r"in use \(it has activities"):
        transfer.copy(database.url, target.url)
    assert contents(target) == before


def test_a_target_whose_work_was_deleted_is_refused(engine, clock, database, target):
    other = Driver(target.open(), clock, seed=9)
    other.start().do("Delete")
    with pytest.raises(InvalidArgument, match="work has run in it"):
        transfer.copy(database.url, target.url)


def test_a_missing_source_is_not_created(database, target, tmp_path):
    with pytest.raises(BadDatabase, match="there is no Perdure database"):
        transfer.copy(database.url, target.url)
    assert not list(tmp_path.iterdir())


def test_large_rows_are_streamed(engine, database, target):
    for number in range(40):
        engine.start(str(number), input="x" * 1_000_000)
    tracemalloc.start()
    try:
        transfer.copy(database.url, target.url)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert target.count("briefs") == 40
    assert peak < 25_000_000


def test_a_backup_of_a_live_database_is_private_and_works(engine, clock, database, tmp_path):
    engine.start()
    task = engine.poll()
    (folder := tmp_path / "backups").mkdir()
    backup = SqliteFile(folder / "it's here.db")

    transfer.back_up(database.url, backup.url)

    assert os.listdir(folder) == ["it's here.db"]
    assert os.stat(backup.path).st_mode & 0o777 == 0o600
    restored = Driver(backup.open(), clock, seed=9)
    Task(restored, task.reply).complete("restored")
    assert restored.job().result() == "restored"


@only_sqlite
def test_a_backup_overwrites_only_when_told_and_never_an_open_file(engine, database, tmp_path):
    (path := tmp_path / "old.db").write_text("last night's")
    with pytest.raises(InvalidArgument, match="--force"):
        transfer.back_up(database.url, str(path))
    with pytest.raises(BadDatabase):
        transfer.back_up(str(tmp_path / "typo.db"), str(path), replace=True)
    assert path.read_text() == "last night's"

    transfer.back_up(database.url, str(path), replace=True)
    with closing(SqliteFile(path).open()), pytest.raises(InvalidArgument, match="is open"):
        transfer.back_up(database.url, str(path), replace=True)
    with pytest.raises(InvalidArgument, match="the database itself"):
        transfer.back_up(database.url, database.url, replace=True)


@only_sqlite
def test_a_long_reader_seldom_holds_up_the_writer(engine, database, monkeypatch):
    waits = []
    monkeypatch.setattr(sqlite, "_CHECKPOINT_PAGES", 10)
    monkeypatch.setattr(sqlite, "_MOST_WAL_PAGES", 200)
    monkeypatch.setattr(sqlite, "_READER_WAIT_SECONDS", 0)
    monkeypatch.setattr(sqlite.time, "sleep", waits.append)
    with closing(apsw.Connection(database.path)) as reader:
        reader.execute("BEGIN; SELECT count(*) FROM namespaces").fetchall()
        for number in range(100):
            engine.start(str(number))
    assert 0 < len(waits) < 10


@only_sqlite
def test_the_commands(engine, database, tmp_path):
    def perdure(*arguments):
        command = [sys.executable, "-m", "perdure", *arguments]
        ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return ran.returncode, ran.stderr

    engine.call(api.RegisterNamespaceRequest(namespace="other"))
    engine.start()
    target = PostgresSchema()
    assert perdure("backup", "b.db", "--db", database.url)[0] == 0
    status, said = perdure("copy", "b.db", target.url)
    assert (status, "with 1 activities" in said, target.count("namespaces")) == (0, True, 2)
    status, said = perdure("copy", "grpc://127.0.0.1:1", "c.db")
    assert (status, said.count("\n"), "not on a server" in said) == (1, 1, True)
