"""The statements that a busy engine runs must not read whole tables, or sort them."""

import re

from perdure.protocol import messages
from perdure.store import SqliteDatabase
from tests.harness import NAMESPACE, QUEUE, Driver, every


def live_a_little(engine, clock):
    jobs = [engine.start(str(n), input="x" * 2000, retry=every(1)) for n in range(3)]
    engine.poll().fail()
    engine.call(messages.RenewLease(NAMESPACE, -1, "native", {}, [], {}, [], 0))
    engine.call(messages.PollTasks(NAMESPACE, QUEUE, "native", -1, 0, 5))
    clock.advance(12)
    engine.poll().complete()
    assert len(engine.list()) == 3
    assert engine.list("ActivityId = '1'") == ["1"]
    for job in jobs:
        job.attempts()
        engine.job(job.id).do("Delete")


def test_hot_statements_use_indexes(clock):
    engine = Driver(SqliteDatabase(":memory:"), clock, 0)
    database, statements = engine.database, {}
    connection = database._connection()

    def note(_cursor, sql, values):
        statements[sql] = values
        return True

    connection.exec_trace = note
    live_a_little(engine, clock)
    connection.exec_trace = None

    tables = "|".join(name for (name,) in database.query("SELECT name FROM sqlite_schema"))
    plans = {
        sql: "\n".join(row[3] for row in database.query(f"EXPLAIN QUERY PLAN {sql}", values))
        for sql, values in statements.items()
        if sql.startswith(("SELECT", "DELETE", "UPDATE"))
    }
    engine.close()
    assert len(plans) > 15
    [by_id] = [sql for sql in plans if "closed_at + 0" in sql]
    assert "INDEX activities_by_id" in plans.pop(by_id)  # and only that id's runs are sorted
    wasteful = re.compile(rf"SCAN ({tables})\b|TEMP B-TREE")
    assert {sql: plan for sql, plan in plans.items() if wasteful.search(plan)} == {}
