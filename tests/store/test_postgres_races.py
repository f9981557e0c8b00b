"""Another engine commits in the middle of a batch, at each point in turn where it could."""

import itertools
from contextlib import closing
from functools import partial

import pytest
from msgspec.structs import replace
from temporalio.api.workflowservice import v1 as api

from perdure.core.activity.state import Activity
from perdure.core.errors import Conflict
from perdure.protocol import messages
from perdure.store import Store
from tests.databases import only_postgres
from tests.engine.native import NativeWorker
from tests.engine.test_limits import limit, under
from tests.harness import NAMESPACE, poll_request, start_request
from tests.simulation.deciders import command

pytestmark = only_postgres
_CALLS = ("query", "select", "claim", "commit")


def race(engine, request, intrusion, before_call):
    """Gives the pending call, and whether its batch lasted long enough to be intruded on."""
    database, numbers = engine.database, itertools.count()
    has_intruded = []

    def intercept(real):
        def call(*values):
            is_free = not database._writer.in_transaction  # or the other would wait for us
            if is_free and next(numbers) == before_call:
                has_intruded.append(intrusion())
            return real(*values)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in _CALLS:
            patch.setattr(database, name, intercept(getattr(database, name)))
        pending = engine.enqueue(request)
        engine.turn()
    if not has_intruded:
        intrusion()
    engine.clock.settle()
    return pending, bool(has_intruded)


def alone(engine, request):
    """A call during which no other engine turns."""
    engine.enqueue(request)
    engine.turn()


def workflow_task(engine, id):
    """Starts a workflow on a queue of its own, and gives its first task."""
    about = {"namespace": NAMESPACE, "task_queue": {"name": id}}
    engine.call(
        api.StartWorkflowExecutionRequest(workflow_id=id, workflow_type={"name": "flow"}, **about)
    )
    return engine.call(api.PollWorkflowTaskQueueRequest(**about))


def continuing(task):
    commands = [command("continue_as_new_workflow_execution")]
    return api.RespondWorkflowTaskCompletedRequest(task_token=task.task_token, commands=commands)


@pytest.mark.parametrize(
    ("kind", "fields", "event"),
    [
        (api.SignalWorkflowExecutionRequest, {"signal_name": "go"}, "signaled"),
        (api.RequestCancelWorkflowExecutionRequest, {}, "cancel_requested"),
        (api.TerminateWorkflowExecutionRequest, {}, "terminated"),
    ],
)
def test_a_call_by_id_reaches_a_workflow_that_continues_as_new(open_engine, kind, fields, event):
    ours, theirs = open_engine(), open_engine()
    for point in itertools.count():
        execution = {"workflow_id": f"flow{point}"}
        completion = continuing(workflow_task(theirs, f"flow{point}"))
        request = kind(namespace=NAMESPACE, workflow_execution=execution, **fields)
        pending, has_raced = race(ours, request, partial(alone, theirs, completion), point)
        if not has_raced:
            break
        assert pending.reply is not None
        reading = api.GetWorkflowExecutionHistoryRequest(namespace=NAMESPACE, execution=execution)
        events = ours.call(reading).history.events
        assert any(e.HasField(f"workflow_execution_{event}_event_attributes") for e in events)
    assert point > 1


@pytest.mark.parametrize("raced", ["claim", "end"])
def test_a_task_is_never_left_on_a_lease_that_has_ended(open_engine, database, raced):
    claiming, ending = open_engine(), open_engine()
    for point in itertools.count():
        job = claiming.start(f"job{point}", queue=f"queue{point}")
        lease = NativeWorker(claiming, -1 - point).lease
        claiming.database._change_feed._shared_until = (
            0  # so that it claims without locks, as when alone
        )
        poll = messages.PollTasks(NAMESPACE, f"queue{point}", "native", lease, 0, 1)
        end = messages.EndLease(NAMESPACE, lease, [])
        if raced == "claim":
            _, has_raced = race(claiming, poll, partial(alone, ending, end), point)
        else:
            _, has_raced = race(ending, end, partial(alone, claiming, poll), point)
        assert (job.state, database.count("leased")) == ("SCHEDULED", 0)
        if not has_raced or point > 10:
            break
    assert point > 0


def test_a_caller_follows_a_continued_run_through_a_batch_that_runs_again(engine, monkeypatch):
    task = workflow_task(engine, "flow")
    awaiting = engine.send(messages.AwaitWorkflow(NAMESPACE, "flow"))

    def conflict_once():
        monkeypatch.undo()
        raise Conflict("another batch was first", is_wait=False)

    monkeypatch.setattr(engine.database, "commit", conflict_once)
    engine.call(continuing(task))
    execution = {"workflow_id": "flow"}
    engine.call(
        api.TerminateWorkflowExecutionRequest(namespace=NAMESPACE, workflow_execution=execution)
    )
    assert awaiting.reply.status == "Terminated"


def test_a_limit_holds_when_it_is_declared_during_a_claim(open_engine):
    ours, theirs = open_engine(), open_engine()

    def start_two(name):
        for number in range(2):
            about = under(limit(name, concurrent=1))
            alone(theirs, start_request(f"{name}-{number}", queue=name, **about))

    for point in itertools.count():
        name = f"model{point}"
        feed = ours.database._change_feed
        feed.news.is_unknown, feed._shared_until = True, 0  # it reads anew, unlocked
        poll, has_raced = race(ours, poll_request(name), partial(start_two, name), point)
        theirs_took = list(iter(partial(theirs.poll, name), None))
        assert len(theirs_took) + poll.done == 1
        if not has_raced or point > 10:
            break
    assert point > 1


def test_two_batches_cannot_each_commit_on_what_the_other_is_changing(engine, database):
    """Write skew: each reads the other's record from its cache, and changes its own."""
    for id in "ab":
        engine.start(id)
    with closing(database.open()) as one, closing(database.open()) as other:
        keys = [key for (key,) in database.sql("SELECT key FROM activities ORDER BY id")]
        a, b = sorted(Store(one).load(Activity, keys), key=lambda record: record.id)
        for opened, changed, relied_on in ((one, a, b), (other, b, a)):
            opened.begin(exclusive=False)
            Store(opened).write([(changed, replace(changed, version=2))])
            opened.expect([relied_on])
        one.query("SELECT 1")  # its statement has run, and is not yet committed
        with pytest.raises(Conflict):
            other.commit()
        other.rollback()
        one.commit()
