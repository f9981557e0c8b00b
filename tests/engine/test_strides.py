"""A stride leaves what the long way would, to any reader, and passes no backlog or limit."""

import random

import pytest
from google.protobuf.json_format import MessageToDict
from temporalio.api.command.v1 import Command, ScheduleActivityTaskCommandAttributes
from temporalio.api.common.v1 import Payloads
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import InvalidArgument, NotFound, WrongState
from perdure.core.settings import Settings
from perdure.core.workflow import capacity
from perdure.protocol import insight, limits, messages
from perdure.server.metrics import Metrics
from perdure.store import Reader
from tests.databases import only_sqlite
from tests.engine.native import NativeWorker
from tests.engine.test_dispatch import limit_rate
from tests.engine.workflows import Flow, activity, finish
from tests.harness import NAMESPACE, Pending, every, failure, payloads, seconds

WORKER = "native-1"


class Chain(Flow):
    """A workflow of one activity after another, on a native worker. `task` is the one it runs."""

    def __init__(self, worker, id="order", **options):
        super().__init__(worker.engine, id)
        self.worker, self.sticky = worker, f"{id}-sticky"
        self.start()
        self.send_poll(self.sticky).abandon()  # so that the queue counts as attended
        self._answer(self.poll(), activity("1", **options))
        [self.task] = worker.take(2)

    def send_poll(self, queue=None):
        about = {"namespace": NAMESPACE, "task_queue": {"name": queue or self.id}}
        return self.engine.send(api.PollWorkflowTaskQueueRequest(identity=WORKER, **about))

    def _answer(self, task, *commands):
        sticky = {"worker_task_queue": {"name": self.sticky}}
        self.complete(task, *commands, identity=WORKER, sticky_attributes=sticky)
        self.seen = task.started_event_id

    def request(self, result=None, input=None, id=None, **options):
        asked = Command(**activity("")).schedule_activity_task_command_attributes
        asked.MergeFrom(ScheduleActivityTaskCommandAttributes(**options))
        self.worker.polls.append(answered := Pending(None))
        answered.answered.set()
        return messages.TakeStride(
            NAMESPACE,
            self.task.token,
            payloads(result) or Payloads(),
            self.seen,
            asked.SerializeToString(),
            id or str(int(self.task.id) + 1),
            payloads(input) or Payloads(),
            len(self.worker.polls) - 1,
        )

    def stride(self, *values, **options):
        """Gives whether the reply had the next activity."""
        tasks = self.engine.call(self.request(*values, **options)).tasks
        self.worker.held.remove(self.task.token)
        self.seen += 6
        if tasks:
            [self.task] = tasks
            self.worker.held.append(self.task.token)
        return bool(tasks)

    def go_on(self, *values, **options):
        if not self.stride(*values, **options):
            [self.task] = self.worker.take(2)

    def report(self, result=None):
        about = {"namespace": NAMESPACE, "task_token": self.task.token, "identity": WORKER}
        self.engine.call(api.RespondActivityTaskCompletedRequest(result=payloads(result), **about))

    def walk(self, result=None, input=None, **options):
        """The same by Temporal's calls."""
        self.report(result)
        next = activity(str(int(self.task.id) + 1), input=payloads(input), **options)
        self._answer(self.poll(self.sticky), next)
        [self.task] = self.worker.take(2)

    def end(self):
        self.report()
        self._answer(self.poll(self.sticky), finish())

    def inspect(self, id):
        return self.engine.call(insight.InspectActivity(NAMESPACE, id, workflow_id=self.id))


@pytest.fixture
def worker(engine):
    return NativeWorker(engine)


@pytest.fixture
def chain(worker):
    return Chain(worker)


def comparable(message, flow):
    """Without the names of its run, and sizes, which strides estimate."""

    def clean(value):
        if isinstance(value, dict):
            own = ("run_id", "request_id", "size_bytes")
            return {name: clean(part) for name, part in value.items() if not name.endswith(own)}
        if isinstance(value, list):
            return list(map(clean, value))
        return value.replace(flow.id, "") if isinstance(value, str) else value

    return clean(MessageToDict(message, preserving_proto_field_name=True))


