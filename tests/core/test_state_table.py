"""Every event in every state."""

import pytest
from msgspec.structs import replace

from perdure.core import failures
from perdure.core.activity import attempts, controls
from perdure.core.activity.state import Phase
from perdure.core.errors import InvalidArgument, NotFound, WrongState
from perdure.core.retry import RetryStop
from perdure.core.time import SECOND
from tests.core.activities import (
    at,
    cancel,
    edit,
    fail,
    outcome,
    pick_up,
    reset,
    scheduled,
    started,
    wake,
)
from tests.harness import EPOCH, every

# "=" stays as it is. "-" cannot happen: there is no task to pick up, or no such timer.
TABLE = """
event      SCHEDULED  PAUSED     STARTED     PAUSE_REQ   RESET_REQ   CANCEL_REQ  closed
pickup     STARTED    -          -           -           -           -           -
heartbeat  NF         NF         =           =           =           =           NF
complete   NF         NF         COMPLETED   COMPLETED   COMPLETED   COMPLETED   NF
by_id      COMPLETED  COMPLETED  COMPLETED   COMPLETED   COMPLETED   COMPLETED   NF
fail       NF         NF         SCHEDULED   PAUSED      SCHEDULED   FAILED      NF
canceled   NF         NF         IA          IA          IA          CANCELED    NF
STC        -          -          SCHEDULED   PAUSED      SCHEDULED   TIMED_OUT   -
HB         -          -          SCHEDULED   PAUSED      SCHEDULED   TIMED_OUT   -
S2S        TIMED_OUT  -          -           -           -           -           -
S2C        TIMED_OUT  TIMED_OUT  TIMED_OUT   TIMED_OUT   TIMED_OUT   TIMED_OUT   -
cancel     CANCELED   CANCELED   CANCEL_REQ  CANCEL_REQ  CANCEL_REQ  FP          FP
terminate  TERMINATED TERMINATED TERMINATED  TERMINATED  TERMINATED  TERMINATED  FP
pause      PAUSED     FP         PAUSE_REQ   FP          FP          FP          FP
unpause    FP         SCHEDULED  FP          STARTED     FP          FP          FP
reset      =          SCHEDULED  RESET_REQ   RESET_REQ   FP          FP          FP
update     =          =          =           =           FP          FP          FP
"""
REFUSALS = {"NF": NotFound, "IA": InvalidArgument, "FP": WrongState}
CLOSED = ["COMPLETED", "FAILED", "CANCELED", "TERMINATED", "TIMED_OUT"]
TIMERS = {
    "STC": {"start_to_close": 10},
    "HB": {"heartbeat": 10},
    "S2S": {"schedule_to_start": 10},
    "S2C": {"schedule_to_close": 10},
}


def pause(activity):
    return controls.pause(activity, EPOCH)


def fire_timer(activity):
    return wake(activity) if activity.wake_at() == at(10) else None


EVENTS = {
    "pickup": lambda a: pick_up(a) if a.place() else None,
    "heartbeat": lambda a: attempts.heartbeat(a, 1, b"", EPOCH),
    "complete": lambda a: attempts.complete(a, 1, b"", "worker", EPOCH),
    "by_id": lambda a: attempts.complete(a, attempts.BY_ID, b"", "outsider", EPOCH),
    "fail": fail,
    "canceled": lambda a: attempts.confirm_cancel(a, 1, b"", "", EPOCH),
    **dict.fromkeys(TIMERS, fire_timer),
    "cancel": cancel,
    "terminate": lambda a: controls.terminate(a, "enough", "boss", EPOCH),
    "pause": pause,
    "unpause": lambda a: controls.unpause(a, 0, EPOCH),
    "reset": reset,
    "update": lambda a: edit(a, queue="other"),
}
PATHS = {
    "SCHEDULED": [],
    "PAUSED": [pause],
    "STARTED": [pick_up],
    "PAUSE_REQ": [pick_up, pause],
    "RESET_REQ": [pick_up, reset],
    "CANCEL_REQ": [pick_up, cancel],
    "COMPLETED": [pick_up, EVENTS["complete"]],
    "FAILED": [pick_up, lambda a: fail(a, non_retryable=True)],
    "CANCELED": [cancel],
    "TERMINATED": [pick_up, EVENTS["terminate"]],
    "TIMED_OUT": [pick_up, cancel, wake],
}


def phase(name):
    return Phase[name.replace("_REQ", "_REQUESTED")]


def reach(state, **options):
    activity = scheduled(**options)
    for step in PATHS[state]:
        activity = step(activity)
    assert activity.phase is phase(state)
    return activity


def cells():
    (_, *columns), *rows = (line.split() for line in TABLE.strip().splitlines())
    for event, *results in rows:
        for column, result in zip(columns, results, strict=True):
            for state in CLOSED if column == "closed" else [column]:
                yield event, state, result


@pytest.mark.parametrize(("event", "state", "expected"), list(cells()))
def test_cell(event, state, expected):
    before = reach(state, **TIMERS.get(event, {}))
    if expected in REFUSALS:
        with pytest.raises(REFUSALS[expected]):
            EVENTS[event](before)
    elif expected == "-":
        assert EVENTS[event](before) is None
    else:
        after = EVENTS[event](before)
        assert after.phase is phase(state if expected == "=" else expected)
        assert bool(after.closed_at) == (expected in CLOSED)
        assert after.version > before.version


