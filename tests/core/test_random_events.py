"""What must hold after any sequence of events."""

import random

import msgspec
import pytest

from perdure.core.activity import attempts, controls
from perdure.core.activity.state import RUNNING, Activity, Phase
from perdure.core.errors import NotFound, Refusal
from perdure.core.time import SECOND
from tests.core.activities import cancel, edit, fail, options, pick_up, reset, scheduled
from tests.harness import EPOCH, every, seconds


def random_options(chance):
    return {
        "start_to_close": chance.choice([3, 20]),
        "schedule_to_close": chance.choice([0, 0, 60]),
        "schedule_to_start": chance.choice([0, 0, 15]),
        "heartbeat": chance.choice([0, 2]),
        "delay": chance.choice([0, 4]),
        "retry": every(chance.choice([1, 5]), maximum_attempts=chance.choice([0, 0, 4])),
    }


def random_event(chance, a, now):
    def flags(*names):
        return {name: chance.random() < 0.5 for name in names}

    def update():
        name = chance.choice(["heartbeat", "retry", "start_delay", "schedule_to_close"])
        return edit(a, now, **{name: getattr(options(**random_options(chance)), name)})

    events = [
        (30, lambda: pick_up(a, now) if a.place() else a),
        (10, lambda: attempts.heartbeat(a, a.pickups, b"", now)),
        (10, lambda: fail(a, now, next_retry_delay=seconds(chance.choice([0, 3])))),
        (3, lambda: attempts.hand_back(a, now) if a.phase in RUNNING else a),
        (3, lambda: attempts.lose_worker(a, now) if a.phase in RUNNING else a),
        (5, lambda: controls.pause(a, now)),
        (10, lambda: controls.unpause(a, chance.choice([0, SECOND]), now)),
        (5, lambda: reset(a, now, **flags("keep_paused", "clear_heartbeat", "restore_options"))),
        (8, update),
        (1, lambda: cancel(a, now)),
        (3, lambda: attempts.confirm_cancel(a, a.pickups, b"", "", now)),
        (1, lambda: attempts.complete(a, chance.choice([0, a.pickups]), b"", "worker", now)),
        (0.3, lambda: controls.terminate(a, "", "", now)),
    ]
    weights, rules = zip(*events, strict=True)
    try:
        return chance.choices(rules, weights)[0]()
    except Refusal:
        return a


def fire_timers(activity, now):
    for _ in range(3):
        if not 0 < activity.wake_at() <= now:
            return activity
        activity = attempts.wake(activity, now)
    raise AssertionError("the timer does not move on")


def check(before, after, now):
    assert after.version >= before.version and after.updated_at >= before.updated_at
    assert after.pickups >= before.pickups
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(after), type=Activity) == after
    if before.closed_at:
        assert after == before
    if after.closed_at:
        assert not (after.wake_at() or after.place() or after.held_by())
    elif after.phase is not Phase.PAUSED:
        assert after.wake_at() or after.place(), "nothing will ever move it"
    if after.place():
        assert after.due_at <= after.updated_at
    assert after.closed_at or after.deadline() > now
    for stale in range(max(1, after.pickups - 2), after.pickups + (after.phase not in RUNNING)):
        with pytest.raises(NotFound):
            attempts.complete(after, stale, b"", "late worker", now)


@pytest.mark.parametrize("seed", range(10))
def test_an_activity_closes_once_never_stalls_and_refuses_stale_attempts(seed):
    chance = random.Random(seed)
    for _ in range(30):
        activity, now = scheduled(**random_options(chance)), EPOCH
        for _ in range(60):
            now += chance.choice([0, 0, 1, SECOND, 3 * SECOND, -SECOND])  # clocks can step back
            after = fire_timers(random_event(chance, activity, now), now)
            check(activity, after, now)
            activity = after