def disturb(chain, how):
    about = {"namespace": NAMESPACE, "task_token": chain.task.token, "identity": WORKER}
    if how == "heartbeat":
        chain.engine.call(api.RecordActivityTaskHeartbeatRequest(details=payloads(1), **about))
    elif how == "failure":
        retry_now = failure(next_retry_delay={"nanos": 1000})
        chain.engine.call(api.RespondActivityTaskFailedRequest(failure=retry_now, **about))
        chain.engine.clock.advance(0.001)
        [chain.task] = chain.worker.take(2)


def play(chain, go_on, seed):
    chance, clock, run_ids = random.Random(seed), chain.engine.clock, [chain.task.run_id]
    for _ in range(16):
        clock.advance(chance.choice([0, 0.001, 0.25]))
        disturb(chain, chance.choice(["heartbeat", "failure", *[""] * 10]))
        result, input = chance.choices([None, 7, "x" * 1500, "y" * 9000], [3, 9, 1, 1], k=2)
        options = chance.choice([{}, {"retry_policy": every(2)}, {"priority": {"priority_key": 1}}])
        go_on(result, input, **options)
        assert chain.task.brief.input == (payloads(input) or Payloads()).SerializeToString()
        run_ids.append(chain.task.run_id)
    return run_ids


@pytest.mark.parametrize("seed", range(4))
def test_every_reader_sees_what_the_long_way_leaves(engine, clock, seed):
    began, seen = clock.now, []
    for number, way in enumerate(("walk", "go_on"), 1):
        clock.jump(2 * 86400)  # the engine follows only a clock that goes this far back
        clock.now = began
        worker = NativeWorker(engine)
        chain = Chain(worker, f"flow{number}")
        run_ids = play(chain, getattr(chain, way), seed)
        pending = chain.describe().pending_activities
        chain.end()
        inspections = [chain.inspect(str(id)) for id in range(1, 18)]
        assert [found.description.run_id for found in inspections] == run_ids
        assert len(set(run_ids)) == len(run_ids)
        read = [*chain.history(), *pending, *(one.description for one in inspections)]
        logs = [
            [(a.attempt, a.worker, a.started_at, a.ended_at) for a in one.attempts]
            for one in inspections
        ]
        seen.append(([comparable(message, chain) for message in read], logs))
        worker.stop()
    assert seen[0] == seen[1]


def test_strides_share_a_row_and_know_about_what_their_events_weigh(chain, database):
    assert all(chain.stride(number, number) for number in range(60))
    assert database.count("activities") == 1
    size = chain.describe().workflow_execution_info.history_size_bytes
    assert size == pytest.approx(sum(event.ByteSize() + 2 for event in chain.history()), rel=0.1)


@pytest.mark.parametrize("page_size", [1, 5, 7, 40])
def test_pages_can_begin_and_end_anywhere(chain, page_size):
    for number in range(14):
        chain.stride(number, number)
    found, about = [], {"namespace": NAMESPACE, "execution": chain.execution}
    request = api.GetWorkflowExecutionHistoryRequest(maximum_page_size=page_size, **about)
    while not found or request.next_page_token:
        page = chain.engine.call(request)
        assert len(page.history.events) <= page_size
        found += page.history.events
        request.next_page_token = page.next_page_token
    assert found == chain.history()
    assert [event.event_id for event in found] == list(range(1, 5 + 14 * 6 + 1))


def test_a_reader_that_follows_the_history_hears_of_a_stride(chain):
    about = {"namespace": NAMESPACE, "execution": chain.execution, "wait_new_event": True}
    token = chain.engine.call(api.GetWorkflowExecutionHistoryRequest(**about)).next_page_token
    waiting = chain.engine.send(
        api.GetWorkflowExecutionHistoryRequest(next_page_token=token, **about)
    )
    chain.stride()
    assert list(waiting.reply.history.events) == chain.history()[5:]


def test_the_task_after_a_stride_has_only_the_events_that_are_new(chain):
    chain.stride()
    chain.stride()
    chain.signal()
    events = chain.poll(chain.sticky).history.events
    assert list(events) == chain.history()[chain.seen :]
    assert len(events) == 5


