"""Error groups: who is in one, and the filter that lists them."""

import pytest

from perdure.protocol import insight, limits, messages
from tests.harness import NAMESPACE, every


def problems(engine):
    return engine.call(insight.GetHealth(NAMESPACE)).problems


def listed(engine, filter):
    return engine.call(messages.ListExecutions(NAMESPACE, filter, kind="activity")).entries


def groups(engine):
    found = {}
    for group in problems(engine):
        members = sorted(entry.id for entry in listed(engine, group.filter))
        counts = engine.call(messages.CountExecutions(NAMESPACE, group.filter, "activity"))
        assert len(members) == group.count == sum(counts.by_status.values())
        found[group.kind, group.error_group] = members
    return found


def test_a_groups_filter_lists_exactly_its_members(engine):
    errors = ["row 1 isn't \\ here", "row 22 isn't \\ here", "no disk", "no disk", "no disk"]
    for n, text in enumerate(errors):
        engine.start(str(n), retry=every(3600))
        engine.poll().fail(text, type="OSError", non_retryable=n > 2)
    engine.start("fine")
    engine.poll()
    assert groups(engine) == {
        ("failing", "OSError:row * isn't \\ here"): ["0", "1"],
        ("failing", "OSError:no disk"): ["2"],
        ("failed", "OSError:no disk"): ["3", "4"],
    }


def test_a_failure_leaves_its_group_when_its_id_runs_again_or_after_a_week(engine, clock):
    for id in "ab":
        engine.start(id)
        engine.poll().fail("down", non_retryable=True)
    engine.start("a")
    engine.poll().complete()
    assert groups(engine) == {("failed", ":down"): ["b"]}
    clock.jump(8 * 86_400)
    assert groups(engine) == {}


def test_one_that_no_worker_came_for_has_failed_too(engine, clock):
    engine.start(schedule_to_start=5)
    clock.advance(6)
    assert [(kind, ids) for (kind, _), ids in groups(engine).items()] == [("failed", ["job"])]


def test_an_unpaused_activity_is_not_failing_until_it_fails_again(engine, clock):
    job = engine.start(retry=every(60))
    engine.poll().fail("down")
    job.do("Pause")
    assert groups(engine) == {("paused", ":down"): ["job"]}
    job.do("Unpause")
    assert groups(engine) == {}
    assert listed(engine, "")[0].wait.kind == "delayed"
    clock.jump(60)
    task = engine.poll()
    assert listed(engine, "")[0].wait is None
    task.fail("down")
    assert groups(engine) == {("failing", ":down"): ["job"]}


@pytest.mark.parametrize("unpaused_first", [False, True])
def test_an_attempt_that_stopped_for_a_pause_is_no_error(engine, unpaused_first):
    job = engine.start()
    task = engine.poll()
    job.do("Pause")
    if unpaused_first:
        job.do("Unpause")
    task.fail("the activity was paused", type="ActivityPause")
    assert groups(engine) == {}


def test_work_that_a_limit_holds_back_is_a_problem(engine):
    engine.call(limits.SetLimit(NAMESPACE, "work", concurrent=1))
    for id in "abc":
        engine.start(id)
    engine.poll()
    [held] = problems(engine)
    assert (held.kind, held.subject, held.count) == ("limited", "work", 2)
    assert [example.id for example in held.examples] == ["b", "c"]


def test_a_retry_that_is_sent_again_starts_no_second_attempt(engine):
    engine.start(retry=every(3600))
    engine.poll().fail()
    retry = insight.RetryActivity(NAMESPACE, "job", request_id="once")
    engine.call(retry)
    engine.poll().fail()
    engine.call(retry)
    assert engine.poll() is None
