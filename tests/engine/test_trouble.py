"""Failing commits, damaged rows, a full disk and overload."""

import pytest
from temporalio.api.enums.v1 import ResourceExhaustedCause

from perdure.core.errors import DiskFull, Exhausted, Internal, NotFound, Unavailable
from perdure.core.namespace import Namespace
from perdure.engine import Operation
from tests.databases import only_sqlite
from tests.engine.native import NativeWorker
from tests.harness import Pending, poll_request, start_request

LARGE = "x" * 200_000


def on_next_commit(engine, act):
    """`act` runs in its place, and gets the real one."""
    commit = engine.database.commit

    def once():
        engine.database.commit = commit
        act(commit)

    engine.database.commit = once


def lose_the_answer(commit):
    commit()
    raise Unavailable("the connection was lost")


def lose_the_commit(_commit):
    raise Unavailable("the connection was lost")


def damage(engine, open_engine, database, statement):
    """Gives an engine that has never seen the rows whole."""
    engine.close()
    database.sql(statement)
    return open_engine()


def garble(id):
    return f"UPDATE activities SET state = substr(state, 1, 5) WHERE id = '{id}'"


def test_nothing_is_answered_before_the_commit(engine, database):
    calls = [engine.send(poll_request()), engine.enqueue(start_request())]
    calls += [engine.enqueue(engine.job().request("Describe")), engine.enqueue(start_request())]
    seen = []

    def watch(commit):
        seen.append(([call.done for call in calls], database.count("activities")))
        commit()

    on_next_commit(engine, watch)
    engine.turn()
    assert seen == [([False] * 4, 0)]
    assert ([call.done for call in calls], database.count("activities")) == ([True] * 4, 1)


@pytest.mark.parametrize("error", [ZeroDivisionError(), NotFound("refused")])
def test_a_call_that_fails_halfway_fails_alone_and_leaves_nothing(engine, database, error):
    def step(batch):
        batch.put(Namespace("half", "made"))
        batch.flush()
        raise error

    poll, broken, operation = engine.send(poll_request()), Pending(None), Operation(step)
    operation.call = broken.call
    starts = [engine.enqueue(start_request(id)) for id in "abc"]
    engine.engine.submit([operation])
    starts += [engine.enqueue(start_request(id)) for id in "def"]
    engine.clock.settle()

    assert type(broken.call.reply) is (NotFound if isinstance(error, NotFound) else Internal)
    assert all(start.reply.started for start in starts)
    assert [poll.reply.activity_id, *engine.drain()] == list("abcdef")
    assert database.count("namespaces") == 1


@pytest.mark.parametrize(("mishap", "is_new"), [(lose_the_answer, False), (lose_the_commit, True)])
def test_after_a_commit_of_unknown_outcome_the_same_request_is_safe(engine, clock, mishap, is_new):
    request = start_request(request_id="once")
    on_next_commit(engine, mishap)
    with pytest.raises(Unavailable):
        engine.call(request)

    assert engine.call(request).started is is_new
    engine.start("next")
    clock.advance(1)
    assert engine.drain() == ["job", "next"]


def test_a_completion_that_was_not_committed_is_not_remembered(engine):
    job = engine.start()
    task = engine.poll()
    on_next_commit(engine, lose_the_commit)
    with pytest.raises(Unavailable):
        task.complete("lost")
    task.complete("kept")
    assert job.result() == "kept"


def test_a_timer_that_was_not_committed_fires_again(engine, clock):
    job = engine.start(schedule_to_start=1)
    on_next_commit(engine, lose_the_commit)
    clock.advance(2)
    assert job.state == "TIMED_OUT"


def test_a_damaged_row_stops_no_other_call_task_or_timer(engine, open_engine, database, clock):
    for id, queue in [("bad", "jobs"), ("good", "jobs"), ("timed", "idle")]:
        engine.start(id, queue=queue, schedule_to_start=5)
    engine = damage(engine, open_engine, database, garble("bad"))

    bad, good = (engine.enqueue(engine.job(id).request("Describe")) for id in ("bad", "good"))
    poll = engine.send(poll_request())
    clock.advance(0.1)
    assert poll.reply.activity_id == "good"
    assert (type(bad.call.reply), good.reply.info.activity_id) == (Internal, "good")
    clock.advance(5)
    assert engine.job("timed").state == "TIMED_OUT"


