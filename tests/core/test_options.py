"""Defaults, checks and edits of options, and what a start does with a used id."""

import pytest
from google.protobuf.duration_pb2 import Duration
from temporalio.api.activity.v1 import ActivityOptions
from temporalio.api.enums.v1 import ActivityIdConflictPolicy, ActivityIdReusePolicy

from perdure.core.activity import attempts, controls
from perdure.core.errors import AlreadyExists, InvalidArgument, WrongState
from perdure.core.options import edit_options, read_mask
from perdure.core.retry import RetryPolicy
from perdure.core.time import LONGEST_SPAN, SECOND, read_span
from tests.core.activities import at, cancel, edit, fail, options, scheduled, started
from tests.harness import EPOCH, every, seconds

TIMEOUTS = ("schedule_to_close", "schedule_to_start", "start_to_close", "heartbeat")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ((0, 0, 10, 0), (0, 0, 10, 0)),
        ((60, 0, 0, 0), (60, 60, 60, 0)),
        ((60, 90, 90, 90), (60, 60, 60, 60)),
        ((60, 5, 10, 20), (60, 5, 10, 10)),
        ((0, 90, 10, 5), (0, 90, 10, 5)),
    ],
)
def test_timeouts_default_to_and_are_capped_by_the_wider_ones(given, expected):
    read = options(**dict(zip(TIMEOUTS, given, strict=True)))
    assert tuple(getattr(read, name) / SECOND for name in TIMEOUTS) == expected


def test_a_tiny_duration_is_not_unset_and_a_huge_one_is_clamped():
    assert read_span(Duration(nanos=1), "timeout") == 1
    assert read_span(Duration(seconds=2**62), "timeout") == LONGEST_SPAN


def test_retry_fields_left_at_zero_get_defaults():
    assert options().retry == RetryPolicy(SECOND, 2, 100 * SECOND, 0)
    assert options(retry={"initial_interval": seconds(3)}).retry.max_interval == 300 * SECOND


def test_an_edit_changes_the_masked_fields_alone_and_an_absent_value_clears():
    before = options(heartbeat=5, retry=every(3), priority={"priority_key": 1})
    changes = ActivityOptions(retry_policy={"maximum_attempts": 4}, task_queue={"name": "ignored"})
    paths = read_mask(["retryPolicy.maximumAttempts", "heartbeat_timeout", "priority"])
    assert edit_options(before, changes, paths) == options(retry=every(3, maximum_attempts=4))


def test_an_edit_is_normalised_and_checked_like_a_start():
    changes = ActivityOptions(schedule_to_close_timeout=seconds(4))
    edited = edit_options(options(heartbeat=5), changes, ["schedule_to_close_timeout"])
    assert edited == options(heartbeat=4, schedule_to_close=4)
    with pytest.raises(InvalidArgument, match="needs a start-to-close"):
        edit_options(options(), changes, ["start_to_close_timeout"])


def test_an_edit_moves_timers_from_their_original_anchors():
    assert edit(started(), at(5), start_to_close=8 * SECOND).wake_at() == at(8)
    assert edit(started(), at(5), heartbeat=7 * SECOND).wake_at() == at(7)
    assert edit(started(heartbeat=7), at(5), heartbeat=0).wake_at() == at(3600)
    assert edit(scheduled(), at(5), schedule_to_start=9 * SECOND).wake_at() == at(9)


def test_a_new_policy_recomputes_the_backoff_unless_the_worker_chose_it():
    quicker = options(retry=every(10)).retry
    running = started(retry=every(60))
    assert edit(fail(running), at(1), retry=quicker).due_at == at(10)
    assert edit(fail(running, next_retry_delay=seconds(40)), at(1), retry=quicker).due_at == at(40)


def test_the_start_delay_is_editable_while_it_lasts_or_while_paused_and_never_started():
    delayed = scheduled(delay=10)
    assert edit(delayed, at(9), start_delay=20 * SECOND).due_at == at(20)
    assert edit(delayed, at(9), start_delay=0).place() is not None
    paused = edit(controls.pause(delayed, EPOCH), at(15), start_delay=20 * SECOND)
    assert controls.unpause(paused, 0, at(16)).due_at == at(20)
    for too_late in (delayed, controls.pause(fail(started()), EPOCH)):
        with pytest.raises(WrongState):
            edit(too_late, at(10), start_delay=20 * SECOND)


def test_the_original_options_outlast_several_edits():
    edited = edit(edit(scheduled(), queue="second"), queue="third")
    assert controls.original_options(edited) == options()


LATEST = {
    "open": scheduled(),
    "completed": attempts.complete(started(), 1, b"", "worker", EPOCH),
    "failed": fail(started(), non_retryable=True),
    "canceled": cancel(scheduled()),
}
NEW_RUN_AFTER = {
    "UNSPECIFIED": {"completed", "failed", "canceled"},
    "ALLOW_DUPLICATE": {"completed", "failed", "canceled"},
    "ALLOW_DUPLICATE_FAILED_ONLY": {"failed", "canceled"},
    "REJECT_DUPLICATE": set(),
}


@pytest.mark.parametrize("state", LATEST)
@pytest.mark.parametrize("reuse", NEW_RUN_AFTER)
@pytest.mark.parametrize("conflict", ["UNSPECIFIED", "FAIL", "USE_EXISTING"])
def test_a_start_on_a_used_id(state, reuse, conflict):
    latest = LATEST[state]
    policies = (
        ActivityIdReusePolicy.Value(f"ACTIVITY_ID_REUSE_POLICY_{reuse}"),
        ActivityIdConflictPolicy.Value(f"ACTIVITY_ID_CONFLICT_POLICY_{conflict}"),
    )
    assert controls.serves_start(latest, "first", *policies)
    if state in NEW_RUN_AFTER[reuse]:
        assert not controls.serves_start(latest, "second", *policies)
    elif (state, conflict) == ("open", "USE_EXISTING"):
        assert controls.serves_start(latest, "second", *policies)
    else:
        with pytest.raises(AlreadyExists) as refusal:
            controls.serves_start(latest, "second", *policies)
        detail = refusal.value.detail
        assert (detail.start_request_id, detail.run_id) == ("first", latest.run_id)
