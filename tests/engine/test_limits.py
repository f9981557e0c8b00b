"""Limits across workers, and fairness between keys."""

import json
import random
from collections import Counter

import pytest
from temporalio.api.common.v1 import Header, Payload, Priority
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import InvalidArgument, NotFound
from perdure.core.time import SECOND
from perdure.engine import Operation, admission
from perdure.protocol import limits, messages
from tests.databases import only_sqlite
from tests.engine.native import NativeWorker
from tests.harness import NAMESPACE, Pending, every, failure, poll_request, start_request


def limit(name="model", concurrent=None, rate=None, per=1, key=None):
    return {"name": name, "rule": [concurrent, rate, per * SECOND], "key": key}


def under(*asked):
    return {"header": Header(fields={"perdure-limits": Payload(data=json.dumps(asked).encode())})}


def take_all(engine):
    return list(iter(engine.poll, None))


def start_many(engine, prefix, count, **fields):
    for number in range(count):
        engine.enqueue(start_request(f"{prefix}{number}", **fields))
    engine.clock.settle()


def listed(engine):
    return {entry.name: entry for entry in engine.call(limits.ListLimits(NAMESPACE)).entries}


def test_concurrency_is_held_across_engines(engine, open_engine, clock):
    start_many(engine, "a", 5, **under(limit(concurrent=2)))
    other = open_engine()
    first, second = engine.poll(), other.poll()
    assert (first.id, second.id, other.poll()) == ("a0", "a1", None)
    assert (listed(engine)["model"].running, listed(engine)["model"].waiting) == (2, 3)
    second.complete()
    clock.advance(1)  # the other engine has first call on it
    assert engine.drain() == ["a2"]


@pytest.mark.parametrize("action", ["Terminate", "Delete", "fail", "time out"])
def test_any_end_of_an_attempt_frees_its_slot(engine, clock, action):
    job = engine.start("first", start_to_close=5, retry=every(100), **under(limit(concurrent=1)))
    engine.start("second", **under(limit(concurrent=1)))
    [task] = take_all(engine)
    if action == "fail":
        task.fail()
    elif action == "time out":
        clock.advance(5)
    else:
        job.do(action)
    assert engine.drain() == ["second"]


@pytest.mark.parametrize("action", ["RequestCancel", "Pause", "Delete"])
def test_a_task_that_leaves_before_it_starts_gives_up_its_turn(engine, action):
    jobs = [engine.start(id, **under(limit(concurrent=1))) for id in "abcd"]
    jobs[2].do(action)
    jobs[0].do(action)
    [task] = take_all(engine)
    task.complete()
    assert [task.id, *engine.drain()] == ["b", "d"]


def test_a_crash_frees_its_slots(engine, clock):
    start_many(engine, "a", 3, **under(limit(concurrent=2)))
    worker = NativeWorker(engine)
    worker.renew()
    assert len(worker.poll(most=10).reply.tasks) == 2
    assert engine.drain() == []
    clock.advance(11)
    assert len(engine.drain()) == 2


def test_no_span_holds_more_starts_than_the_rate(engine, clock):
    start_many(engine, "a", 30, **under(limit(rate=5, per=10)))
    clock.advance(30)  # with no worker, no allowance builds up
    times = []
    for _ in range(56):
        times += [clock.now for _ in take_all(engine)]
        clock.advance(1)
    assert len(times) == 30
    assert all(late - early >= 10 * SECOND for early, late in zip(times, times[5:], strict=False))


def test_a_full_key_is_in_nobodys_way(engine, database):
    def customer(name):
        return under(limit(concurrent=3), limit("each", rate=2, per=60, key=name))

    start_many(engine, "big", 300, **customer("big"))
    engine.start("small", **customer("small"))
    tasks = take_all(engine)
    assert [task.id for task in tasks] == ["big0", "big1", "small"]
    assert database.sql("SELECT count(*) FROM ready WHERE queue = 'jobs'") == [(0,)]
    busiest = listed(engine)["each"].busiest_keys[0]
    assert (busiest.key, busiest.running, busiest.waiting) == ("big", 2, 298)
    page = engine.call(messages.ListExecutions(NAMESPACE, "ActivityId = 'big9'"))
    assert page.entries[0].wait.text == "the limit 'each' is reached for the key 'big'"