def test_it_is_refused_whole_after_any_other_event(chain):
    chain.stride()
    chain.signal()
    before = chain.history()
    with pytest.raises(WrongState, match="other events"):
        chain.stride()
    assert chain.history() == before
    chain.report("kept")
    assert chain.last("activity_task_completed").result == payloads("kept")


def test_the_token_of_the_last_activity_does_not_reach_the_one_that_has_its_row(chain):
    first, request = chain.task, chain.request()
    chain.stride()
    with pytest.raises(NotFound):
        chain.engine.call(request)
    with pytest.raises(NotFound):
        chain.worker.complete(first)
    assert [pending.activity_id for pending in chain.describe().pending_activities] == ["2"]


def test_an_activity_whose_reply_was_lost_is_handed_back_at_no_cost(chain, worker):
    chain.stride()
    worker.held.clear()
    worker.renew()
    [task] = worker.take()
    assert (task.id, task.attempt) == ("2", 1)


def test_the_next_activity_is_on_the_lease(chain, clock):
    chain.stride()
    clock.advance(10)
    task = chain.engine.poll()
    assert (task.id, task.attempt) == ("2", 2)


def test_a_worker_that_has_just_completed_an_attempt_is_not_woken_for_it(chain, worker, clock):
    first = chain.task.token
    chain.stride()
    worker.held.append(first)
    chain.report()
    renewal = worker.renew()
    assert not renewal.done
    clock.advance(5)
    assert [reason for _, reason in renewal.reply.stop] == ["ended", "ended"]


@pytest.mark.parametrize("timeout", ["start_to_close", "heartbeat", "schedule_to_close"])
@pytest.mark.parametrize("first_limit", [2, 3, 8])
def test_the_next_activity_times_out_by_its_own_limit(worker, clock, timeout, first_limit):
    chain = Chain(worker, heartbeat_timeout=seconds(first_limit))
    clock.advance(1)
    request = chain.request(retry_policy=every(1, maximum_attempts=1))
    asked = ScheduleActivityTaskCommandAttributes.FromString(request.command)
    getattr(asked, f"{timeout}_timeout").FromSeconds(4)
    request.command = asked.SerializeToString()
    assert chain.engine.call(request).tasks
    clock.advance(3.999)
    assert chain.outline()[-1] == "activity_task_scheduled"
    clock.advance(0.001)
    assert "activity_task_timed_out" in chain.outline()


def test_it_passes_no_task_that_waits(chain, worker, clock):
    chain.engine.start("earlier")
    clock.advance(0.001)
    assert not chain.stride()
    assert [task.id for task in worker.take(5)] == ["earlier", "2"]


def test_it_passes_no_rate_limit(chain, worker):
    limit_rate(chain.engine, 0)
    assert not chain.stride()
    waiting = worker.poll()
    assert not waiting.done
    limit_rate(chain.engine, None)
    assert [task.id for task in waiting.reply.tasks] == ["2"]


def test_it_passes_no_operators_limit(chain, worker):
    chain.engine.call(limits.SetLimit(NAMESPACE, "work", concurrent=1))
    chain.engine.start("other")
    assert not chain.stride()
    [other] = worker.take(2)
    waiting = worker.poll()
    assert not waiting.done
    worker.complete(other)
    [chain.task] = waiting.reply.tasks
    worker.held.append(chain.task.token)
    chain.go_on()  # which gives up its place under the limit
    assert chain.task.id == "3"


def test_the_advice_to_continue_as_new_is_kept_and_checked(chain, clock):
    chain.engine.engine._committer._settings = Settings(suggest_continue_at=15)
    chain.stride()
    request = chain.request()
    request.told_time = clock.now
    with pytest.raises(WrongState, match="continue as new"):
        chain.engine.call(request)
    assert not chain.last("task_started").suggest_continue_as_new
    chain.stride()
    assert chain.last("task_started").suggest_continue_as_new


def test_the_limit_on_a_historys_length_holds(chain, monkeypatch):
    monkeypatch.setattr(capacity, "MOST_EVENTS", 20)
    assert [chain.stride() for _ in range(3)] == [True, True, True]
    with pytest.raises(WrongState):
        chain.stride()
    assert chain.status == "RUNNING"


