"""Schedules, on the manual clock."""

from datetime import UTC, datetime

import pytest
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import AlreadyExists, InvalidArgument, NotFound, WrongState
from perdure.core.schedule.state import ACTIVITY_MEMO, Overlap
from perdure.core.time import SECOND
from perdure.protocol.schedules import Triggered, TriggerSchedule
from tests.harness import NAMESPACE, QUEUE, failure, payload, payloads, seconds

WHICH = {"namespace": NAMESPACE, "schedule_id": "tick"}
WORKFLOW = {"workflow_id": "w", "workflow_type": {"name": "work"}, "task_queue": {"name": QUEUE}}
ACTIVITY = WORKFLOW | {
    "memo": {"fields": {ACTIVITY_MEMO: payload({"startToCloseTimeout": "9999s"})}},
    "retry_policy": {"maximum_attempts": 1},
}
DAY = 86400


@pytest.fixture(autouse=True)
def midnight(clock):
    clock.now = int(datetime(2030, 3, 9, tzinfo=UTC).timestamp()) * SECOND


def definition(cron="@every 10s", overlap=Overlap.SKIP, action=ACTIVITY, spec=(), **more):
    return {
        "spec": {"cron_string": [cron], **dict(spec)},
        "action": {"start_workflow": action},
        "state": more.pop("state", {}),
        "policies": {"overlap_policy": overlap, **more},
    }


def create(engine, *args, **kwargs):
    engine.call(api.CreateScheduleRequest(**WHICH, schedule=definition(*args, **kwargs)))


def patch(engine, request_id="", **fields):
    engine.call(api.PatchScheduleRequest(**WHICH, patch=fields, request_id=request_id))


def describe(engine):
    return engine.call(api.DescribeScheduleRequest(**WHICH))


def started(engine, status=""):
    """The month, day and time in the id of each activity."""
    return sorted(id[7:-1] for id in engine.list(status and f"ExecutionStatus = '{status}'"))


def at_seconds(*counts):
    return [f"03-09T00:00:{count:02}" for count in counts]


def test_each_time_fires_once_whichever_engines_run(open_engine, clock):
    first, second = open_engine(), open_engine()
    create(first, overlap=Overlap.ALLOW_ALL)
    clock.advance(25)
    first.close()
    second.close()
    clock.jump(20)
    third, _ = open_engine(), open_engine()
    clock.advance(6)
    assert started(third) == at_seconds(10, 20, 30, 40, 50)
    assert describe(third).info.action_count == 5


@pytest.mark.parametrize(
    ("day", "cron", "expected"),
    [
        ((3, 9), "0 9 * * *", ["03-09T14:00", "03-10T13:00", "03-11T13:00"]),
        ((3, 9), "30 2 * * *", ["03-09T07:30", "03-10T07:00", "03-11T06:30"]),
        ((11, 2), "0 9 * * *", ["11-02T13:00", "11-03T14:00", "11-04T14:00"]),
        ((11, 2), "30 1 * * *", ["11-02T05:30", "11-03T05:30", "11-04T06:30"]),
        ((11, 2), "@every 24h/6h", ["11-02T06:00", "11-03T06:00", "11-04T06:00"]),
    ],
)
def test_calendars_follow_the_local_clock_across_daylight_saving(
    engine, clock, day, cron, expected
):
    clock.now = int(datetime(2030, *day, tzinfo=UTC).timestamp()) * SECOND
    create(engine, cron, Overlap.ALLOW_ALL, spec={"timezone_name": "America/New_York"})
    for _ in range(3 * 48):
        clock.jump(1800)
    assert started(engine) == [f"{time}:00" for time in expected]
    assert all(run.actual_time == run.schedule_time for run in describe(engine).info.recent_actions)


@pytest.mark.parametrize(
    ("overlap", "later", "skipped"),
    [(Overlap.SKIP, [], 2), (Overlap.BUFFER_ONE, [20], 1), (Overlap.BUFFER_ALL, [20, 30], 0)],
)
def test_times_that_come_during_a_run(engine, clock, overlap, later, skipped):
    create(engine, overlap=overlap)
    clock.advance(30)
    assert started(engine) == at_seconds(10)
    while task := engine.poll():
        task.complete()
        clock.advance(3)
    assert started(engine) == at_seconds(10, *later)
    assert describe(engine).info.overlap_skipped == skipped


def test_terminate_other_replaces_the_run_at_once(engine, clock):
    create(engine, overlap=Overlap.TERMINATE_OTHER)
    clock.advance(20)
    assert started(engine, "Terminated") + started(engine, "Running") == at_seconds(10, 20)


