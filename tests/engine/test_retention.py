"""Retention, on the manual clock."""

import pytest
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import NotFound
from perdure.core.retention import EARLIER_RUNS_KEPT
from perdure.protocol import messages
from tests.harness import NAMESPACE, QUEUE, every, payloads, seconds, start_request
from tests.service import test_schedules as schedules

HOUR = 3600
RUN_TABLES = ("activities", "attempts", "briefs", "workflows", "history", "parts", "ready")
WORK = {"workflow_type": {"name": "work"}, "task_queue": {"name": QUEUE}}


def retain(engine, span, namespace=NAMESPACE):
    config = {"workflow_execution_retention_ttl": seconds(span)}
    engine.call(api.UpdateNamespaceRequest(namespace=namespace, config=config))


def later(clock, span):
    clock.jump(span)
    clock.advance(5)


def stored(database):
    return {table: count for table in RUN_TABLES if (count := database.count(table))}


def start(engine, id="w"):
    request = api.StartWorkflowExecutionRequest(namespace=NAMESPACE, workflow_id=id, **WORK)
    return engine.call(request).run_id


def decide(engine, *commands):
    poll = api.PollWorkflowTaskQueueRequest(namespace=NAMESPACE, task_queue={"name": QUEUE})
    token = engine.call(poll).task_token
    reply = api.RespondWorkflowTaskCompletedRequest(namespace=NAMESPACE, task_token=token)
    for kind, fields in commands:
        attributes = {f"{kind}_command_attributes": fields}
        reply.commands.add(command_type=f"COMMAND_TYPE_{kind.upper()}", **attributes)
    engine.call(reply)


def step(id):
    fields = {"activity_type": {"name": "work"}, "task_queue": {"name": QUEUE}}
    timeout = {"start_to_close_timeout": seconds(HOUR)}
    return "schedule_activity_task", {"activity_id": id, **fields, **timeout}


COMPLETE = "complete_workflow_execution", {"result": payloads("done")}
CONTINUE = "continue_as_new_workflow_execution", {}


def test_by_default_all_is_kept_and_nothing_wakes(engine, clock, database):
    job = engine.start()
    engine.poll().complete("done")
    later(clock, 1000 * 24 * HOUR)
    assert job.result() == "done"
    assert database.count("timers") == database.count("documents") == 0


def test_an_activity_goes_with_all_its_rows_once_its_time_is_up(engine, clock, database):
    retain(engine, HOUR)
    job = engine.start(input="x" * 5000, retry=every(1))
    engine.poll().fail()
    clock.advance(1)
    engine.poll().complete("done")

    later(clock, HOUR - 10)
    assert job.result() == "done"
    clock.advance(6)
    with pytest.raises(NotFound):
        job.describe()
    assert stored(database) == {}


def test_open_work_and_other_namespaces_stay(engine, clock):
    engine.call(api.RegisterNamespaceRequest(namespace="other"))
    other = engine.start(namespace="other")
    engine.poll(namespace="other").complete(1)
    engine.start("reused")
    engine.poll().complete()
    waiting = engine.start("reused")
    start(engine)
    decide(engine, step("a"))
    retain(engine, 60)

    later(clock, 1000)
    assert (other.result(), waiting.state, engine.list()) == (1, "SCHEDULED", ["reused"])
    assert engine.job("reused").state == "SCHEDULED"
    assert sorted(engine.drain()) == ["a", "reused"]


def test_a_namespace_can_be_made_with_it_and_it_can_be_lifted(engine, clock, database):
    period = {"workflow_execution_retention_period": seconds(60)}
    engine.call(api.RegisterNamespaceRequest(namespace="brief", **period))
    engine.start(namespace="brief").do("Terminate")
    later(clock, 60)
    assert engine.list(namespace="brief") == []

    engine.start(namespace="brief").do("Terminate")
    retain(engine, 0, "brief")
    later(clock, HOUR)
    assert engine.list(namespace="brief") == ["job"]
    assert database.count("timers") == 0


def test_an_idle_namespace_is_looked_at_once_a_period(engine, clock, database):
    retain(engine, 24 * HOUR)
    assert database.sql("SELECT min(due_at) FROM timers") == [(clock.now + 24 * HOUR * 10**6,)]


def test_a_huge_run_vanishes_at_once_and_its_rows_go_in_small_steps(engine, clock, database):
    start(engine)
    signal = {"workflow_execution": {"workflow_id": "w"}, "input": payloads("x" * 9000)}
    for number in range(600):
        fields = {"signal_name": "note", "request_id": str(number), **signal}
        engine.enqueue(api.SignalWorkflowExecutionRequest(namespace=NAMESPACE, **fields))
    clock.settle()
    decide(engine, *(step(str(number)) for number in range(500)), COMPLETE)
    clock.jump(60)
    counts = [sum(stored(database).values())]
    assert counts[0] > 1100

    retain(engine, 30)
    while counts[-1]:
        clock.jump(0.01)
        left = stored(database)
        assert "workflows" not in left
        counts.append(sum(left.values()))
        assert 0 < counts[-2] - counts[-1] <= 450


