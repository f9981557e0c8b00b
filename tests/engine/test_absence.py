"""Time that the engine missed, or that its clock made up, does not count against workers."""

import pytest

from perdure.core.errors import ShutOut
from perdure.core.time import SECOND
from tests.engine.native import NativeWorker
from tests.engine.test_limits import limit, under
from tests.harness import every


@pytest.mark.parametrize("timeout", ["start_to_close", "heartbeat"])
def test_an_attempt_outlives_a_step_forward_or_a_freeze(engine, clock, timeout):
    clock.advance(10)
    job = engine.start(**{timeout: 5})
    task = engine.poll()
    clock.advance(2)
    clock.jump(3000)
    clock.advance(1)
    task.complete("in time")
    assert job.state == "COMPLETED"


def test_its_deadline_still_comes(engine, clock):
    clock.advance(10)
    job = engine.start(start_to_close=5, retry=every(1, maximum_attempts=1))
    engine.poll()
    clock.jump(3000)
    clock.advance(6)
    assert job.state == "TIMED_OUT"


def test_a_result_that_was_shut_out_is_taken_before_the_timeout(open_engine, clock, monkeypatch):
    workers, others = open_engine(), open_engine()
    clock.advance(10)
    job = workers.start(start_to_close=2)
    [task] = (worker := NativeWorker(workers)).take()

    def refuse(_exclusive):
        clock.now += SECOND
        raise ShutOut("process 7 holds the write lock")

    for engine in (workers, others):
        monkeypatch.setattr(engine.database, "begin", refuse)
    for _ in range(15):
        others.turn()
        workers.turn()
        clock.now += SECOND
    monkeypatch.undo()
    others.turn()
    worker.complete(task)
    assert job.state == "COMPLETED"


@pytest.mark.parametrize("restarts", [False, True])
def test_rates_and_leases_go_on_after_a_step_back(open_engine, clock, restarts):
    engine = open_engine()
    for id in "ab":
        engine.start(id, **under(limit(rate=1)))
    assert [task.id for task in NativeWorker(engine).take(2)] == ["a"]
    if restarts:
        engine.close()
    clock.now -= 3600 * SECOND
    engine = open_engine() if restarts else engine
    clock.advance(3)
    assert engine.drain() == ["b"]
    clock.advance(11)
    assert engine.drain() == ["a"]
