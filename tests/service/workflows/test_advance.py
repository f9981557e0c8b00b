"""One Advance leaves what Temporal's calls would, to any reader, and passes no backlog or limit."""

import random

import pytest
from google.protobuf.json_format import MessageToDict
from temporalio.api.command.v1 import Command
from temporalio.api.common.v1 import Payloads
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import InvalidArgument, NotFound, WrongState
from perdure.core.settings import Settings
from perdure.core.time import SECOND
from perdure.core.workflow import capacity
from perdure.core.workflow.commands import forms
from perdure.protocol import insight, limits
from perdure.protocol.workflows import Advance, StepResult
from perdure.server.metrics import Metrics
from tests.engine.native import NativeWorker
from tests.engine.test_dispatch import limit_rate
from tests.engine.workflows import Flow, activity, child, command, finish, timer
from tests.harness import NAMESPACE, every, failure, payloads, seconds

WORKER = "native-1"


class HeldRun(Flow):
    """A run that a native worker holds. `tasks` are the steps that the worker is running."""

    def __init__(self, worker, id="order", **options):
        super().__init__(worker.engine, id)
        self.worker, self.sticky, self.tasks = worker, f"{id}-sticky", []
        self.run_id = self.start().execution["run_id"]
        self.send_poll(self.sticky).abandon()  # so that the queue counts as attended
        self._answer(self.poll(), [activity("1", **options)])
        self.take()

    def send_poll(self, queue=None):
        about = {"namespace": NAMESPACE, "task_queue": {"name": queue or self.id}}
        return self.engine.send(api.PollWorkflowTaskQueueRequest(identity=WORKER, **about))

    def take(self):
        poll = self.worker.poll(10)
        self.tasks += poll.reply.tasks if poll.done else poll.abandon() or []
        self.worker.held = [task.token for task in self.tasks]

    def _answer(self, task, commands):
        sticky = {"worker_task_queue": {"name": self.sticky}}
        self.complete(task, *commands, identity=WORKER, sticky_attributes=sticky)
        self.seen = len(self.history())

    def request(self, results, commands):
        asked = [forms.from_proto(Command(**one)) for one in commands]
        answer = forms.Completion(WORKER, self.sticky, 5 * SECOND, asked)
        ended = [
            StepResult(task.token, payloads(result) or Payloads())
            for task, result in zip(self.tasks, results, strict=False)
        ]
        return Advance(NAMESPACE, self.run_id, self.worker.lease, answer, b"", self.seen, ended)

    def advance(self, results, *commands):
        self.seen = self.engine.call(self.request(results, commands)).last_id
        del self.tasks[: len(results)]

    def next(self, **options):
        self.advance([None], activity(str(int(self.tasks[0].id) + 1), **options))
        self.take()

    def report(self, result=None):
        about = {"namespace": NAMESPACE, "task_token": self.tasks.pop(0).token, "identity": WORKER}
        self.engine.call(api.RespondActivityTaskCompletedRequest(result=payloads(result), **about))

    def walk(self, results, *commands):
        """The same by Temporal's calls, with the results in one batch of events."""
        for result in results:
            self.report(result)
        self._answer(self.poll(self.sticky), commands)

    def inspect(self, id):
        return self.engine.call(insight.InspectActivity(NAMESPACE, id, workflow_id=self.id))


@pytest.fixture
def worker(engine):
    return NativeWorker(engine)


@pytest.fixture
def run(worker):
    return HeldRun(worker)


def comparable(message, flow):
    """Without the names of its run, on which sizes depend too."""

    def clean(value):
        if isinstance(value, dict):
            own = ("run_id", "request_id", "size_bytes", "transition_count")
            return {name: clean(part) for name, part in value.items() if not name.endswith(own)}
        if isinstance(value, list):
            return list(map(clean, value))
        return value.replace(flow.id, "") if isinstance(value, str) else value

    return clean(MessageToDict(message, preserving_proto_field_name=True))


def disturb(run, how):
    about = {"namespace": NAMESPACE, "task_token": run.tasks[0].token, "identity": WORKER}
    if how == "heartbeat":
        run.engine.call(api.RecordActivityTaskHeartbeatRequest(details=payloads(1), **about))
    elif how == "failure":
        retry_now = failure(next_retry_delay={"nanos": 1000})
        run.engine.call(api.RespondActivityTaskFailedRequest(failure=retry_now, **about))
        run.engine.clock.advance(0.001)
        del run.tasks[0]
        run.take()


