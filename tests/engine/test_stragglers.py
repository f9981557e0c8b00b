"""An attempt that the engine has ended counts for as long as its worker still holds it."""

import pytest

from perdure.protocol import messages
from tests.engine.native import NativeWorker
from tests.engine.test_limits import limit, listed, under
from tests.engine.test_routes import reason
from tests.engine.workflows import Flow, activity, finish
from tests.harness import NAMESPACE, every

ONE_AT_A_TIME = under(limit(concurrent=1))


@pytest.mark.parametrize("how", ["let go", "renewal", "shutdown", "crash"])
def test_a_retry_waits_until_the_worker_has_stopped_the_last_attempt(engine, clock, how):
    engine.start(start_to_close=1, retry=every(1))
    [task] = (worker := NativeWorker(engine)).take()
    clock.advance(4)
    worker.renew()
    assert engine.drain() == []
    assert reason(engine, "job") == "its last attempt has yet to stop on the worker native-1"
    if how == "let go":
        engine.call(messages.LetGo(NAMESPACE, worker.lease, task.token))
    elif how == "renewal":
        worker.held.clear()
        worker.renew()
    elif how == "shutdown":
        worker.stop()
    else:
        clock.advance(11)
    assert engine.poll().attempt == 2


@pytest.mark.parametrize("how", ["time out", "Terminate", "Delete", "workflow"])
def test_it_counts_towards_its_limits_however_it_ended(engine, clock, how):
    if how == "workflow":
        (flow := Flow(engine).start()).step(activity(**ONE_AT_A_TIME))
    else:
        job = engine.start(start_to_close=1, retry=every(1, maximum_attempts=1), **ONE_AT_A_TIME)
    [task] = (worker := NativeWorker(engine)).take()
    engine.start("next", **ONE_AT_A_TIME)
    if how == "time out":
        clock.advance(1)
    elif how == "workflow":
        flow.signal()
        flow.step(finish())
    else:
        job.do(how)
    assert (engine.drain(), listed(engine)["model"].running) == ([], 1)
    for _ in range(2):
        engine.call(messages.LetGo(NAMESPACE, worker.lease, task.token))
    assert (engine.drain(), listed(engine)["model"].running) == (["next"], 1)


def test_a_worker_that_comes_back_after_its_lease_lapsed_holds_the_retry_back(engine, clock):
    engine.start()
    (worker := NativeWorker(engine)).take()
    clock.advance(11)
    worker.renew()
    assert engine.drain() == []
    worker.held.clear()
    worker.renew()
    assert engine.poll().attempt == 2
