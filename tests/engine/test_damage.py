"""Rows that cannot be read are set aside, and listed."""

from perdure.engine.committer import Committer
from perdure.protocol import insight
from perdure.protocol.limits import SetLimit
from tests.databases import SqliteFile
from tests.harness import NAMESPACE, start_request


def test_many_are_set_aside_in_few_batches(open_engine, clock, database, monkeypatch, caplog):
    first = open_engine()
    for number in range(1200):
        first.enqueue(start_request(f"bad{number}", schedule_to_close=5 if number % 2 else 5000))
    clock.settle()
    first.close()
    junk = "x'c1'" if isinstance(database, SqliteFile) else "'\\xc1'"
    database.sql(f"UPDATE activities SET state = {junk}")
    batches, commit = [], Committer._commit
    monkeypatch.setattr(Committer, "_commit", lambda *a: batches.append(1) or commit(*a))
    engine = open_engine()
    engine.start("good", queue="other")
    clock.advance(6)
    assert engine.drain("other") == ["good"]
    assert len(batches) < 30 and len(caplog.records) < 10
    listed = engine.call(insight.ListDamaged(NAMESPACE)).records
    assert {one.id for one in listed} == {f"bad{number}" for number in range(1, 1200, 2)}
    [problem] = [p for p in engine.call(insight.GetHealth(NAMESPACE)).problems if p.count == 600]
    assert problem.kind == "damaged"


def test_a_limit_whose_counts_are_damaged_begins_anew(open_engine, clock, database):
    first = open_engine()
    first.call(SetLimit(NAMESPACE, "work", concurrent=1))
    for id in "abc":
        first.start(id)
    first.close()
    junk = "'text'" if isinstance(database, SqliteFile) else "'\\xc1'"
    database.sql(f"UPDATE documents SET state = {junk} WHERE label = 'gate'")
    engine = open_engine()
    for _ in range(3):
        engine.poll().complete()
    assert [engine.job(id).state for id in "abc"] == ["COMPLETED"] * 3
