"""Engines on one PostgreSQL hear of what concerns them, and stay out of each other's way."""

from contextlib import closing
from functools import partial

import pytest
from msgspec.structs import replace
from temporalio.api.workflowservice import v1 as api

from perdure.core.namespace import Namespace
from perdure.core.time import SECOND
from perdure.store import Store
from perdure.store.postgres import change_feed
from tests.databases import only_postgres
from tests.engine.workflows import Flow, timer
from tests.harness import NAMESPACE, poll_request, start_request
from tests.store.test_postgres_races import alone, race

pytestmark = only_postgres


@pytest.fixture
def pair(open_engine, monkeypatch):
    """They look for news in every turn, and stay aware of each other."""
    engines = open_engine(), open_engine()
    for engine in engines:
        monkeypatch.setattr(engine.database, "_is_time_to_look", lambda: True)
        engine.database._change_feed.note_others()
    return engines


def test_only_the_waiter_whose_record_has_changed_is_looked_at_again(pair, monkeypatch):
    ours, theirs = pair
    jobs = [ours.start(f"job{number}") for number in range(30)]
    waiting = [ours.send(job.request("Poll")) for job in jobs]
    read, select = [], ours.database.select

    def counting(table, columns, keys):
        read.extend(keys if table.name == "activities" else ())
        return select(table, columns, keys)

    monkeypatch.setattr(ours.database, "select", counting)
    theirs.poll().complete("done")

    assert [pending.done for pending in waiting] == [True] + [False] * 29
    assert len(set(read)) == 1


def test_news_is_not_missed_when_an_earlier_transaction_commits_later(engine, database):
    with closing(database.open()) as slow, closing(database.open()) as reader:
        [namespace] = Store(slow).load(Namespace, [NAMESPACE])
        slow.begin(exclusive=False)
        Store(slow).write([(None, replace(namespace, key="late"))])
        slow.query("SELECT 1")  # its statement has run, and is not yet committed
        engine.start()
        assert "late" not in reader.news().keys
        slow.commit()
        assert "late" in reader.news().keys


def test_after_a_long_gap_anything_may_have_changed(pair, database, monkeypatch):
    ours, theirs = pair
    waiting = ours.send(ours.start().request("Poll"))
    task = theirs.poll()
    alone(theirs, api.RespondActivityTaskCompletedRequest(task_token=task.token))
    monkeypatch.setattr(change_feed, "_KEPT", -SECOND)
    theirs.database.tidy()
    assert database.count("changes") == 0

    ours.database._change_feed._their_time -= 6 * SECOND
    ours.clock.settle()

    assert waiting.done


def test_a_lost_race_is_no_error_and_the_loser_then_takes_turns(pair):
    ours, theirs = pair
    flow = Flow(ours).start()
    signal = api.SignalWorkflowExecutionRequest(
        namespace=NAMESPACE, workflow_execution=flow.execution, signal_name="nudge"
    )
    for point in range(3):
        race(ours, signal, partial(alone, theirs, signal), point)

    assert flow.outline().count("signaled") == 6
    assert not ours.database._wary_until
    assert len(ours.engine._committer._cache.contended) == 1


def test_a_task_is_kept_for_a_moment_where_workers_have_been_taking_such(pair, clock):
    ours, theirs = pair
    ours.start("first")
    ours.poll()
    idle = theirs.send(poll_request())

    ours.start("second")
    assert not idle.done
    clock.advance(0.1)

    assert idle.reply.activity_id == "second"


def test_a_task_is_not_kept_where_nobody_takes_such(pair):
    ours, theirs = pair
    idle = theirs.send(poll_request())
    ours.call(start_request())
    assert idle.reply.activity_id == "job"


def test_both_fire_a_backlog_of_timers_and_each_runs_stay_in_order(pair, clock):
    flows = [Flow(pair[0], f"flow{number}").start() for number in range(16)]
    for flow in flows:
        flow.step(*(timer(str(number), 1 + number / 100) for number in range(40)))
    fired = []
    for engine in pair:
        engine.engine._committer.observer = lambda *_, engine=engine: fired.append(engine)

    clock.jump(2)

    assert set(fired) == set(pair)
    for flow in flows:
        events = [one.timer_fired_event_attributes.timer_id for one in flow.history()]
        assert list(filter(None, events)) == [str(number) for number in range(40)]


def test_an_engine_whose_clock_is_ahead_cannot_keep_a_task_for_longer(pair, clock):
    ours, theirs = pair
    ours.engine._clock.source = lambda: clock.now + 60 * SECOND
    ours.start("first")
    ours.poll()
    ours.start("second")
    assert theirs.poll().id == "second"