def test_an_operators_rule_overrides_the_codes_until_it_is_removed(engine):
    start_many(engine, "a", 9, **under(limit(concurrent=1)))
    assert len(engine.drain()) == 1
    engine.call(limits.SetLimit(NAMESPACE, "model", concurrent=4))
    engine.start("late", **under(limit(concurrent=1)))
    tasks = take_all(engine)
    assert len(tasks) == 3
    engine.call(limits.SetLimit(NAMESPACE, "model"))
    tasks[0].complete()
    assert engine.drain() == []


def test_an_operator_limits_a_type_whose_tasks_are_already_queued(engine, clock):
    start_many(engine, "a", 4)
    engine.start("other", activity_type={"name": "other"})
    engine.call(limits.SetLimit(NAMESPACE, "work", concurrent=1))
    waits = [engine.send(poll_request()) for _ in range(3)]
    for _ in range(4):
        clock.advance(0.01)
    assert [wait.reply.activity_id for wait in waits if wait.done] == ["a0", "other"]
    engine.call(limits.SetLimit(NAMESPACE, "work"))
    assert waits[2].reply.activity_id == "a1"
    assert engine.drain() == ["a2", "a3"]


def test_counts_stay_true_whatever_happens(engine, clock, database):
    chance, running, jobs = random.Random(7), [], []
    for number in range(150):
        move = chance.random()
        if move < 0.35:
            asked = limit(concurrent=4), limit("each", concurrent=2, key=chance.choice("xyz"))
            jobs.append(engine.start(f"a{number}", retry=every(0.5), **under(*asked)))
        elif move < 0.6:
            running += filter(None, [engine.poll()])
        elif move < 0.85 and running:
            task = running.pop(chance.randrange(len(running)))
            engine.send(task_report(task, fails=chance.random() < 0.4))
        elif jobs:
            engine.send(chance.choice(jobs).request(chance.choice(["Pause", "Unpause", "Delete"])))
            clock.advance(0.3)
        assert listed(engine).get("model") is None or listed(engine)["model"].running <= 4
    for job in jobs:
        engine.send(job.request("Delete"))
    clock.jump(61)
    assert (database.count("documents"), database.count("ready")) == (0, 0)


def task_report(task, fails):
    if fails:
        return api.RespondActivityTaskFailedRequest(task_token=task.token, failure=failure())
    return api.RespondActivityTaskCompletedRequest(task_token=task.token)


@pytest.mark.parametrize(
    "asked", [{"name": "m"}, limit(concurrent=-1), limit(name=""), limit(key="k" * 500), "text"]
)
def test_malformed_limits_are_refused(engine, asked):
    with pytest.raises(InvalidArgument, match="limit"):
        engine.start(**under(asked))


def test_fairness_keys_share_a_queue_by_weight(engine):
    start_many(engine, "a", 60, priority=Priority(fairness_key="a"))
    assert len([engine.poll() for _ in range(5)]) == 5
    start_many(engine, "b", 60, priority=Priority(fairness_key="b", fairness_weight=3))
    start_many(engine, "c", 60)
    order = [engine.poll().id for _ in range(50)]
    assert Counter(id[0] for id in order) == {"a": 10, "b": 30, "c": 10}
    assert [id for id in order if id[0] == "b"] == [f"b{n}" for n in range(30)]


def test_priority_comes_before_fairness(engine):
    start_many(engine, "a", 3, priority=Priority(fairness_key="a", priority_key=1))
    engine.start("b", priority=Priority(fairness_key="b", fairness_weight=100))
    assert engine.drain() == ["a0", "a1", "a2", "b"]


@only_sqlite
def test_a_rate_lets_in_more_than_one_batch_takes_when_its_timer_is_punctual(engine, clock):
    start_many(engine, "a", 1300, **under(limit(rate=600, per=60)))
    worker = NativeWorker(engine)
    assert len(worker.take(1000)) == 600
    clock.advance(60)
    assert len(NativeWorker(engine, -2).take(1000)) == 600


def test_a_refused_call_does_not_undo_the_admission_of_an_earlier_one(engine):
    def admit_and_refuse(batch):
        admission.settle(batch)
        raise NotFound("a stale report")

    engine.enqueue(start_request("a", **under(limit(concurrent=1))))
    refused = Pending(None)
    engine.engine.submit([Operation(admit_and_refuse, call=refused.call)])
    engine.clock.settle()

    assert refused.done and engine.drain() == ["a"]