def play(run, go_on, seed):
    chance, clock, count = random.Random(seed), run.engine.clock, 1
    values = [None, 7, "x" * 1500, "y" * 9000], [3, 9, 1, 1]
    for turn in range(12):
        clock.advance(chance.choice([0, 0.001, 0.25]))
        disturb(run, chance.choice(["heartbeat", "failure", "", ""]))
        commands = []
        for input in chance.choices(*values, k=chance.randint(1, 3)):
            options = chance.choice([{}, {"retry_policy": every(2)}])
            commands.append(activity(str(count := count + 1), input=payloads(input), **options))
        others = [timer(f"t{turn}", 600), command("record_marker", marker_name="local")]
        commands += chance.sample(others, chance.randint(0, 2))
        go_on(chance.choices(*values, k=chance.randint(1, len(run.tasks))), *commands)
        run.take()
        run.tasks.sort(key=lambda task: int(task.id))
    return count


@pytest.mark.parametrize("seed", range(4))
def test_every_reader_sees_what_temporals_calls_leave(engine, clock, seed):
    began, seen = clock.now, []
    for number, way in enumerate(("walk", "advance"), 1):
        clock.jump(2 * 86400)  # the engine follows only a clock that goes this far back
        clock.now = began
        worker = NativeWorker(engine)
        run = HeldRun(worker, f"flow{number}")
        count = play(run, getattr(run, way), seed)
        inspections = [run.inspect(str(id)) for id in range(1, count + 1)]
        assert len({found.description.run_id for found in inspections}) == count
        pending = sorted(run.describe().pending_activities, key=lambda one: one.activity_id)
        read = [*run.history(), *pending, *(one.description for one in inspections)]
        logs = [
            [(a.attempt, a.worker, a.started_at, a.ended_at) for a in one.attempts]
            for one in inspections
        ]
        seen.append(([comparable(message, run) for message in read], logs))
        run.do("Terminate")
        worker.stop()
    assert seen[0] == seen[1]


def test_results_and_commands_of_any_kind_take_one_commit(run):
    run.advance([1], activity("2"), activity("3"))
    run.take()
    commits = []
    run.engine.engine._committer.observer = lambda changes, _: commits.append(changes)
    run.advance([2, 3], activity("4"), timer("nap", 60), child("kid"))
    told = [[after for _, after in one if type(after).__name__ == "Workflow"] for one in commits]
    assert told[0][0].next_event_id > run.seen
    assert run.outline()[run.seen - 10 : run.seen] == [
        *("activity_task_started", "activity_task_completed", "task_scheduled"),
        *("activity_task_started", "activity_task_completed", "task_started", "task_completed"),
        *("activity_task_scheduled", "timer_started", "start_child_initiated"),
    ]


def test_a_step_that_completed_at_once_leaves_no_row(run, database):
    for _ in range(20):
        run.next()
    assert database.count("activities") == 1


@pytest.mark.parametrize("page_size", [1, 7, 400])
def test_pages_can_begin_and_end_anywhere(run, page_size):
    for _ in range(40):
        run.next()
    found, about = [], {"namespace": NAMESPACE, "execution": run.execution}
    request = api.GetWorkflowExecutionHistoryRequest(maximum_page_size=page_size, **about)
    while not found or request.next_page_token:
        page = run.engine.call(request)
        assert len(page.history.events) <= page_size
        found += page.history.events
        request.next_page_token = page.next_page_token
    assert [event.event_id for event in found] == list(range(1, 5 + 40 * 6 + 1))


def test_a_reader_that_follows_the_history_hears_of_it(run):
    about = {"namespace": NAMESPACE, "execution": run.execution, "wait_new_event": True}
    token = run.engine.call(api.GetWorkflowExecutionHistoryRequest(**about)).next_page_token
    following = api.GetWorkflowExecutionHistoryRequest(next_page_token=token, **about)
    waiting = run.engine.send(following)
    run.next()
    assert list(waiting.reply.history.events) == run.history()[5:]


def test_it_is_refused_whole_after_any_other_event(run):
    run.next()
    run.signal()
    before = run.history()
    with pytest.raises(WrongState, match="other events"):
        run.next()
    assert run.history() == before
    run.report("kept")
    assert run.last("activity_task_completed").result == payloads("kept")


def test_the_token_of_the_last_step_does_not_reach_the_one_that_has_its_row(run):
    first, request = run.tasks[0], run.request([None], [activity("2")])
    run.next()
    with pytest.raises(NotFound):
        run.engine.call(request)
    with pytest.raises(NotFound):
        run.worker.complete(first)
    assert [pending.activity_id for pending in run.describe().pending_activities] == ["2"]


