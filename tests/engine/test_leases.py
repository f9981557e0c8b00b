"""A native worker's lease, and what becomes of the attempts on it."""

import pytest
from temporalio.api.failure.v1 import Failure

from perdure.core.errors import NotFound
from perdure.protocol import messages
from tests.engine.native import NativeWorker
from tests.harness import NAMESPACE, every, start_request


@pytest.fixture
def worker(engine):
    return NativeWorker(engine)


def test_a_dead_workers_task_runs_again_with_no_backoff(engine, clock, worker):
    job = engine.start(retry=every(60))
    [task] = worker.take()
    clock.advance(9)
    assert job.state == "STARTED"
    clock.advance(1)

    assert engine.poll().attempt == 2
    assert "worker was lost: native-1" in Failure.FromString(job.attempts()[0].failure).message
    with pytest.raises(NotFound):
        worker.complete(task)
    with pytest.raises(NotFound, match="lapsed"):
        worker.take()
    assert worker.renew().reply.stop == [(task.token, "ended")]


def test_a_lost_lease_spends_the_last_attempt(engine, clock, worker):
    job = engine.start(retry=every(1, maximum_attempts=1))
    worker.take()
    clock.advance(10)
    assert job.state == "TIMED_OUT"


def test_a_worker_that_renews_keeps_its_task_without_heartbeats(engine, clock, worker):
    job = engine.start()
    [task] = worker.take()
    for _ in range(10):
        clock.advance(9)
        worker.renew()
    worker.complete(task)
    assert len(job.attempts()) == 1


@pytest.mark.parametrize("absence", ["sleep", "restart"])
def test_no_lease_expires_until_the_engine_has_been_back_for_a_whole_period(
    engine, open_engine, clock, worker, absence
):
    engine.start()
    worker.take()
    if absence == "restart":
        engine.close()
    clock.jump(600)
    job = (open_engine() if absence == "restart" else engine).job()
    clock.advance(9)
    assert job.state == "STARTED"
    clock.advance(2)
    assert job.state == "SCHEDULED"


def test_a_task_whose_reply_was_lost_returns_without_spending_an_attempt(engine, worker):
    job = engine.start()
    worker.poll()
    worker.renew()
    assert (job.state, job.attempts()) == ("SCHEDULED", [])
    assert engine.poll().attempt == 1


@pytest.mark.parametrize(("open_polls", "next_poll"), [([0], 1), ([], 0)])
def test_a_task_that_is_still_on_its_way_stays(engine, worker, open_polls, next_poll):
    job = engine.start()
    worker.poll()
    engine.call(messages.RenewLease(NAMESPACE, -1, "native", {}, [], {}, open_polls, next_poll))
    assert job.state == "STARTED"


def test_a_stopping_worker_loses_what_it_began_and_hands_back_the_rest(engine, worker):
    for id in ("begun", "waiting"):
        engine.start(id)
    worker.take(2)
    worker.held.pop()
    worker.stop()
    tasks = [engine.poll(), engine.poll()]
    assert {task.id: task.attempt for task in tasks} == {"begun": 2, "waiting": 1}


def test_a_dead_workers_open_poll_gets_nothing(engine, clock, worker):
    poll = worker.poll()
    clock.advance(10)
    job = engine.start()
    assert (poll.reply.tasks, job.state) == ([], "SCHEDULED")


def test_a_task_that_left_the_lease_outlives_its_worker(engine, clock, worker):
    job = engine.start()
    [task] = worker.take()
    engine.call(messages.LeaveLease(NAMESPACE, task.token))
    clock.advance(20)
    worker.complete(task)
    assert job.describe().info.attempt == 1


@pytest.mark.parametrize(
    ("action", "reason"),
    [
        ("RequestCancel", "cancel"),
        ("Pause", "pause"),
        ("Reset", "reset"),
        ("Terminate", "ended"),
        ("Delete", "ended"),
    ],
)
def test_a_notice_ends_the_waiting_renewal_and_is_told_once(engine, clock, worker, action, reason):
    job = engine.start()
    [task] = worker.take()
    renewal = worker.renew()
    assert not renewal.done

    job.do(action)
    assert renewal.reply.stop == [(task.token, reason)]

    worker.notices = renewal.reply.notices
    renewal = worker.renew(told={task.token: reason})
    assert not renewal.done
    clock.advance(2)
    assert renewal.reply.stop == []


def test_a_timeout_is_a_notice_too(engine, clock, worker):
    engine.start(start_to_close=1)
    [task] = worker.take()
    renewal = worker.renew()
    clock.advance(1)
    assert renewal.reply.stop == [(task.token, "ended")]


def test_a_burst_spreads_over_the_workers(engine, clock, worker):
    polls = [worker.poll(10), NativeWorker(engine, -2).poll(10), NativeWorker(engine, -3).poll(1)]
    for n in range(7):
        engine.enqueue(start_request(str(n)))
    clock.settle()
    assert [len(poll.reply.tasks) for poll in polls] == [3, 3, 1]
