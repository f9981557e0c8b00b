"""Calls that wait: for a task, a change or an outcome."""

import pytest
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import InvalidArgument, NotFound, Unavailable
from perdure.protocol import messages
from tests.harness import NAMESPACE, every, poll_request, start_request


def waits_on(job):
    token = job.describe().long_poll_token
    return [job.request("Poll"), job.request("Describe", long_poll_token=token)]


@pytest.mark.parametrize(("patience", "limit"), [(None, 60), (5, 5), (500, 60)])
def test_a_long_poll_runs_out_with_an_empty_reply(engine, clock, patience, limit):
    requests = [*waits_on(engine.start()), poll_request("idle")]
    polls = [engine.send(request, patience) for request in requests]
    clock.advance(limit - 1)
    assert not any(poll.done for poll in polls)
    clock.advance(1)
    assert [poll.reply.ByteSize() for poll in polls] == [0, 0, 0]


def test_describe_wakes_for_a_heartbeat_and_poll_only_for_the_close(engine):
    job = engine.start()
    task = engine.poll()
    outcome, change = map(engine.send, waits_on(job))

    task.heartbeat()
    assert (change.reply.info.total_heartbeat_count, outcome.done) == (1, False)

    task.complete()
    assert outcome.reply.outcome.WhichOneof("value") == "result"  # though it is empty


def test_a_long_poll_token_fits_only_its_own_run(engine):
    token = engine.start("one").describe().long_poll_token
    for job in (engine.start("two"), engine.job("one")):
        with pytest.raises(InvalidArgument, match="long poll token"):
            job.do("Describe", long_poll_token=token)


def test_waiters_hear_of_a_deletion(engine):
    job = engine.start()
    polls = [engine.send(request) for request in waits_on(job)]
    job.do("Delete")
    assert [type(poll.call.reply) for poll in polls] == [NotFound, NotFound]


def test_an_abandoned_poller_takes_no_task(engine):
    gone, present = engine.send(poll_request()), engine.send(poll_request())
    gone.abandon()
    engine.start()
    assert (gone.reply.activity_id, present.reply.activity_id) == ("", "job")


def test_an_abandoned_waiter_is_let_go_within_seconds(engine, clock):
    poll = engine.send(engine.start().request("Poll"))
    poll.abandon()
    clock.advance(5)
    assert poll.done


def test_a_workers_shutdown_ends_its_own_polls_even_a_late_one(engine, clock):
    own, other = (engine.send(poll_request(worker_instance_key=key)) for key in "ab")
    engine.call(api.ShutdownWorkerRequest(namespace=NAMESPACE, worker_instance_key="a"))
    late = engine.send(poll_request(worker_instance_key="a"))
    assert (own.done, late.done, other.done) == (True, True, False)


def test_closing_answers_every_call(engine):
    calls = [engine.send(poll_request()), engine.enqueue(start_request())]
    engine.close()
    calls += [engine.enqueue(start_request()), engine.enqueue(api.ListActivityExecutionsRequest())]
    assert [type(pending.call.reply) for pending in calls] == [Unavailable] * 4


def test_a_native_wait_that_runs_out_says_why(engine, clock):
    def why(job):
        wait = engine.send(messages.AwaitActivity(NAMESPACE, job.id), patience=1)
        clock.advance(1)
        return wait.reply.wait

    job = engine.start(retry=every(30))
    assert why(job).kind == "no_worker"
    engine.poll().fail("no route", type="OSError")
    assert why(job).text == "attempt 1 failed with OSError: no route; the next starts in 29 s"
    job.do("Pause")
    assert why(job).kind == "paused"
    assert why(engine.start("later", delay=60)).kind == "delayed"