def test_a_step_of_another_run_cannot_advance_this_one(run, worker):
    other = HeldRun(worker, "other")
    run.tasks = other.tasks
    with pytest.raises(NotFound, match="no open step of this run"):
        run.next()


def test_the_next_step_goes_to_the_worker_that_holds_the_run(run, engine):
    other = NativeWorker(engine, lease=-2).poll()
    own = run.worker.poll()
    run.advance([None], activity("2"))
    assert [task.id for task in own.reply.tasks] == ["2"] and not other.done


@pytest.mark.parametrize("timeout", ["heartbeat", "schedule_to_close"])
@pytest.mark.parametrize("first_limit", [2, 3, 8])
def test_the_next_step_times_out_by_its_own_limit(worker, clock, timeout, first_limit):
    run = HeldRun(worker, heartbeat_timeout=seconds(first_limit))
    clock.advance(1)
    run.next(retry_policy=every(1, maximum_attempts=1), **{f"{timeout}_timeout": seconds(4)})
    clock.advance(3.999)
    assert run.outline()[-1] == "activity_task_scheduled"
    clock.advance(0.001)
    assert "activity_task_timed_out" in run.outline()


def test_it_passes_no_task_that_waits(run, clock):
    run.engine.start("earlier")
    clock.advance(0.001)
    run.next()
    assert [task.id for task in run.tasks] == ["earlier", "2"]


def test_it_passes_no_rate_limit(run, worker):
    limit_rate(run.engine, 0)
    waiting = worker.poll()
    run.advance([None], activity("2"))
    assert not waiting.done
    limit_rate(run.engine, None)
    assert [task.id for task in waiting.reply.tasks] == ["2"]


def test_it_passes_no_operators_limit(run, clock):
    run.engine.call(limits.SetLimit(NAMESPACE, "work", concurrent=1))
    run.engine.start("other")
    clock.advance(0.001)
    run.next()
    assert [task.id for task in run.tasks] == ["other"]


def test_the_advice_to_continue_as_new_is_kept_and_checked(run, clock):
    run.engine.engine._committer._settings = Settings(suggest_continue_at=15)
    run.next()
    request = run.request([None], [activity("3")])
    request.told = clock.now, False
    with pytest.raises(WrongState, match="continue as new"):
        run.engine.call(request)
    assert not run.last("task_started").suggest_continue_as_new
    run.next()
    assert run.last("task_started").suggest_continue_as_new


def test_the_limit_on_a_historys_length_holds(run, monkeypatch):
    monkeypatch.setattr(capacity, "MOST_EVENTS", 20)
    for _ in range(3):
        run.next()
    with pytest.raises(WrongState, match="cannot have a task"):
        run.next()
    assert run.status == "RUNNING"


def test_deleting_the_run_leaves_no_rows(run, database):
    for input in ("x" * 2000, "y" * 2000, 1, 2, "z" * 2000):
        run.next(input=payloads(input))
    run.do("Delete")
    tables = ("activities", "briefs", "history", "leased", "workflows")
    assert [database.count(table) for table in tables] == [0] * 5


def test_each_id_names_its_latest_step(run):
    latest = {"1": run.tasks[0].run_id}
    for id in ("1", "1", "5", "05", "3", "name", "6", "7", "name", "8", "6", "20", "21", "22"):
        run.advance([None], activity(id))
        run.take()
        latest[id] = run.tasks[0].run_id
    assert {id: run.inspect(id).description.run_id for id in latest} == latest
    for id in ("2", "07", "19", "23", "other"):
        with pytest.raises(NotFound):
            run.inspect(id)


def test_each_step_is_counted_in_the_metrics(worker):
    metrics = Metrics()
    worker.engine.engine._committer.observer = metrics.on_commit
    run = HeldRun(worker)
    run.next()
    run.next()
    run.advance([None], finish())
    assert metrics.outcomes[NAMESPACE, "work", "activity", "Completed"] == 3
    assert sum(metrics.waits[NAMESPACE, "jobs", "activity"].counts) == 3


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("shared", b"\xff\xff", "malformed"),
        ("shared", b"", "activity type is required"),
        ("id", "", "activity id is required"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_one_changes_nothing(run, field, value, cause):
    request, before = run.request([None], [activity("2")]), run.history()
    setattr(request.completion.commands[0], field, value)
    with pytest.raises((InvalidArgument, WrongState), match=cause):
        run.engine.call(request)
    assert run.history() == before
    run.next()
