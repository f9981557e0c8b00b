from perdure.server.pacing import Pacer


def share_paused(load_unpaused, load_paused, seconds=10):
    """The loads are shares of a core."""
    pacer, cpu, paused = Pacer(), 0, 0
    for millisecond in range(seconds * 1000):
        cpu += (load_paused if pacer.is_pausing else load_unpaused) / 1000
        pacer.note(millisecond / 1000, cpu)
        paused += pacer.is_pausing
    return paused / (seconds * 1000)


def test_a_server_with_time_to_spare_never_pauses():
    assert share_paused(0.5, 0.1) == 0


def test_a_busy_server_keeps_pausing():
    assert share_paused(1, 0.9) > 0.99


def test_callers_who_only_wait_through_pauses_seldom_meet_one():
    assert 0 < share_paused(0.9, 0.2) < 0.03
