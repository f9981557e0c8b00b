"""What the console reads: trends, problems and queues, and a retry by hand."""

import random

import pytest
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import InvalidArgument, NotFound, WrongState
from perdure.core.time import SECOND
from perdure.protocol import insight, messages
from perdure.store import survey
from tests.harness import NAMESPACE, QUEUE, every, value_of


def health(engine):
    return engine.call(insight.GetHealth(NAMESPACE))


def problems(engine):
    return [(p.kind, p.subject, p.count) for p in health(engine).problems]


def test_trends_agree_with_a_count_by_hand(engine, clock):
    chance, running, began, closed = random.Random(1), [], [], []
    for n in range(120):
        clock.jump(chance.choice([0, 1, 7, 15]))
        if running and chance.random() < 0.45:
            task, fails = running.pop(chance.randrange(len(running))), chance.random() < 0.3
            task.fail(non_retryable=True) if fails else task.complete()
            closed.append((clock.now, fails))
        else:
            engine.start(str(n))
            running.append(engine.poll())
            began.append(clock.now)

    trends = engine.call(insight.GetTrends(NAMESPACE, bucket_seconds=7))

    edges = [trends.begins_at + n * 7 * SECOND for n in range(61)]
    assert began[0] < edges[0] < edges[-2] <= clock.now < edges[-1]
    buckets = [[f for at, f in closed if edges[n] <= at < edges[n + 1]] for n in range(60)]
    assert trends.activities.closed == list(map(len, buckets))
    assert trends.activities.failed == list(map(sum, buckets))
    assert trends.activities.open == [
        sum(at < end for at in began) - sum(at < end for at, _ in closed) for end in edges[1:]
    ]
    assert trends.workflows.open == [0] * 60


def test_a_sample_is_scaled_up_to_the_whole_backlog(engine, clock, monkeypatch):
    monkeypatch.setattr(survey, "_SAMPLE", 2)
    for n in range(7):
        engine.start(str(n))
    clock.jump(120)
    for _ in range(7):
        engine.poll().complete()
    assert engine.call(insight.GetTrends(NAMESPACE)).activities.open[-4:] == [0, 7, 7, 0]


@pytest.mark.parametrize("seconds", [0, -1, 86_401])
def test_a_bucket_has_a_sensible_length(engine, seconds):
    with pytest.raises(InvalidArgument, match="a bucket lasts"):
        engine.call(insight.GetTrends(NAMESPACE, seconds))


def test_errors_that_differ_only_in_their_particulars_are_one_problem(engine, clock):
    errors = ["order 17 of 'Ann' timed out", "order 9a of 'Bo Li' timed out", "no disk\0space"]
    for n, text in enumerate(errors):
        engine.start(str(n), retry=every(60))
        engine.poll().fail(text, type="OSError")

    many, one = health(engine).problems

    assert (many.count, many.text) == (2, f"OSError: {errors[0]}")
    assert [(example.id, example.attempt) for example in many.examples] == [("0", 2), ("1", 2)]
    assert (one.count, one.text) == (1, f"OSError: {errors[2]}")
    engine.job("2").do("Terminate")
    clock.jump(60)
    engine.poll().complete()
    assert problems(engine) == [("failing", "work", 1)]


def test_a_queue_without_a_worker_is_a_problem_until_one_comes(engine, clock):
    began = clock.now
    for n, priority in enumerate([5, 1, 1]):
        engine.start(str(n), priority={"priority_key": priority})
        clock.jump(1)
    engine.start("other", queue="other")
    assert problems(engine) == [("no_worker", QUEUE, 3), ("no_worker", "other", 1)]

    engine.poll("other")
    engine.call(messages.RenewLease(NAMESPACE, -1, "native", {QUEUE: ["work"]}, [], {}, [], 0))

    assert problems(engine) == []
    assert {q.name: (q.waiting, q.oldest_at, q.workers) for q in health(engine).queues} == {
        QUEUE: (3, began, ["native"]),
        "other": (0, 0, ["worker"]),
    }


def test_a_name_that_no_worker_knows_is_its_own_problem(engine):
    engine.call(messages.RenewLease(NAMESPACE, -1, "native", {QUEUE: ["works"]}, [], {}, [], 0))
    engine.start(retry=every(60))
    [problem] = health(engine).problems
    assert problem.kind == "unknown_name"
    assert "did you mean 'works'?" in problem.text


@pytest.mark.parametrize("paused", [False, True])
def test_a_retry_by_hand_skips_the_wait_and_keeps_the_count(engine, paused):
    job = engine.start(retry=every(3600))
    engine.poll().fail()
    if paused:
        job.do("Pause")
    engine.call(insight.RetryActivity(NAMESPACE, job.id))
    assert engine.poll().attempt == 2
    with pytest.raises(WrongState, match="cannot retry"):
        engine.call(insight.RetryActivity(NAMESPACE, job.id))


def test_a_retry_by_hand_does_not_start_a_delayed_activity_early(engine):
    engine.start(delay=60)
    engine.call(insight.RetryActivity(NAMESPACE, "job"))
    assert engine.poll() is None


def test_a_workflows_step_is_inspected_while_open_and_after(engine, clock):
    common = {"namespace": NAMESPACE, "task_queue": {"name": QUEUE}}
    start = api.StartWorkflowExecutionRequest(
        workflow_id="w", workflow_type={"name": "f"}, **common
    )
    run_id = engine.call(start).run_id
    token = engine.call(api.PollWorkflowTaskQueueRequest(**common)).task_token
    reply = api.RespondWorkflowTaskCompletedRequest(namespace=NAMESPACE, task_token=token)
    command = reply.commands.add(command_type="COMMAND_TYPE_SCHEDULE_ACTIVITY_TASK")
    step = command.schedule_activity_task_command_attributes
    step.activity_id, step.activity_type.name, step.start_to_close_timeout.seconds = "1", "work", 9
    step.task_queue.name = QUEUE
    step.input.payloads.add(data=b"4")
    engine.call(reply)
    engine.poll().fail("busy")

    [group] = health(engine).problems
    [member] = engine.call(messages.ListExecutions(NAMESPACE, group.filter)).entries
    assert (member.id, member.workflow.run_id) == ("1", run_id)
    [example] = group.examples
    assert (example.id, example.workflow_id, example.run_id) == ("1", "w", run_id)
    [seen] = engine.call(insight.InspectWorkflow(NAMESPACE, run_id)).steps
    assert (seen.phase, seen.error, seen.failed) == (
        "SCHEDULED",
        "busy",
        [(1, clock.now, clock.now)],
    )

    engine.call(insight.RetryActivity(NAMESPACE, "1", workflow_id="w"))
    engine.poll().complete(16)
    closed = engine.call(insight.InspectActivity(NAMESPACE, "1", workflow_id="w")).description
    assert (value_of(closed.input), value_of(closed.outcome.result)) == (4, 16)
    with pytest.raises(NotFound):
        engine.call(insight.InspectWorkflow("another", run_id))
