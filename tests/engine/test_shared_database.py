"""Several engines on one database, at once or one after another."""

import random

import pytest
from temporalio.api.workflowservice.v1 import ShutdownWorkerRequest

from perdure.core.errors import AlreadyExists, NotFound
from tests.engine.native import NativeWorker
from tests.harness import NAMESPACE, Task, every, poll_request, start_request


@pytest.fixture
def other(open_engine):
    return open_engine()


def test_waiters_hear_of_another_engines_writes(engine, other, clock):
    poll = other.send(poll_request())
    job = engine.start()
    outcome = engine.send(job.request("Poll"))
    clock.advance(0.01)
    Task(other, poll.reply).complete()
    clock.advance(0.01)
    assert outcome.reply.outcome.HasField("result")


def test_an_engine_does_not_act_on_what_it_remembers(engine, other):
    engine.start()
    task = engine.poll()
    other.job().do("Terminate")
    with pytest.raises(NotFound):
        task.complete()


def test_an_id_is_taken_on_every_engine(engine, other):
    engine.start()
    with pytest.raises(AlreadyExists):
        other.start()


def test_a_survivor_fires_the_timers_and_expires_the_leases(engine, other, clock):
    engine.start("leased")
    NativeWorker(engine).take()
    engine.start("delayed", delay=5)
    engine.close()
    clock.advance(10)
    assert other.drain() == ["delayed", "leased"]


def test_a_restart_keeps_the_backlog_tokens_timers_and_request_ids(engine, open_engine, clock):
    running = engine.start("running", request_id="once")
    task = engine.poll()
    engine.start("retrying", retry=every(30))
    engine.poll().fail()
    engine.start("ready", input="x" * 5000)
    engine.close()
    clock.jump(30)

    engine = open_engine()
    Task(engine, task.reply).complete("done")
    assert engine.job("running").result() == "done"
    assert engine.start("running", request_id="once").run_id == running.run_id
    assert engine.poll().input == "x" * 5000
    assert engine.drain() == ["retrying"]


@pytest.mark.parametrize("seed", range(3))
def test_each_task_is_given_out_once_however_the_turns_interleave(open_engine, clock, seed):
    chance = random.Random(seed)
    engines = [open_engine() for _ in range(3)]
    requests = [start_request(str(n), delay=chance.choice([0, 0, 0.1])) for n in range(60)]
    requests += [poll_request() for _ in range(60)]
    chance.shuffle(requests)
    calls = []
    for request in requests:
        calls.append(chance.choice(engines).enqueue(request))
        clock.now += chance.choice([0, 10_000])
        if chance.random() < 0.5:
            chance.choice(engines).turn()
    clock.advance(2)
    given = [call.reply.activity_id for call in calls if hasattr(call.reply, "task_token")]
    assert sorted(map(int, given)) == list(range(60))


def test_a_workers_shutdown_ends_its_polls_on_every_engine(engine, other, clock):
    own, neighbours = (other.send(poll_request(worker_instance_key=key)) for key in "ab")
    engine.call(ShutdownWorkerRequest(namespace=NAMESPACE, worker_instance_key="a"))
    clock.advance(0.01)
    assert (own.done, neighbours.done) == (True, False)
    assert other.send(poll_request(worker_instance_key="a")).done
