"""What an operator can set on a task queue."""

from temporalio.api.workflowservice import v1 as api

from tests.harness import NAMESPACE, QUEUE


def configure(engine, **fields):
    about = {"task_queue": QUEUE, "task_queue_type": "TASK_QUEUE_TYPE_ACTIVITY"}
    engine.call(api.UpdateTaskQueueConfigRequest(namespace=NAMESPACE, **about, **fields))


def test_a_limit_on_concurrency_holds_what_was_already_queued(engine):
    for id in "abc":
        engine.start(id)
    configure(engine, update_queue_concurrency_limit={"concurrency_limit": {"concurrent_tasks": 1}})

    first = engine.poll()
    assert engine.poll() is None
    first.complete()
    assert engine.drain() == ["b"]
    configure(engine, update_queue_concurrency_limit={})
    assert engine.drain() == ["c"]


def test_each_fairness_key_has_its_own_rate(engine, clock):
    rate = {"rate_limit": {"requests_per_second": 1}}
    configure(engine, update_fairness_key_rate_limit_default=rate)
    for id in ("a1", "a2", "b1"):
        engine.start(id, priority={"fairness_key": id[0]})

    assert sorted(engine.drain()) == ["a1", "b1"]
    clock.advance(2)
    assert engine.drain() == ["a2"]


def test_an_operators_weight_takes_the_place_of_the_callers(engine):
    configure(engine, set_fairness_weight_overrides={"a": 3})
    for number in range(8):
        for key in "ab":
            engine.start(f"{key}{number}", priority={"fairness_key": key})

    assert [id[0] for id in engine.drain()[:8]].count("a") == 6


def test_fairness_holds_under_a_limit_on_concurrency(engine, clock):
    configure(engine, update_queue_concurrency_limit={"concurrency_limit": {"concurrent_tasks": 1}})
    for key, count in ("a", 12), ("b", 3):
        for number in range(count):
            engine.start(f"{key}{number}", priority={"fairness_key": key})
        engine.poll().complete()
        clock.advance(5)

    order = ""
    while task := engine.poll():
        order += task.id[0]
        task.complete()
    assert (len(order), order[:7].count("b")) == (13, 3)
