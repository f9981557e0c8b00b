"""A native worker is given only the tasks whose name and origin it knows."""

import random
from collections import Counter

import pytest
from temporalio.api.common.v1 import Header, Payload, Priority
from temporalio.api.workflowservice import v1 as api

from perdure.core import routes
from perdure.core.record import ACTIVITY_QUEUE
from perdure.protocol import insight, messages
from perdure.protocol.workflows import PollWorkflows
from perdure.store import Store
from tests.engine.native import NativeWorker
from tests.engine.workflows import Flow, finish
from tests.harness import NAMESPACE, QUEUE, poll_request, start_request


def named(name, origin=None):
    header = origin and Header(fields={routes.HEADER: Payload(data=origin.encode())})
    return {"activity_type": {"name": name}, "header": header}


def queue_up(engine, name, count, origin=None, **fields):
    for number in range(count):
        engine.enqueue(start_request(f"{name}{number}", **named(name, origin), **fields))
    engine.clock.settle()


def ids(tasks):
    return [task.id for task in tasks]


def reason(engine, id, field="ActivityId"):
    [entry] = engine.call(messages.ListExecutions(NAMESPACE, f"{field} = '{id}'")).entries
    return entry.wait and entry.wait.text


def test_an_unknown_name_waits_for_a_worker_that_knows_it(engine, clock):
    waiting = NativeWorker(engine).poll()
    job = engine.start(**named("new"))
    clock.advance(5)
    assert (waiting.done, job.state) == (False, "SCHEDULED")
    assert reason(engine, "job") == "no worker on queue 'jobs' knows 'new'"
    [task] = NativeWorker(engine, -2, names=["new"]).take()
    assert (task.id, task.attempt, waiting.done) == ("job", 1, False)


def test_a_task_reaches_the_one_waiting_worker_that_knows_it(engine):
    polls = [NativeWorker(engine, -n, names=[f"name{n}"]).poll() for n in range(1, 7)]
    engine.start(**named("name6"))
    assert [poll.done for poll in polls] == [False] * 5 + [True]


def test_a_worker_that_declares_no_names_gets_everything(engine):
    NativeWorker(engine).poll()
    engine.start("a", **named("new"))
    engine.start("b", **named("work", "billing:#1"))
    engine.start("c", **named("newer"))
    assert engine.drain() == ["a", "c"]


def test_a_backlog_of_unknown_names_is_not_read_again(engine, monkeypatch):
    queue_up(engine, "new", 300)
    queue_up(engine, "work", 3)
    worker, read, backlog = NativeWorker(engine), [], Store.backlog

    def watched(*arguments):
        read.extend(rows := backlog(*arguments))
        return rows

    assert ids(worker.take(2)) == ["work0", "work1"]
    monkeypatch.setattr(Store, "backlog", watched)
    assert ids(worker.take(2)) == ["work2"]
    waiting = worker.poll()
    engine.start("late")
    assert ids(waiting.reply.tasks) == ["late"]
    assert len(read) < 10


def test_priority_and_fairness_hold_across_names(engine):
    queue_up(engine, "new", 20, priority=Priority(priority_key=1))
    queue_up(engine, "a", 30, priority=Priority(fairness_key="a"))
    queue_up(engine, "b", 30, priority=Priority(fairness_key="b", fairness_weight=3))
    queue_up(engine, "c", 2, priority=Priority(priority_key=2))
    worker = NativeWorker(engine, names=["a", "b", "c"])
    assert ids(worker.take(2)) == ["c0", "c1"]
    assert Counter(task.type for _ in range(4) for task in worker.take(5)) == {"a": 5, "b": 15}