@pytest.mark.parametrize("state", ["STARTED", "PAUSE_REQ"])
@pytest.mark.parametrize("event", ["fail", "STC", "HB"])
def test_an_attempt_that_ends_is_counted_and_the_last_one_closes(state, event):
    timer = TIMERS.get(event, {})
    assert EVENTS[event](reach(state, **timer)).attempt == 2

    last = EVENTS[event](reach(state, retry=every(1, maximum_attempts=1), **timer))
    assert last.phase is (Phase.FAILED if event == "fail" else Phase.TIMED_OUT)
    assert last.retry_stop is RetryStop.MAX_ATTEMPTS


def third_attempt(**options):
    activity = pick_up(fail(pick_up(fail(started(**options)))))
    return attempts.heartbeat(activity, activity.pickups, failures.text_details("half"), EPOCH)


@pytest.mark.parametrize("end", [lambda a: fail(a, non_retryable=True), wake])
@pytest.mark.parametrize(
    ("paused", "keep_paused", "expected"),
    [
        (False, False, Phase.SCHEDULED),
        (False, True, Phase.SCHEDULED),
        (True, False, Phase.SCHEDULED),
        (True, True, Phase.PAUSED),
    ],
)
def test_a_requested_reset_starts_over_at_once_however_the_attempt_ends(
    end, paused, keep_paused, expected
):
    running = third_attempt(retry=every(5, maximum_attempts=3))
    after = end(reset(pause(running) if paused else running, keep_paused=keep_paused))
    assert (after.phase, after.attempt, after.due_at) == (expected, 1, after.updated_at)


def test_a_reset_clears_and_restores_only_once_the_attempt_ends():
    asked = reset(edit(third_attempt(), queue="other"), clear_heartbeat=True, restore_options=True)
    assert (asked.attempt, asked.options.queue, bool(asked.heartbeat_details)) == (3, "other", True)

    after = fail(asked)
    assert (after.options.queue, after.heartbeat_details) == ("jobs", b"")

    canceled = fail(cancel(asked))
    assert (canceled.options.queue, canceled.heartbeat_details) == (
        "other",
        asked.heartbeat_details,
    )


def test_a_reset_can_keep_a_pause():
    after = reset(pause(fail(started())), keep_paused=True)
    assert (after.phase, after.attempt) == (Phase.PAUSED, 1)


def test_a_reset_drops_the_backoff_but_not_the_delay_or_the_deadline():
    backing_off = fail(started(retry=every(50), schedule_to_close=100))
    after = reset(backing_off, at(1))
    assert (after.due_at, after.deadline()) == (at(1), at(100))
    assert reset(scheduled(delay=30), at(1)).due_at == at(30)


def test_a_token_from_before_a_reset_does_not_fit_the_same_attempt_number():
    first = started()
    again = pick_up(fail(reset(first)))
    assert again.attempt == first.attempt
    with pytest.raises(NotFound):
        attempts.complete(again, first.pickups, b"", "worker", EPOCH)


@pytest.mark.parametrize(("jitter", "due"), [(0, 30), (60, 61)])
def test_unpause_waits_for_the_latest_of_jitter_delay_and_backoff(jitter, due):
    for waiting in (scheduled(delay=30), fail(started(retry=every(30)))):
        assert controls.unpause(pause(waiting), jitter * SECOND, at(1)).due_at == at(due)


def test_outcomes_say_who_ended_the_activity_and_why():
    canceled = outcome(reach("CANCELED"))
    assert canceled.canceled_failure_info.identity == "boss"
    assert canceled.canceled_failure_info.details.payloads[0].data == b'"not needed"'
    terminated = outcome(reach("TERMINATED"))
    assert (terminated.message, terminated.terminated_failure_info.identity) == ("enough", "boss")


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ("STARTED", "SCHEDULED"),
        ("PAUSE_REQ", "PAUSED"),
        ("RESET_REQ", "SCHEDULED"),
        ("CANCEL_REQ", "CANCELED"),
    ],
)
def test_a_task_that_is_handed_back_spends_no_attempt(state, expected):
    after = attempts.hand_back(reach(state), EPOCH)
    assert (after.phase, after.attempt, after.failures) == (phase(expected), 1, 0)


def test_a_repeated_request_is_a_no_op_in_any_state():
    paused = controls.once(scheduled(), "pause", "r1", pause)
    closed = cancel(paused)
    assert controls.once(closed, "pause", "r1", pause) is closed
    for action, request_id in [("pause", "r2"), ("pause", ""), ("cancel", "r1")]:
        with pytest.raises(WrongState):
            controls.once(closed, action, request_id, EVENTS[action])


def test_only_the_latest_request_of_an_action_is_remembered():
    activity = scheduled()
    for request_id in ("r1", "r2"):
        activity = controls.once(activity, "reset", request_id, reset)
    assert controls.once(replace(activity, attempt=4), "reset", "r1", reset).attempt == 1