def test_cancel_other_waits_for_the_run_and_starts_only_the_latest(engine, clock):
    create(engine, overlap=Overlap.CANCEL_OTHER)
    clock.advance(10)
    task = engine.poll()
    clock.advance(20)
    assert task.heartbeat().cancel_requested
    assert started(engine) == at_seconds(10)
    task.confirm_cancel()
    clock.advance(3)
    assert started(engine, "Running") == at_seconds(30)


def test_a_long_outage_catches_up_only_within_the_window(engine, clock):
    create(engine, overlap=Overlap.ALLOW_ALL, catchup_window=seconds(25))
    clock.jump(300 * DAY)
    clock.advance(1)
    assert started(engine) == ["01-02T23:59:40", "01-02T23:59:50", "01-03T00:00:00"]
    assert describe(engine).info.missed_catchup_window >= 500


@pytest.mark.parametrize(
    ("cron", "overlap", "latest"),
    [
        ("* * * * *", Overlap.SKIP, "04-08T00:00:00"),
        ("* * 3 * * * *", Overlap.CANCEL_OTHER, "04-07T03:59:59"),
        ("0 9 * * *", Overlap.TERMINATE_OTHER, "04-07T09:00:00"),
        ("0 9 * * *", Overlap.SKIP, "04-07T09:00:00"),
        ("@every 1m", Overlap.BUFFER_ONE, "04-08T00:00:00"),
    ],
)
def test_after_a_long_outage_only_the_latest_time_starts(engine, clock, cron, overlap, latest):
    create(engine, cron, overlap)
    clock.jump(30 * DAY)
    for _ in range(10):
        clock.advance(1)
        while job := engine.poll():
            job.complete("done")
    assert started(engine) == [latest]
    assert describe(engine).info.overlap_skipped >= 29


def test_a_trigger_says_what_became_of_it(engine, clock):
    def trigger(request_id, overlap=Overlap.DEFAULT):
        clock.advance(1)
        return engine.call(TriggerSchedule(NAMESPACE, "tick", request_id, overlap))

    create(engine, "@yearly")
    assert trigger("a") == Triggered("started", "w-2030-03-09T00:00:01Z")
    assert trigger("a").outcome == "started"
    assert trigger("b").outcome == trigger("b").outcome == "skipped"
    assert trigger("c", Overlap.BUFFER_ALL).outcome == "waiting"
    assert started(engine) == at_seconds(1)


def test_a_pause_skips_times_but_not_triggers(engine, clock):
    create(
        engine, overlap=Overlap.ALLOW_ALL, state={"limited_actions": True, "remaining_actions": 2}
    )
    patch(engine, pause="maintenance")
    for _ in range(2):  # the second is a retry
        clock.advance(12)
        patch(engine, "once", trigger_immediately={})
    patch(engine, unpause="done")
    assert len(describe(engine).info.future_action_times) == 2
    clock.advance(35)
    assert started(engine) == at_seconds(12, 30, 40)


@pytest.mark.parametrize("overlap", [Overlap.SKIP, Overlap.ALLOW_ALL])
def test_a_failure_pauses_it(engine, clock, overlap):
    create(engine, overlap=overlap, pause_on_failure=True)
    clock.advance(19)
    engine.poll().fail("disk full")
    clock.advance(20)
    state = describe(engine).schedule.state
    assert state.paused and state.notes.endswith("disk full")
    assert started(engine) == at_seconds(10)


def test_a_workflow_is_followed_through_its_runs_and_told_of_the_last(engine, clock):
    def finish(kind, number, **fields):
        where = {"namespace": NAMESPACE, "task_queue": {"name": QUEUE}}
        task = engine.call(api.PollWorkflowTaskQueueRequest(**where))
        command = {"command_type": number, f"{kind}_workflow_execution_command_attributes": fields}
        done = {"namespace": NAMESPACE, "task_token": task.task_token, "commands": [command]}
        engine.call(api.RespondWorkflowTaskCompletedRequest(**done))
        clock.advance(10)
        return task.history.events[0].workflow_execution_started_event_attributes

    create(engine, action=WORKFLOW)
    clock.advance(10)
    finish("continue_as_new", 9)
    assert describe(engine).info.overlap_skipped == 1
    finish("complete", 4, result=payloads(7))
    finish("fail", 5, failure=failure("boom"))
    last = finish("complete", 4)
    assert (last.last_completion_result, last.continued_failure.message) == (payloads(7), "boom")
    assert last.workflow_id == "w-2030-03-09T00:00:40Z"
    query = "TemporalScheduledById = 'tick' AND TemporalScheduledStartTime > '2030-03-09T00:00:35Z'"
    assert (
        engine.call(api.CountWorkflowExecutionsRequest(namespace=NAMESPACE, query=query)).count == 2
    )