def test_a_damaged_row_does_not_break_lists(engine, open_engine, database):
    for id in ("bad", "good"):
        engine.start(id)
    assert "good" in damage(engine, open_engine, database, garble("bad")).list()


def test_a_damaged_row_does_not_keep_others_on_a_dead_lease(engine, open_engine, database, clock):
    for id in ("bad", "good"):
        engine.start(id)
    NativeWorker(engine).take(2)
    engine = damage(engine, open_engine, database, garble("bad"))
    clock.advance(11)
    assert engine.drain() == ["good"]


def test_a_task_without_its_input_is_passed_over_even_once_it_changes(
    engine, open_engine, database
):
    engine.start("bad", input=LARGE)
    engine = damage(engine, open_engine, database, "DELETE FROM briefs")
    poll = engine.send(poll_request())
    engine.job("bad").do("Reset")
    engine.start("good")
    assert poll.reply.activity_id == "good"


def allow_pages(engine, count):
    """SQLite takes a count below the file's size as that size."""
    engine.database.query(f"PRAGMA max_page_count = {count}")


@only_sqlite
def test_a_full_disk_refuses_what_does_not_fit_and_loses_nothing(engine, clock):
    job = engine.start()
    task = engine.poll()
    allow_pages(engine, 1)

    large = engine.enqueue(start_request("large", input=LARGE))
    assert job.state == "STARTED"
    assert (type(large.call.reply), large.call.reply.code) == (DiskFull, 8)
    with pytest.raises(DiskFull, match="is full"):
        task.complete(LARGE)
    assert engine.list() == ["job"]

    allow_pages(engine, 10**6)
    task.complete(LARGE)
    engine.start("large", input=LARGE)
    assert (job.result(), engine.poll().input) == (LARGE, LARGE)


@only_sqlite
def test_deleting_makes_room_on_a_full_disk(engine):
    old = engine.start("old", input=LARGE * 2)
    allow_pages(engine, 1)
    old.do("Delete")
    assert engine.start("new", input=LARGE).state == "SCHEDULED"


@pytest.fixture
def stuck_timer(engine, clock):
    """A timeout that is due, and too large to be written."""
    job = engine.start(schedule_to_close=2)
    engine.poll().heartbeat(LARGE)
    allow_pages(engine, 1)
    clock.advance(3)
    assert job.state == "STARTED"
    return job


@only_sqlite
def test_timers_resume_once_the_disk_has_room(engine, clock, stuck_timer):
    allow_pages(engine, 10**6)
    clock.advance(1)
    assert stuck_timer.state == "TIMED_OUT"


@only_sqlite
def test_long_polls_still_end_while_timers_cannot_be_written(engine, clock, stuck_timer):
    poll = engine.send(stuck_timer.request("Poll"), patience=2)
    clock.advance(10)
    assert poll.done


@pytest.mark.parametrize(("limit", "value"), [("_QUEUED_CALLS", 3), ("_QUEUED_BYTES", 500_000)])
def test_calls_past_the_queues_bound_are_refused_at_once(engine, monkeypatch, limit, value):
    monkeypatch.setattr(f"perdure.engine.engine.{limit}", value)
    *admitted, refused = (engine.enqueue(start_request(id, input=LARGE)) for id in "abcd")
    overloaded = ResourceExhaustedCause.RESOURCE_EXHAUSTED_CAUSE_SYSTEM_OVERLOADED
    assert refused.call.reply.detail.cause == overloaded

    engine.turn()
    assert all(start.reply.started for start in admitted)
    assert engine.start("d").state == "SCHEDULED"


def test_workers_are_let_in_however_many_callers_wait(engine, monkeypatch):
    monkeypatch.setattr("perdure.engine.engine._WAITING_CALLS", 2)
    job = engine.start()
    waiters = [engine.send(job.request("Poll")) for _ in range(3)]
    with pytest.raises(Exhausted):
        engine.start("more")
    engine.poll().complete()
    assert all(waiter.reply.HasField("outcome") for waiter in waiters)