def test_each_poll_gets_the_first_tasks_that_it_knows(engine, clock):
    chance, waiting, polls = random.Random(3), [], {}
    known = [["a"], ["a", "b"], ["b", "c"]]
    workers = [NativeWorker(engine, -n, names=names) for n, names in enumerate(known, 1)]
    for number in range(120):
        clock.advance(0.001)
        if chance.random() < 0.7:
            name, level = chance.choice("abcd"), chance.randint(1, 3)
            engine.start(f"{number}", **named(name), priority=Priority(priority_key=level))
            waiting.append((level, number, name))
        elif (worker := chance.choice(workers)) not in polls:
            polls[worker] = worker.poll(most := chance.randint(1, 4)), most
        for worker, (poll, most) in list(polls.items()):
            if poll.done:
                expected = [task for task in sorted(waiting) if task[2] in worker.names][:most]
                assert ids(poll.reply.tasks) == [f"{task[1]}" for task in expected]
                waiting = [task for task in waiting if task not in expected]
                del polls[worker]
        assert not any(task[2] in worker.names for task in waiting for worker in polls)
    assert {task[2] for task in waiting} >= {"d"}


def test_a_namesake_waits_and_is_shown_to_the_worker(engine, clock):
    worker = NativeWorker(engine, origins={"work": ("mailing:#",)})
    for id, origin in [("theirs", "billing:#1"), ("own", "mailing:#2"), ("by name", None)]:
        engine.start(id, **named("work", origin))
    assert ids(worker.take(5)) == ["own", "by name"]
    assert "knows billing.work; one has mailing.work" in reason(engine, "theirs")
    waiting, renewal = worker.poll(), worker.renew()
    clock.advance(3)
    namesake = (NAMESPACE, QUEUE, ACTIVITY_QUEUE), "billing:#1|work"
    assert renewal.reply.namesakes == [namesake]
    worker.origins["work"] += ("billing:#",)
    worker.renew()
    assert ids(waiting.reply.tasks) == ["theirs"]


def workflow_poll(engine, lease, names, **fields):
    renewal = messages.RenewLease(NAMESPACE, lease, "native", {}, [], {}, [], 0, **fields)
    renewal.workflows = {"order": names}
    engine.call(renewal)
    return engine.send(PollWorkflows(NAMESPACE, "order", "native", "", 5, lease))


def test_a_workflow_and_its_queries_wait_for_a_worker_that_knows_it(engine):
    stranger = workflow_poll(engine, -1, ["other"])
    flow = Flow(engine).start()
    assert reason(engine, "order", "WorkflowId").startswith("no worker on queue 'order' knows")
    [task] = workflow_poll(engine, -2, ["order"]).reply.tasks
    flow.complete(api.PollWorkflowTaskQueueResponse(task_token=task.token), finish())
    assert "task_failed" not in flow.outline()
    query = {"execution": flow.execution, "query": {"query_type": "state"}}
    engine.send(api.QueryWorkflowRequest(namespace=NAMESPACE, **query))
    [task] = workflow_poll(engine, -2, ["order"]).reply.tasks
    assert (task.query.query_type, stranger.done) == ("state", False)


def test_a_worker_that_loads_flows_takes_any_version_but_no_other_name(engine):
    for name in ("unknown", "approve@1", "approve@2"):
        start = {"workflow_id": name, "workflow_type": {"name": name}}
        queue = {"namespace": NAMESPACE, "task_queue": {"name": "order"}}
        engine.call(api.StartWorkflowExecutionRequest(**start, **queue))
    tasks = workflow_poll(engine, -1, [], flow_queue="order").reply.tasks
    assert [task.type for task in tasks] == ["approve@1", "approve@2"]


@pytest.mark.parametrize("is_sticky", [False, True])
def test_health_leaves_out_a_queue_for_its_kind_and_not_its_name(engine, is_sticky):
    name = "tenant-0f8fad5b-d9cb-469f-a165-70867728950e"
    queue = {"name": name, "kind": f"TASK_QUEUE_KIND_{'STICKY' if is_sticky else 'NORMAL'}"}
    engine.send(api.PollWorkflowTaskQueueRequest(namespace=NAMESPACE, task_queue=queue))
    engine.send(poll_request())
    shown = {queue.name for queue in engine.call(insight.GetHealth(NAMESPACE)).queues}
    assert shown == ({QUEUE} if is_sticky else {QUEUE, name})