def test_a_reset_can_go_back_to_the_middle_of_a_stride(chain):
    for number in range(3):
        chain.stride(number)
    before = chain.history()
    chain.do("Reset", workflow_task_finish_event_id=16, request_id="reset")
    assert chain.history()[1:15] == before[1:15]
    assert chain.outline()[15:] == ["task_failed", "task_scheduled"]


def test_deleting_the_run_leaves_no_rows(chain, database):
    for input in ("x" * 2000, "y" * 2000, 1, 2, "z" * 2000):
        chain.stride(None, input)
    chain.do("Delete")
    tables = ("activities", "briefs", "history", "leased", "workflows")
    assert [database.count(table) for table in tables] == [0] * 5


def test_each_id_names_its_latest_activity(chain):
    latest = {"1": chain.task.run_id}
    for id in ("1", "1", "5", "05", "3", "name", "6", "7", "name", "8", "6", "20", "21", "22"):
        request = chain.request(id=id)
        chain.worker.held.clear()
        [chain.task] = chain.engine.call(request).tasks or chain.worker.take(2)
        chain.seen, latest[id] = chain.seen + 6, chain.task.run_id
    assert {id: chain.inspect(id).description.run_id for id in latest} == latest
    for id in ("2", "07", "19", "23", "other"):
        with pytest.raises(NotFound):
            chain.inspect(id)


@only_sqlite
def test_finding_one_step_reads_little_of_a_long_history(chain, monkeypatch):
    for _ in range(300):
        chain.stride()
    rows, chunks = [], Reader.chunks
    monkeypatch.setattr(
        Reader, "chunks", lambda *args: rows.extend(found := chunks(*args)) or found
    )
    for id in range(1, 300):
        rows.clear()
        assert chain.engine.call(
            messages.GetAttempts(NAMESPACE, str(id), workflow_id=chain.id)
        ).entries
        assert len(rows) < 40


def test_each_activity_is_counted_in_the_metrics(worker):
    metrics = Metrics()
    worker.engine.engine._committer.observer = metrics.on_commit
    chain = Chain(worker)
    chain.stride()
    chain.stride()
    chain.end()
    assert metrics.outcomes[NAMESPACE, "work", "activity", "Completed"] == 3
    assert sum(metrics.waits[NAMESPACE, "jobs", "activity"].counts) == 3


@pytest.mark.parametrize("has_heartbeated", [False, True])
@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("command", b"\xff\xff", "malformed"),
        ("command", b"", "activity type is required"),
        ("id", "", "activity id is required"),
        ("poll", -1, "poll's number"),
        ("input", payloads("x" * 3_000_000), "size limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_one_changes_nothing(chain, field, value, cause, has_heartbeated):
    disturb(chain, "heartbeat" if has_heartbeated else "")
    request, before = chain.request(), chain.history()
    setattr(request, field, value)
    with pytest.raises((InvalidArgument, WrongState), match=cause):
        chain.engine.call(request)
    assert chain.history() == before


def test_another_engine_hands_the_activity_over_too(chain, open_engine):
    chain.engine = open_engine()
    assert chain.stride()


def test_the_tasks_that_follow_strides_share_one_read(worker, monkeypatch):
    chains = [Chain(worker, f"flow{number}") for number in range(3)]
    engine, sticky = worker.engine, chains[0].sticky
    for chain in chains:
        chain.sticky = sticky
        chain.report()
        chain._answer(chain.poll(f"{chain.id}-sticky"), activity("2"))
        [chain.task] = worker.take(2)
        chain.stride()
        chain.report()
    tables, select = [], engine.database.select
    monkeypatch.setattr(Reader, "chunks", None)
    monkeypatch.setattr(
        engine.database,
        "select",
        lambda table, *rest: tables.append(table.name) or select(table, *rest),
    )
    tasks = engine.call(messages.PollWorkflowTasks(NAMESPACE, sticky, WORKER, "", 5)).tasks
    assert [len(task.history.events) for task in tasks] == [6] * 3
    assert tables.count("history") == 1
