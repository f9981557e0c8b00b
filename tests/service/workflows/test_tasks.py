"""Workflow tasks that time out, fail, or wait for one worker."""

import pytest
from temporalio.api.enums.v1 import TimeoutType
from temporalio.api.workflowservice.v1 import QueryWorkflowRequest

from perdure.core.errors import InvalidArgument, NotFound, Unanswered, WrongState
from tests.engine.workflows import Flow, activity, command, finish, outline
from tests.harness import NAMESPACE, seconds

STICKY = {"worker_task_queue": {"name": "mine"}, "schedule_to_start_timeout": seconds(5)}


@pytest.fixture
def flow(engine):
    return Flow(engine).start(task=10)


def test_silent_workers_task_goes_to_another(flow, clock):
    lost = flow.poll()
    clock.advance(9)
    assert flow.poll() is None

    clock.advance(1)

    second = flow.poll()
    assert second.attempt == 2
    assert flow.last("task_timed_out").timeout_type == TimeoutType.TIMEOUT_TYPE_START_TO_CLOSE
    with pytest.raises(NotFound):
        flow.complete(lost, finish())
    flow.complete(second, finish())
    assert flow.status == "COMPLETED"


def test_only_the_first_of_many_failures_is_stored(flow, clock):
    for _ in range(6):
        flow.fail(flow.poll())
        clock.advance(5)

    flow.step(finish())

    assert flow.outline()[3:] == [
        "task_failed",
        "task_scheduled",
        "task_started",
        "task_completed",
        "completed",
    ]
    assert flow.last("task_scheduled").attempt == 7


def test_failures_back_off_until_there_is_news(flow):
    flow.fail(flow.poll())
    flow.fail(flow.poll())
    assert flow.poll() is None

    flow.signal()
    flow.signal()

    task = flow.poll()
    assert task.attempt == 1
    assert outline(task.history.events)[3:] == [
        "task_failed",
        "signaled",
        "signaled",
        "task_scheduled",
        "task_started",
    ]


def test_sticky_task_carries_only_what_is_new(flow):
    waiting = flow.send_poll("mine")
    flow.step(sticky_attributes=STICKY)

    flow.signal()

    assert outline(waiting.reply.history.events) == [
        "task_completed",
        "signaled",
        "task_scheduled",
        "task_started",
    ]


def test_task_leaves_the_queue_of_a_worker_that_does_not_come(flow, clock):
    flow.poll("mine")
    flow.step(sticky_attributes=STICKY)
    flow.signal()
    assert flow.poll() is None

    clock.advance(5)

    task = flow.poll()
    assert (task.attempt, task.history.events[0].event_id) == (1, 1)
    assert flow.last("task_timed_out").timeout_type == TimeoutType.TIMEOUT_TYPE_SCHEDULE_TO_START


def test_worker_may_ask_for_more_time_for_half_an_hour(flow, clock):
    more_time = {"force_create_new_workflow_task": True, "return_new_workflow_task": True}
    task = flow.poll()
    for _ in range(200):
        clock.jump(9)
        task = flow.complete(task, **more_time).workflow_task

    clock.jump(9)

    with pytest.raises(NotFound, match="heartbeat timeout"):
        flow.complete(task, **more_time)
    assert flow.poll().attempt == 2


def test_command_after_the_closing_one_changes_nothing(flow):
    task = flow.poll()
    flow.signal()

    with pytest.raises(InvalidArgument, match="sequence"):
        flow.complete(task, finish(), command("record_marker", marker_name="late"))

    assert flow.outline() == ["started", "task_scheduled", "task_started"]


def test_bad_command_drops_the_good_ones_with_it(flow, engine):
    with pytest.raises(InvalidArgument, match="ScheduleActivityDuplicateId"):
        flow.step(activity("a"), activity("a"))

    assert engine.poll() is None
    assert flow.outline()[3:] == ["task_failed", "task_scheduled"]


@pytest.mark.parametrize(("is_polled", "refusal"), [(True, Unanswered), (False, WrongState)])
def test_query_that_nobody_answers_says_why(flow, engine, clock, is_polled, refusal):
    if is_polled:
        flow.step()
    request = QueryWorkflowRequest(
        namespace=NAMESPACE, execution=flow.execution, query={"query_type": "state"}
    )
    asked = engine.send(request)

    clock.advance(30)

    with pytest.raises(refusal, match="no worker answered the query in time"):
        _ = asked.reply
