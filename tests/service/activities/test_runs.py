"""An id's runs, their attempt logs, and what deleting them leaves."""

import pytest
from temporalio.api.failure.v1 import Failure
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import AlreadyExists, NotFound
from perdure.core.time import SECOND
from tests.engine.native import NativeWorker
from tests.harness import NAMESPACE, every, start_request


def fail_often(engine, clock, times):
    for n in range(1, times + 1):
        engine.poll().fail(f"error {n}")
        clock.advance(1)


def test_starts_of_one_id_in_one_batch_make_one_run(engine):
    first, repeat, rival = (engine.enqueue(start_request(request_id=id)) for id in "aab")
    engine.turn()
    assert (first.reply.started, repeat.reply.started) == (True, False)
    assert first.reply.run_id == repeat.reply.run_id == rival.call.reply.detail.run_id
    assert type(rival.call.reply) is AlreadyExists


def test_an_id_can_close_start_and_be_deleted_again_within_a_batch(engine):
    latest = engine.job()
    steps = [start_request(), latest.request("Terminate"), start_request()]
    steps += [latest.request("Delete"), start_request(input="last")]
    calls = [engine.enqueue(request) for request in steps]
    engine.turn()
    assert latest.describe().run_id == calls[-1].reply.run_id
    assert (len(engine.list()), engine.poll().input, engine.poll()) == (2, "last", None)


def test_deleting_the_latest_run_does_not_revive_an_earlier_one(engine):
    old = engine.start()
    engine.poll().complete("old")
    engine.start().do("Delete")

    with pytest.raises(NotFound):
        engine.job().describe()
    assert old.result() == "old"
    new = engine.start(id_reuse_policy="ACTIVITY_ID_REUSE_POLICY_REJECT_DUPLICATE")

    old.do("Delete")
    assert engine.job().describe().run_id == new.run_id


def test_a_deleted_runs_token_does_not_fit_the_next_run(engine):
    job = engine.start()
    task = engine.poll()
    job.do("Delete")
    engine.start()
    engine.poll()
    for stale in (task.complete, job.describe):
        with pytest.raises(NotFound):
            stale()


@pytest.mark.parametrize(
    ("action", "flags"),
    [("RequestCancel", [1, 0, 0]), ("Pause", [0, 1, 0]), ("Reset", [0, 0, 1])],
)
def test_a_heartbeats_reply_carries_the_request(engine, action, flags):
    job = engine.start()
    task = engine.poll()
    assert task.heartbeat().ByteSize() == 0
    for _ in range(2):
        job.do(action, request_id="once")
    reply = task.heartbeat()
    assert [reply.cancel_requested, reply.activity_paused, reply.activity_reset] == flags


def test_a_waiting_activity_can_be_completed_by_id(engine):
    job = engine.start()
    engine.call(api.RespondActivityTaskCompletedByIdRequest(namespace=NAMESPACE, activity_id="job"))
    assert (job.state, engine.poll()) == ("COMPLETED", None)


def test_the_attempt_log_has_the_worker_times_and_error_of_each_attempt(engine, clock):
    job, began = engine.start(retry=every(1)), clock.now
    task = engine.poll(identity="first")
    clock.advance(2)
    task.fail("no route")
    clock.advance(1)
    engine.poll(identity="second")

    failed, running = job.attempts()
    assert (failed.worker, failed.started_at, failed.ended_at) == (
        "first",
        began,
        began + 2 * SECOND,
    )
    assert Failure.FromString(failed.failure).message == "no route"
    assert (running.attempt, running.worker, running.ended_at) == (2, "second", 0)


def test_the_attempt_log_keeps_the_first_and_the_latest(engine, clock, database):
    job = engine.start(retry=every(1))
    fail_often(engine, clock, 40)
    engine.poll().complete()
    assert [entry.attempt for entry in job.attempts()] == [*range(1, 6), *range(21, 42)]
    assert database.count("attempts") == 25


def test_nothing_is_left_once_all_is_deleted(engine, clock, database):
    def start(id, **options):
        return engine.start(id, input="x" * 5000, schedule_to_close=900, **options)

    jobs = [start("flaky", retry=every(1))]
    fail_often(engine, clock, 30)
    engine.poll().complete()
    worker = NativeWorker(engine)
    jobs += [start("leased", heartbeat=5), start("paused"), start("ready"), start("late", delay=9)]
    worker.take()
    jobs[2].do("Pause")
    tables = ["activities", "timers", "ready", "leased", "leases", "briefs", "attempts"]
    assert all(database.count(table) for table in tables)

    for job in jobs:
        job.do("Delete")
    worker.stop()
    clock.advance(70)  # the queue's rates are kept for a minute
    assert {table: database.count(table) for table in tables} == dict.fromkeys(tables, 0)


def test_more_timers_than_a_batch_holds_all_fire(engine, clock, database):
    for n in range(1200):
        engine.enqueue(start_request(str(n), schedule_to_start=1))
    clock.settle()
    clock.advance(1)
    assert engine.list("ExecutionStatus != 'TimedOut'") == []
    assert (database.count("timers"), database.count("ready")) == (0, 0)


def test_no_task_is_given_out_past_its_deadline_while_timers_catch_up(engine, clock):
    for n in range(1200):
        engine.enqueue(start_request(str(n), schedule_to_close=5))
    clock.settle()
    clock.now += 60 * SECOND
    assert engine.poll() is None


def test_a_report_that_comes_after_the_deadline_in_the_timers_batch_still_counts(engine, clock):
    job = engine.start(start_to_close=5)
    task = engine.poll()
    clock.now += 6 * SECOND
    task.complete("just late")
    assert job.result() == "just late"