def test_a_backfill_includes_both_ends_and_loses_nothing_to_a_full_queue(engine, clock):
    create(engine, "@every 1s", state={"paused": True})
    times = {"start_time": {"seconds": 1000}, "end_time": {"seconds": 1700}}
    patch(engine, backfill_request=[times | {"overlap_policy": Overlap.ALLOW_ALL}])
    assert describe(engine).info.action_count == 50
    clock.advance(20)
    assert len(set(engine.list())) == 701


@pytest.mark.parametrize("overlap", [Overlap.SKIP, Overlap.BUFFER_ALL, Overlap.ALLOW_ALL])
def test_a_huge_backfill_goes_in_small_steps(engine, clock, overlap):
    create(engine, "@every 1s", state={"paused": True})
    patch(engine, backfill_request=[{"end_time": {"seconds": 2**31}, "overlap_policy": overlap}])
    clock.advance(3)
    info = describe(engine).info
    assert 0 < info.action_count + info.overlap_skipped + info.buffer_size <= 2000
    assert engine.start("other").state == "SCHEDULED"


@pytest.mark.parametrize("cron", ["0 0 30 2 *", "@every 1s"])
def test_a_spec_that_never_matches_comes_to_rest(engine, clock, cron):
    always = {"second": "*", "minute": "*", "hour": "*"}
    create(engine, cron, spec={"exclude_calendar": [always]})
    clock.jump(3000 * DAY)
    clock.advance(3)
    assert not describe(engine).info.future_action_times
    assert started(engine) == []


def test_an_update_applies_from_now_and_only_with_a_fresh_token(engine, clock):
    create(engine, "@every 30s", Overlap.ALLOW_ALL)
    clock.advance(12)
    update = api.UpdateScheduleRequest(
        **WHICH,
        schedule=definition("@every 5s", Overlap.ALLOW_ALL),
        conflict_token=describe(engine).conflict_token,
    )
    engine.call(update)
    with pytest.raises(WrongState, match="conflict token"):
        engine.call(update)
    clock.advance(8)
    assert started(engine) == at_seconds(15, 20)


def test_an_update_does_not_lose_a_time_that_jitter_delays(engine, clock):
    spec = {"jitter": seconds(DAY)}
    create(engine, "@daily", spec=spec)
    due = describe(engine).info.future_action_times[0]
    clock.jump(DAY + 1)
    engine.call(api.UpdateScheduleRequest(**WHICH, schedule=definition("@daily", spec=spec)))
    clock.jump((due.ToMicroseconds() - clock.now) / SECOND)
    assert started(engine) == ["03-10T00:00:00"]


def test_the_longest_id_can_start_its_action(engine, clock):
    which = WHICH | {"schedule_id": "s" * 1000}
    engine.call(api.CreateScheduleRequest(**which, schedule=definition()))
    clock.advance(10)
    assert started(engine) == at_seconds(10)


def test_listing_matching_and_deleting(engine, clock, database):
    create(engine, action=WORKFLOW)
    with pytest.raises(AlreadyExists):
        create(engine)
    paused = definition(state={"paused": True})
    engine.call(api.CreateScheduleRequest(namespace=NAMESPACE, schedule_id="b", schedule=paused))
    for query, ids in {
        "": ["b", "tick"],
        "TemporalSchedulePaused = true": ["b"],
        "NOT ScheduleId STARTS_WITH 'b' OR ScheduleId IN ('x')": ["tick"],
    }.items():
        found = engine.call(api.ListSchedulesRequest(namespace=NAMESPACE, query=query)).schedules
        count = engine.call(api.CountSchedulesRequest(namespace=NAMESPACE, query=query)).count
        assert ([entry.schedule_id for entry in found], count) == (ids, len(ids))
    span = {"start_time": {"seconds": 100}, "end_time": {"seconds": 120}}
    matching = engine.call(api.ListScheduleMatchingTimesRequest(**WHICH, **span))
    assert [time.seconds for time in matching.start_time] == [110, 120]
    for id in ("tick", "b"):
        engine.call(api.DeleteScheduleRequest(namespace=NAMESPACE, schedule_id=id))
    with pytest.raises(NotFound):
        describe(engine)
    assert database.count("timers") == 0


@pytest.mark.parametrize(
    ("action", "words"),
    [
        ({}, "needs an action"),
        (WORKFLOW | {"task_queue": {}}, "task queue"),
        (WORKFLOW | {"workflow_id": "w" * 990}, "size limit"),
        (WORKFLOW | {"search_attributes": {"indexed_fields": {"Nope": payload(1)}}}, "Nope"),
        (WORKFLOW | {"memo": {"fields": {ACTIVITY_MEMO: payload({})}}}, "timeout"),
        (WORKFLOW | {"memo": {"fields": {ACTIVITY_MEMO: payload(5)}}}, "invalid memo"),
    ],
)
def test_an_action_that_could_never_start_is_refused(engine, action, words):
    with pytest.raises(InvalidArgument, match=words):
        create(engine, action=action)
