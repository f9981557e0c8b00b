"""Backoff, what stops it, and the four timeouts."""

import pytest
from temporalio.api.common.v1 import RetryPolicy
from temporalio.api.failure.v1 import Failure

from perdure.core import failures
from perdure.core.activity import attempts
from perdure.core.activity.state import Phase
from perdure.core.retry import RetryStop, read_retry_policy
from perdure.core.time import SECOND
from tests.core.activities import at, cancel, fail, outcome, pick_up, scheduled, started, wake
from tests.harness import every, failure, seconds, value_of


def timeout_of(activity):
    assert activity.phase is Phase.TIMED_OUT
    return outcome(activity).timeout_failure_info.timeout_type


def test_the_default_backoff_doubles_up_to_a_hundred_seconds():
    policy = read_retry_policy(RetryPolicy())
    delays = [policy.delay_after(n) / SECOND for n in (1, 2, 3, 7, 8, 10**6)]
    assert delays == [1, 2, 4, 64, 100, 100]


@pytest.mark.parametrize("coefficient", [-1e300, -2, 0.5])
def test_a_coefficient_that_one_attempt_leaves_unchecked_never_shrinks_a_delay(coefficient):
    policy = read_retry_policy(RetryPolicy(maximum_attempts=1, backoff_coefficient=coefficient))
    assert policy.delay_after(2) == SECOND


def test_a_workers_delay_replaces_the_backoff_once_and_may_exceed_the_maximum():
    second = fail(started(), next_retry_delay=seconds(500))
    assert second.due_at == at(500)
    assert fail(pick_up(second, at(500)), at(500), next_retry_delay=seconds(0)).due_at == at(502)


@pytest.mark.parametrize(
    ("error", "retries"),
    [
        (Failure(), True),
        (failure(type="fatal"), True),
        (failure(type="Fatal"), False),
        (failure(non_retryable=True), False),
        (Failure(application_failure_info={}, cause=failure(non_retryable=True)), True),
        (Failure(server_failure_info={}), True),
        (Failure(server_failure_info={"non_retryable": True}), False),
        (failures.canceled(b"", ""), False),
        (failures.terminated("", ""), False),
        (failures.timeout(failures.START_TO_CLOSE), True),
        (failures.timeout(failures.HEARTBEAT), False),
        (failures.timeout(failures.SCHEDULE_TO_START), False),
        (failures.timeout(failures.SCHEDULE_TO_CLOSE), False),
    ],
)
def test_which_failures_retry(error, retries):
    listed = RetryPolicy(non_retryable_error_types=["Fatal", "TemporalTimeout:Heartbeat"])
    expected = RetryStop.NONE if retries else RetryStop.NON_RETRYABLE
    assert read_retry_policy(listed).refuses(error, 1) is expected


def test_the_reasons_to_stop_have_an_order():
    last = started(retry=every(10, maximum_attempts=1), schedule_to_close=10)
    assert fail(cancel(last), non_retryable=True).retry_stop is RetryStop.CANCEL_REQUESTED
    assert fail(last, non_retryable=True).retry_stop is RetryStop.NON_RETRYABLE
    assert fail(last).retry_stop is RetryStop.MAX_ATTEMPTS


def test_a_retry_due_at_the_deadline_is_not_made_and_the_workers_failure_stands():
    running = started(retry=every(10), schedule_to_close=15)
    assert fail(running, at(5) - 1).phase is Phase.SCHEDULED
    closed = fail(running, at(5))
    assert (closed.phase, closed.retry_stop) == (Phase.FAILED, RetryStop.DEADLINE)
    assert outcome(closed) == failure()


def test_a_timeout_with_no_time_to_retry_becomes_schedule_to_close():
    closed = wake(started(start_to_close=5, retry=every(10), schedule_to_close=15))
    assert timeout_of(closed) == failures.SCHEDULE_TO_CLOSE
    assert outcome(closed).message.startswith("Not enough time to schedule next retry")


def test_schedule_to_start_counts_from_each_due_time_and_never_retries():
    due = wake(scheduled(delay=20, schedule_to_start=5))
    assert due.wake_at() == at(25)
    closed = wake(wake(fail(pick_up(due, at(24)), at(30))))
    assert (timeout_of(closed), closed.closed_at) == (failures.SCHEDULE_TO_START, at(36))
    assert closed.retry_stop is RetryStop.DEADLINE


def test_schedule_to_close_counts_from_the_end_of_the_start_delay():
    running = pick_up(wake(scheduled(delay=20, schedule_to_close=10)), at(21))
    closed = wake(running)
    assert (timeout_of(closed), closed.closed_at) == (failures.SCHEDULE_TO_CLOSE, at(30))
    assert wake(cancel(running, at(22))).retry_stop is RetryStop.CANCEL_REQUESTED


def test_a_heartbeat_restarts_its_own_timeout_but_not_start_to_close():
    activity = started(start_to_close=15, heartbeat=10, retry=every(1, maximum_attempts=1))
    activity = wake(attempts.heartbeat(activity, 1, b"", at(9)))
    assert activity.phase is Phase.STARTED
    closed = wake(activity)
    assert (timeout_of(closed), closed.closed_at) == (failures.START_TO_CLOSE, at(15))


def test_a_final_timeout_carries_the_last_details_and_the_previous_failure():
    first = started(heartbeat=10, retry=every(1, maximum_attempts=2))
    first = attempts.heartbeat(first, 1, failures.text_details("row 400"), at(1))
    closed = wake(pick_up(fail(first, at(2)), at(50)))

    assert (timeout_of(closed), closed.closed_at) == (failures.HEARTBEAT, at(60))
    error = outcome(closed)
    assert (error.message, error.cause.message) == ("activity Heartbeat timeout", "boom")
    assert value_of(error.timeout_failure_info.last_heartbeat_details) == "row 400"


def test_a_retried_timeout_is_kept_without_details_or_cause():
    second = pick_up(fail(started(start_to_close=10)), at(1))
    third = wake(attempts.heartbeat(second, 2, failures.text_details("x"), at(2)))
    assert Failure.FromString(third.last_failure) == failures.timeout(failures.START_TO_CLOSE)


def test_a_late_timer_reports_the_deadline_that_passed_first():
    running = started(start_to_close=20, heartbeat=10, retry=every(1, maximum_attempts=1))
    assert timeout_of(attempts.wake(running, at(1000))) == failures.HEARTBEAT
