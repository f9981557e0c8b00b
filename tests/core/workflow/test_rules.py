"""What each event does to a run in each state. There is no engine here, only a dict of records."""

import random

import pytest
from temporalio.api.command.v1 import Command

from perdure.core import compression, limits
from perdure.core.activity import attempts
from perdure.core.activity.state import Activity, AttemptOwner
from perdure.core.errors import NotFound, WrongState
from perdure.core.time import SECOND
from perdure.core.workflow import (
    advance,
    closing,
    compact,
    completion,
    outside,
    starting,
    steps,
    tasks,
)
from perdure.core.workflow.commands import forms
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Timer, Workflow
from tests.engine.workflows import activity, finish, outline, timer


class Records(dict):
    now, chance, keys_given = 1_000 * SECOND, random.Random(0), 0

    def get(self, kind, key):
        return found if type(found := super().get(key)) is kind else None

    def put(self, record):
        self[record.key] = record

    put_latest = put

    def remove(self, record):
        del self[record.key]

    def new_key(self):
        self.keys_given += 1
        return self.keys_given

    def of(self, kind):
        return [one for one in self.values() if type(one) is kind]

    def latest(self, kind, namespace, id):
        return None

    def preload(self, kind, keys):
        pass

    def parts(self, kind, workflow, after, most):
        return self.of(kind)

    def all(self, kind, *prefix):
        return self.of(kind)

    def activities_of(self, workflow, only_open):
        return [one for one in self.of(Activity) if not one.closed_at]


class Player:
    """A run with a running activity and a timer, and no task. Each method is one event."""

    def __init__(self):
        self.records, self.events = Records(), []
        start = starting.Start(
            workflow_id="order", workflow_type={"name": "order"}, task_queue={"name": "flows"}
        )
        starting.check(start, limits.PAYLOAD_BYTES)
        self.run = starting.begin(self.records, "default", start)
        self.run.schedule_task()
        self.play("pickup", "begin")
        [waiting] = self.records.of(Activity)
        self.step = attempts.pick_up(waiting, AttemptOwner("worker"), self.records.now)
        self.records.put(self.step)
        self.seen = self.run.state.next_event_id - 1

    def play(self, *names):
        """Gives the events that the last one adds."""
        for name in names:
            getattr(self, name)()
            outside.save(self.run)
            added = [compact.to_proto(event) for event in self.run.added]
            self.events += self.run.added
            self.run = Run(self.records, self.records.of(Workflow)[0])
        return " ".join(outline(added)).replace("activity_task", "step")

    def _answer(self, *commands):
        task = tasks.started_task(self.run.state, self.run.state.pickups)
        asked = [forms.from_proto(Command(**one)) for one in commands]
        completion.complete(self.run, task, forms.Completion("worker", "", 0, asked), 2**20)

    def pickup(self):
        tasks.start(self.run, "worker", 4096)

    def begin(self):
        self._answer(activity("1"), timer("nap", 60))

    def wait(self):
        self._answer()

    def finish(self):
        self._answer(finish())

    def fail(self):
        tasks.fail(self.run, 0, None, "worker")

    def signal(self):
        outside.signal(self.run, "", signal_name="go")

    def fire(self):
        outside.fire(self.run, self.records.of(Timer)[0])

    def terminate(self):
        closing.terminate(self.run, "no reason")

    def result(self):
        after = attempts.complete(self.step, 1, b"", "worker", self.records.now)
        steps.record_close(self.run, self.step, after)

    def advance(self):
        ended = [advance.Ended(self.step, 1, b"")]
        advance.start_task(self.run, self.seen, ended, "worker", "", None, 4096)
        self._answer(activity("2"))


IDLE, SCHEDULED, STARTED = (), ("signal",), ("signal", "pickup")
RETRYING, CLOSED = (*STARTED, "fail"), (*STARTED, "finish")
RESULT = "step_started step_completed"
TABLE = [
    (IDLE, "signal", "signaled task_scheduled"),
    (IDLE, "fire", "timer_fired task_scheduled"),
    (IDLE, "result", f"{RESULT} task_scheduled"),
    (IDLE, "advance", f"{RESULT} task_scheduled task_started task_completed step_scheduled"),
    (IDLE, "wait", NotFound),
    (IDLE, "terminate", "terminated"),
    (SCHEDULED, "signal", "signaled"),
    (SCHEDULED, "result", RESULT),
    (SCHEDULED, "pickup", "task_started"),
    (SCHEDULED, "advance", WrongState),
    (SCHEDULED, "wait", NotFound),
    (STARTED, "signal", ""),
    (STARTED, "result", ""),
    (STARTED, "advance", WrongState),
    (STARTED, "wait", "task_completed"),
    (STARTED, "finish", "task_completed completed"),
    (STARTED, "fail", "task_failed"),
    (STARTED, "terminate", "task_failed terminated"),
    ((*STARTED, "signal"), "wait", "task_completed signaled task_scheduled"),
    ((*STARTED, "signal"), "finish", completion.BadCommand),
    ((*STARTED, "signal"), "fail", "task_failed signaled task_scheduled"),
    (
        (*STARTED, "result", "signal"),
        "wait",
        "task_completed step_started signaled step_completed task_scheduled",
    ),
    ((*STARTED, "wait"), "advance", WrongState),
    (RETRYING, "pickup", ""),
    ((*RETRYING, "pickup"), "fail", ""),
    ((*RETRYING, "pickup"), "wait", "task_scheduled task_started task_completed"),
    ((*RETRYING, "signal"), "pickup", "task_scheduled task_started"),
    (CLOSED, "signal", NotFound),
    (CLOSED, "advance", WrongState),
]


@pytest.mark.parametrize(("before", "event", "outcome"), TABLE, ids=str)
def test_the_table(before, event, outcome):
    player = Player()
    if isinstance(outcome, str):
        assert player.play(*before, event) == outcome
    else:
        before and player.play(*before)
        with pytest.raises(outcome):
            player.play(event)
    assert [event.id for event in player.events] == list(range(1, len(player.events) + 1))


@pytest.mark.parametrize("drift", [-1, SECOND + 1])
def test_code_that_was_told_another_time_cannot_advance(drift):
    player = Player()
    ended, told = [advance.Ended(player.step, 1, b"")], (player.records.now + drift, False)
    with pytest.raises(WrongState, match="another time"):
        advance.start_task(player.run, player.seen, ended, "worker", "", told, 4096)


def test_an_event_is_the_same_through_either_form():
    player = Player()
    player.play("advance", "signal", "pickup", "fail", "fire", "pickup", "finish")
    stored = compact.decode(
        compression.decompress(compression.compress(compact.encode(player.events)))
    )
    assert stored == player.events
    protos = [compact.to_proto(event) for event in stored]
    assert [compact.to_proto(compact.from_proto(proto)) for proto in protos] == protos