def test_it_keeps_up_with_full_batches(engine, clock, database):
    retain(engine, 1)
    clock.advance(9)
    for turn in range(10):
        for number in range(400):
            engine.enqueue(start_request(f"{turn}.{number}"))
            engine.enqueue(engine.job(f"{turn}.{number}").request("Terminate"))
        clock.now += 1_000_000
        assert engine.turn()
    assert database.count("activities") <= 1200


def test_a_waiter_still_follows_a_chain_that_outlives_retention(engine, clock, database):
    retain(engine, 60)
    first = start(engine)
    for runs in (3, EARLIER_RUNS_KEPT + 5):
        for _ in range(runs):
            clock.advance(1)
            decide(engine, CONTINUE)
        for _ in range(3):
            later(clock, 60)
        assert database.count("workflows") == min(runs, EARLIER_RUNS_KEPT) + 1
        waiter = engine.send(messages.AwaitWorkflow(NAMESPACE, "w", first))
        assert not waiter.done

    decide(engine, COMPLETE)
    assert waiter.reply.status == "Completed"
    for _ in range(3):
        later(clock, 60)
    assert stored(database) == {}


def test_a_child_stays_as_long_as_its_parent(engine, clock, database):
    retain(engine, 60)
    start(engine)
    decide(engine, ("start_child_workflow_execution", {"workflow_id": "child", **WORK}))
    clock.advance(1)
    poll = api.PollWorkflowTaskQueueRequest(namespace=NAMESPACE, task_queue={"name": QUEUE})
    tasks = [engine.call(poll), engine.call(poll)]
    for task in sorted(tasks, key=lambda task: task.workflow_execution.workflow_id, reverse=True):
        reply = api.RespondWorkflowTaskCompletedRequest(task_token=task.task_token)
        reply.namespace = NAMESPACE
        if task.workflow_execution.workflow_id == "child":
            reply.commands.add(
                command_type="COMMAND_TYPE_COMPLETE_WORKFLOW_EXECUTION",
                complete_workflow_execution_command_attributes={},
            )
        engine.call(reply)

    later(clock, HOUR)
    assert engine.call(messages.AwaitWorkflow(NAMESPACE, "child")).status == "Completed"
    decide(engine, COMPLETE)
    for _ in range(3):
        later(clock, 60)
    assert stored(database) == {}


def test_a_run_stays_until_its_schedule_has_seen_how_it_ended(engine, clock):
    retain(engine, 1)
    schedules.create(engine, "0 0 1 1 *", pause_on_failure=True)
    schedules.patch(engine, trigger_immediately={})
    task = engine.poll()
    later(clock, HOUR / 2)
    task.fail("boom")
    clock.advance(30)
    assert engine.list() == [task.id]

    later(clock, HOUR)
    assert "boom" in schedules.describe(engine).schedule.state.notes
    later(clock, HOUR)
    assert engine.list() == []


def test_a_damaged_row_is_passed_over(engine, clock, database):
    for id in "abc":
        engine.start(id).do("Terminate")
    database.sql("UPDATE activities SET state = substr(state, 1, 5) WHERE id = 'a'")
    retain(engine, 1)
    later(clock, 10)
    assert database.sql("SELECT id FROM activities") == [("a",)]


def test_the_queues_of_dead_workers_go(engine, clock, database):
    def poll(name):
        queue = {"name": name, "kind": "TASK_QUEUE_KIND_STICKY", "normal_name": QUEUE}
        request = api.PollWorkflowTaskQueueRequest(namespace=NAMESPACE, task_queue=queue)
        engine.send(request).abandon()

    def names():
        return {name for (name,) in database.sql("SELECT name FROM queues")} - {QUEUE}

    limit = {"rate_limit": {"requests_per_second": 5}}
    limited = {"task_queue": "slow", "task_queue_type": "TASK_QUEUE_TYPE_ACTIVITY"}
    request = api.UpdateTaskQueueConfigRequest(update_queue_rate_limit=limit, **limited)
    request.namespace = NAMESPACE
    engine.call(request)
    poll("dead")
    poll("alive")
    later(clock, HOUR - 60)
    poll("alive")
    later(clock, 60)
    assert names() == {"alive", "slow"}

    later(clock, HOUR)
    assert (names(), database.count("timers")) == ({"slow"}, 0)
