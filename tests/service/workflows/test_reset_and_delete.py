import pytest

from perdure.core.errors import NotFound
from tests.engine.workflows import Flow, activity, child, finish, timer
from tests.harness import payloads, value_of

TABLES = ("workflows", "history", "activities", "briefs", "attempts", "parts", "timers", "ready")


@pytest.fixture
def parent(engine):
    Flow(engine).start(request_id="start")
    return Flow(engine)


@pytest.fixture
def part(engine):
    return Flow(engine, "part")


def reset(flow, completed_tasks):
    """To just before the end of the task that follows these."""
    ends = [id for id, name in enumerate(flow.outline(), 1) if name == "task_completed"]
    fields = {"workflow_task_finish_event_id": ends[completed_tasks], "request_id": "reset"}
    return flow.do("Reset", **fields).run_id


def test_later_signals_come_again_before_one_task(parent):
    parent.step()
    parent.signal()
    parent.signal()

    reset(parent, 0)

    assert parent.outline()[3:] == ["task_failed", "signaled", "signaled", "task_scheduled"]


def test_repeated_start_and_reset_find_the_reset_run(parent):
    parent.step()
    run_id = reset(parent, 0)
    parent.step()

    assert reset(parent, 0) == run_id
    assert parent.start(request_id="start").execution["run_id"] == run_id


def test_new_run_takes_over_a_child_started_before_the_reset_point(parent, part):
    parent.step(child("part"))
    parent.step()

    reset(parent, 1)
    part.step(finish("made"))

    assert value_of(parent.last("child_completed").result) == "made"


def test_new_run_hears_of_a_child_that_has_since_finished(parent, part):
    parent.step(child("part"))
    parent.step()
    part.step(finish("made"))

    reset(parent, 1)

    assert value_of(parent.last("child_completed").result) == "made"


def test_child_started_after_the_reset_point_ends_with_the_old_run(parent, part):
    parent.step(child("part"))

    reset(parent, 0)

    assert part.status == "TERMINATED"
    parent.step(child("part"))
    assert part.status == "RUNNING"


def test_pending_timer_and_activity_carry_over(parent, engine, clock):
    parent.step(timer("t", 60), activity(input=payloads("photo")))
    parent.signal()
    parent.step()
    clock.advance(30)

    reset(parent, 1)

    assert engine.poll().input == "photo"
    assert engine.poll() is None
    clock.advance(30)
    assert "timer_fired" in parent.outline()


def test_delete_leaves_no_rows(parent, part, engine, database):
    large = payloads("x" * 100_000)
    parent.step(
        activity("a", input=large), activity("b", input=large), timer("t", 9), child("part")
    )
    engine.poll().fail()
    engine.poll().complete()
    parent.signal(request_id="seen")

    parent.do("Delete")
    assert part.status == "TERMINATED"
    part.do("Delete")

    with pytest.raises(NotFound):
        parent.describe()
    left = dict.fromkeys(TABLES, 0) | {"timers": 1}  # the namespace's sweep of unused queues
    assert {table: database.count(table) for table in TABLES} == left
