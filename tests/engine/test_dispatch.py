"""Which task goes to which poller, and when."""

from temporalio.api.enums.v1 import TaskQueueType, TimeoutType
from temporalio.api.workflowservice import v1 as api

from perdure.store import Store
from tests.engine.native import NativeWorker
from tests.harness import NAMESPACE, QUEUE, Task, every, poll_request, start_request


def limit_rate(engine, per_second):
    limit = None if per_second is None else {"requests_per_second": per_second}
    engine.call(
        api.UpdateTaskQueueConfigRequest(
            namespace=NAMESPACE,
            task_queue=QUEUE,
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
            update_queue_rate_limit={"rate_limit": limit},
        )
    )


def pollers_rate(per_second):
    return {"task_queue_metadata": {"max_tasks_per_second": {"value": per_second}}}


def test_a_waiting_poller_gets_the_task_in_the_commit_that_starts_it(engine, database):
    poll = engine.send(poll_request())
    start = engine.enqueue(start_request(input=[1, 2]))

    engine.turn()

    assert poll.reply.activity_run_id == start.reply.run_id
    assert Task(engine, poll.reply).input == [1, 2]
    assert database.count("ready") == 0


def test_a_task_goes_to_one_poller_of_its_own_queue(engine):
    polls = [engine.send(poll_request(queue)) for queue in ("other", QUEUE, QUEUE)]
    engine.start()
    assert [poll.done for poll in polls] == [False, True, False]


def test_tasks_go_by_priority_and_then_in_order(engine, clock):
    for id, key in [("low", 5), ("plain", 0), ("high", 1), ("third", 3), ("lower", 9), ("next", 1)]:
        engine.start(id, priority={"priority_key": key})
        clock.advance(0.001)
    assert engine.drain() == ["high", "next", "plain", "third", "low", "lower"]


def test_a_new_task_does_not_jump_the_backlog(engine):
    engine.start("old")
    engine.enqueue(start_request("new"))
    assert engine.poll().id == "old"


def test_a_new_urgent_task_does(engine):
    engine.start("old")
    engine.enqueue(start_request("urgent", priority={"priority_key": 1}))
    assert engine.drain() == ["urgent", "old"]


def test_a_task_closed_in_the_pollers_batch_is_passed_over(engine):
    jobs = [engine.start(str(n)) for n in range(6)]
    for job, action in zip(jobs, ["Terminate", "Pause", "Delete", "RequestCancel"], strict=False):
        engine.enqueue(job.request(action))
    assert engine.drain() == ["4", "5"]


def test_a_retry_goes_to_the_back_of_the_queue(engine, clock):
    engine.start("flaky", retry=every(5))
    engine.poll().fail()
    engine.start("steady")
    clock.advance(5)
    assert engine.drain() == ["steady", "flaky"]


def test_a_start_delay_holds_the_task_back_until_it_is_over(engine, clock):
    poll = engine.send(poll_request())
    engine.start(delay=10, schedule_to_start=1)
    clock.advance(9.999)
    assert not poll.done
    clock.advance(0.001)
    assert poll.reply.activity_id == "job"


def test_a_task_moves_to_the_queue_that_an_update_names(engine):
    engine.start()
    poll = engine.send(poll_request("other"))
    engine.call(
        api.UpdateActivityExecutionOptionsRequest(
            namespace=NAMESPACE,
            activity_id="job",
            activity_options={"task_queue": {"name": "other"}},
            update_mask={"paths": ["task_queue.name"]},
        )
    )
    assert poll.reply.activity_id == "job"
    assert engine.poll() is None


def test_a_rate_limit_spaces_the_starts(engine, clock):
    limit_rate(engine, 2)
    for n in range(10):
        engine.start(str(n))
    polls = [engine.send(poll_request()) for _ in range(10)]
    started = []
    for _ in range(5):
        started.append(sum(poll.done for poll in polls))
        clock.advance(0.25)
    assert started == [1, 1, 2, 2, 3]


def test_a_rate_of_zero_stops_the_queue_while_schedule_to_start_runs_on(engine, clock):
    limit_rate(engine, 0)
    poll = engine.send(poll_request())
    hurried = engine.start("hurried", schedule_to_start=3)
    engine.start("patient")
    clock.advance(3)
    timeout = hurried.describe().outcome.failure.timeout_failure_info
    assert timeout.timeout_type == TimeoutType.TIMEOUT_TYPE_SCHEDULE_TO_START

    limit_rate(engine, None)
    assert poll.reply.activity_id == "patient"


def test_an_operators_rate_overrides_the_pollers(engine, clock):
    engine.start()
    assert engine.poll(**pollers_rate(0)) is None
    limit_rate(engine, 10)
    assert engine.poll(**pollers_rate(0)).id == "job"


def test_a_silent_worker_is_replaced_and_its_progress_survives(engine, clock):
    engine.start(heartbeat=30, retry=every(5))
    engine.poll().heartbeat({"row": 400})
    clock.advance(34)
    assert engine.poll() is None
    clock.advance(1)
    second = engine.poll()
    assert (second.attempt, second.progress) == (2, {"row": 400})


def test_a_faster_rate_does_not_wait_out_a_slower_one(engine, clock):
    for id in "ab":
        engine.start(id)
    assert engine.poll(**pollers_rate(0.001)).id == "a"
    poll = engine.send(poll_request(**pollers_rate(10)))
    clock.advance(0.1)
    assert poll.reply.activity_id == "b"


def test_a_pollers_rate_leaves_with_the_poller(engine, clock):
    engine.poll(**pollers_rate(0))
    clock.advance(600)
    engine.start()
    assert NativeWorker(engine).poll().done


def test_a_rate_limited_queue_reads_only_the_tasks_that_may_start(engine, clock, monkeypatch):
    limit_rate(engine, 1)
    for n in range(30):
        engine.start(str(n))
    worker, asked, backlog = NativeWorker(engine), [], Store.backlog

    def watched(store, queue, limit, *more):
        asked.append(limit)
        return backlog(store, queue, limit, *more)

    monkeypatch.setattr(Store, "backlog", watched)
    for n in range(3):
        assert [task.id for task in worker.take(most=100)] == [str(n)]
        clock.advance(1)
    assert asked == [1, 1, 1]
