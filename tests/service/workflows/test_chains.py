"""Runs that time out, and the runs that follow them: retries, cron and continue-as-new."""

import pytest
from temporalio.api.enums.v1 import RetryState

from perdure.core.errors import NotFound
from tests.engine.workflows import Flow, activity, command, finish, give_up
from tests.harness import every, failure, seconds, value_of


@pytest.fixture
def latest(engine):
    return Flow(engine)


def test_run_timeout_interrupts_the_task_and_the_activities(latest, engine, clock):
    latest.start(run=8)
    latest.step(activity())
    working = engine.poll()
    latest.signal()
    latest.poll()
    latest.signal()

    clock.advance(8)

    assert latest.outline()[-3:] == ["task_failed", "signaled", "timed_out"]
    with pytest.raises(NotFound):
        working.complete()


def test_timed_out_run_is_retried_until_the_execution_timeout(latest, clock):
    first = latest.start(run=10, execution=25, retry_policy=every(1))

    clock.advance(24)
    assert first.last("timed_out").retry_state == RetryState.RETRY_STATE_IN_PROGRESS
    assert (latest.status, latest.last("started").attempt) == ("RUNNING", 3)

    clock.advance(1)
    assert latest.last("timed_out").retry_state == RetryState.RETRY_STATE_TIMEOUT


def test_failed_run_is_retried_after_its_backoff(latest, clock):
    first = latest.start(retry_policy=every(30, maximum_attempts=2))
    latest.step(give_up(failure("no stock")))
    clock.advance(29)
    assert latest.poll() is None

    clock.advance(1)
    latest.step(give_up())

    started = latest.last("started")
    assert started.continued_failure.message == "no stock"
    assert started.first_execution_run_id == first.execution["run_id"]
    assert latest.last("failed").retry_state == RetryState.RETRY_STATE_MAXIMUM_ATTEMPTS_REACHED


def test_start_delay_is_not_cut_short_by_a_signal(latest, clock):
    latest.start(workflow_start_delay=seconds(60), run=30)
    latest.signal()
    clock.advance(59)
    assert latest.poll() is None

    clock.advance(1)

    assert latest.outline() == ["started", "signaled", "task_scheduled"]


def test_cron_hands_on_its_result_and_skips_missed_times(latest, clock):
    clock.jump(3600 - clock.now // 10**6 % 3600 + 60)
    latest.start(cron_schedule="@hourly")
    clock.jump(3539)
    assert latest.poll() is None
    clock.jump(1 + 2.5 * 3600)

    latest.step(finish("first"))

    started = latest.last("started")
    assert value_of(started.last_completion_result) == "first"
    assert started.first_workflow_task_backoff.seconds == 1800


def test_cron_outlives_a_failure_but_not_a_terminate(latest, clock):
    latest.start(cron_schedule="@every 1m")
    clock.advance(60)
    latest.step(give_up())
    assert latest.status == "RUNNING"

    latest.do("Terminate")

    clock.advance(120)
    assert (latest.status, latest.poll()) == ("TERMINATED", None)


def test_continuing_takes_a_second_and_keeps_the_execution_deadline(latest, clock):
    latest.start(execution=20)
    latest.step(command("continue_as_new_workflow_execution"))
    assert latest.poll() is None
    clock.advance(1)
    latest.step()

    clock.advance(19)

    assert latest.status == "TIMED_OUT"
