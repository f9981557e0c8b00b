"""The engine's side of starts within an application's transaction."""

import threading

import psycopg
import pytest
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import NotFound, Unavailable
from perdure.protocol import inbox
from perdure.runtime import transfer
from perdure.store.postgres import database as postgres
from tests.databases import SqliteFile, only_postgres
from tests.harness import NAMESPACE, Driver, start_request

pytestmark = only_postgres
ACTIVITY = "StartActivityExecution"


@pytest.fixture
def application(database, engine):
    with psycopg.connect(database.server) as connection:
        yield connection


def post(connection, database, request_id, request, method=ACTIVITY, namespace=NAMESPACE):
    encoded = request if isinstance(request, bytes) else request.SerializeToString()
    connection.execute(
        f"INSERT INTO {database.schema}.inbox (request_id, namespace, id, type, method, request)"
        " VALUES (%s, %s, '', '', %s, %s)",
        (request_id, namespace, method, encoded),
    )


def reasons(engine, namespace=NAMESPACE):
    return {e.request_id: e.reason for e in engine.call(inbox.ListInbox(namespace)).entries}


def test_a_late_commit_is_not_missed(engine, clock, database, application):
    post(application, database, "1", start_request("slow"))
    with psycopg.connect(database.server) as quick:
        post(quick, database, "2", start_request("quick"))
    clock.settle()
    assert engine.drain() == ["quick"]

    application.commit()
    clock.settle()
    assert (engine.drain(), database.count("inbox")) == (["slow"], 0)


def test_engines_that_race_start_each_row_once(open_engine, engine, database, application):
    def work(driver):
        while database.count("inbox"):
            driver.turn()

    threads = [threading.Thread(target=work, args=[open_engine()]) for _ in range(3)]
    replace = {"workflow_id_conflict_policy": "WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING"}
    for number in range(1200):
        # Each start of an id makes a run, and request ids catch only a repeat of the latest.
        request = api.StartWorkflowExecutionRequest(
            workflow_id=str(number % 400), workflow_type={"name": "w"}, task_queue={"name": "q"}
        )
        request.MergeFrom(api.StartWorkflowExecutionRequest(**replace))
        post(application, database, f"{number:04}", request, "StartWorkflowExecution")
    application.commit()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert database.sql("SELECT count(*), max(generation) FROM workflows") == [(1200, 3)]


@pytest.mark.parametrize("has_committed", [False, True])
def test_a_commit_of_unknown_outcome(engine, clock, database, application, has_committed):
    def commit():
        del engine.database.commit
        if has_committed:
            engine.database.commit()
        raise Unavailable("the connection was cut")

    post(application, database, "1", start_request())
    application.commit()
    engine.database.commit = commit
    clock.advance(2)
    assert (engine.drain(), database.count("inbox")) == (["job"], 0)


def test_what_cannot_start_is_kept_with_its_reason(
    engine, clock, database, application, monkeypatch
):
    for name in ("_LOOK_SECONDS", "_LOOK_SECONDS_ALONE"):
        monkeypatch.setattr(postgres, name, 3600)  # as if each failed try took no time
    engine.start("taken", queue="elsewhere")
    engine.start("damaged", queue="elsewhere")
    database.sql("UPDATE activities SET state = 'x' WHERE id = 'damaged'")
    post(application, database, "1", b"\xff\xff")
    post(application, database, "2", start_request("a"), method="DeleteNamespace")
    post(application, database, "3", start_request("taken"))
    post(application, database, "4", start_request(""))
    post(application, database, "5", start_request("damaged"))
    post(application, database, "6", start_request("b"), namespace="missing")
    post(application, database, "7", start_request("good"))
    application.commit()
    clock.settle()

    assert engine.drain() == ["good"]
    found = reasons(engine) | reasons(engine, "missing")
    words = ["not an encoded", "must be one of", "already", "required", "internal", "not found"]
    for request_id, expected in enumerate(words, 1):
        assert expected in found[str(request_id)]

    engine.job("taken").do("Terminate")
    engine.call(inbox.ResolveInbox(NAMESPACE, "3", retry=True))
    engine.call(inbox.ResolveInbox(NAMESPACE, "1", retry=False))
    assert (engine.drain(), sorted(reasons(engine))) == (["taken"], ["2", "4", "5"])
    with pytest.raises(NotFound):
        engine.call(inbox.ResolveInbox(NAMESPACE, "6", retry=False))


def test_a_row_that_the_database_refuses_blocks_nothing(engine, clock, database, application):
    database.sql("ALTER TABLE activities ADD CHECK (id <> 'unstorable')")
    post(application, database, "1", start_request("unstorable"))
    post(application, database, "2", start_request("good"))
    application.commit()
    clock.settle()
    assert (engine.drain(), list(reasons(engine))) == (["good"], ["1"])


def test_rows_that_wait_start_in_a_copy(engine, clock, database, application, tmp_path):
    engine.close()
    post(application, database, "1", start_request())
    application.commit()
    transfer.copy(database.url, (target := SqliteFile(tmp_path / "copy.db")).url)
    assert Driver(target.open(), clock, seed=1).drain() == ["job"]
