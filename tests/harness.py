"""Drives the real engine by hand, on one thread and a manual clock, through requests and replies.

    def test_a_failed_attempt_runs_again(engine, clock):
        job = engine.start("export", retry=every(5))
        engine.poll().fail("disk not mounted")
        clock.advance(5)
        engine.poll().complete("done")
        assert job.result() == "done"

Times are in seconds. A folder gets the fixtures by importing them into its conftest.py.
"""

import itertools
import json
import threading
from datetime import timedelta

import pytest
from temporalio.api.common.v1 import Payload, Payloads, RetryPolicy
from temporalio.api.enums.v1 import ActivityExecutionStatus, PendingActivityState
from temporalio.api.failure.v1 import Failure
from temporalio.api.workflowservice import v1 as api

from perdure.core.time import SECOND
from perdure.engine import Engine, Read
from perdure.protocol import messages
from perdure.protocol.calls import Call
from perdure.runtime import embedded
from perdure.service import plan
from perdure.store import Store

NAMESPACE = "default"
QUEUE = "jobs"
EPOCH = 1_900_000_000 * SECOND
_MOST_TURNS = 1000


def seconds(count):
    return timedelta(seconds=count)


def every(interval, **policy):
    """A retry policy with a fixed interval."""
    return RetryPolicy(initial_interval=seconds(interval), backoff_coefficient=1, **policy)


def payload(value):
    return Payload(metadata={"encoding": b"json/plain"}, data=json.dumps(value).encode())


def payloads(value):
    return None if value is None else Payloads(payloads=[payload(value)])


def value_of(message):
    return json.loads(message.payloads[0].data) if message.payloads else None


def failure(message="boom", **info):
    return Failure(message=message, application_failure_info=info)


def start_request(id="job", *, queue=QUEUE, input=None, retry=None, **fields):
    """Timeouts go by their short names, such as `heartbeat=30`."""
    fields = {"start_to_close": 3600, "namespace": NAMESPACE, **fields}
    for name in ("start_to_close", "schedule_to_close", "schedule_to_start", "heartbeat"):
        if name in fields:
            fields[f"{name}_timeout"] = seconds(fields.pop(name))
    if "delay" in fields:
        fields["start_delay"] = seconds(fields.pop("delay"))
    fields.setdefault("activity_type", {"name": "work"})
    return api.StartActivityExecutionRequest(
        activity_id=id,
        task_queue={"name": queue},
        input=payloads(input),
        retry_policy=retry,
        **fields,
    )


def poll_request(queue=QUEUE, **fields):
    fields = {"namespace": NAMESPACE, "identity": "worker", **fields}
    return api.PollActivityTaskQueueRequest(task_queue={"name": queue}, **fields)


class Clock:
    def __init__(self):
        self.now = EPOCH
        self.engines = []

    def __call__(self):
        return self.now

    def advance(self, span):
        """Time passes with the engines at work, a second at a time."""
        end = self.now + round(span * SECOND)
        while self.now < end:
            self.jump(min(SECOND, end - self.now) / SECOND)

    def jump(self, span):
        """The engines miss this time, as if their machine had slept."""
        self.now += round(span * SECOND)
        self.settle()

    def settle(self):
        """Runs the engines until none has anything to do."""
        for _ in range(_MOST_TURNS):
            if not sum(engine.turn() for engine in self.engines):
                return
        raise AssertionError("the engine never comes to rest")


class Pending:
    """A call that has been sent. It is its own inbox."""

    def __init__(self, request, patience=None):
        self.call = Call(request, self, None, patience)
        self.answered = threading.Event()
        self.deliveries = 0

    def deliver(self, _calls):
        self.deliveries += 1
        self.answered.set()

    @property
    def done(self):
        return self.answered.is_set()

    @property
    def reply(self):
        """Raises the refusal, if that is what the reply is."""
        assert self.deliveries == 1, f"the call has been answered {self.deliveries} times"
        if isinstance(self.call.reply, Exception):
            raise self.call.reply
        return self.call.reply

    def abandon(self):
        self.call.abandoned = True


class Driver:
    """One engine, as one process would have it."""

    def __init__(self, database, clock, seed):
        self.database, self.clock = database, clock
        self.engine = Engine(Store(database), clock, seed)
        embedded.prepare(self.engine)
        clock.engines.append(self)

    def turn(self):
        return self.engine.turn()

    def close(self):
        if self in self.clock.engines:
            self.clock.engines.remove(self)
            self.engine.close()

    def enqueue(self, request, patience=None):
        """Runs nothing, so that the next turn takes all such calls as one batch."""
        pending = Pending(request, patience)
        embedded.submit(self.engine, [pending.call])
        return pending

    def send(self, request, patience=None):
        """For calls that may wait."""
        pending = self.enqueue(request, patience)
        self.clock.settle()
        return pending

    def call(self, request):
        pending = self.send(request)
        if not pending.done and isinstance(plan(request), Read):
            pending.answered.wait(60)  # lists run on a thread of their own
        return pending.reply

    def start(self, id="job", **options):
        request = start_request(id, **options)
        return Job(self, request.namespace, id, self.call(request).run_id)

    def job(self, id="job", namespace=NAMESPACE):
        """Whichever run of the id is the latest."""
        return Job(self, namespace, id, "")

    def poll(self, queue=QUEUE, **fields):
        """The next task, or None if none is ready now. No poller is left waiting."""
        pending = self.send(poll_request(queue, **fields))
        if pending.done:
            return Task(self, pending.reply)
        pending.abandon()
        return None

    def drain(self, queue=QUEUE):
        """The ids of all the tasks that are ready, in the order of their dispatch."""
        return [task.id for task in iter(lambda: self.poll(queue), None)]

    def list(self, query="", namespace=NAMESPACE):
        reply = self.call(api.ListActivityExecutionsRequest(namespace=namespace, query=query))
        return [execution.activity_id for execution in reply.executions]


class Job:
    """An activity, as its caller sees it."""

    def __init__(self, driver, namespace, id, run_id):
        self.driver, self.namespace, self.id, self.run_id = driver, namespace, id, run_id

    def request(self, action, **fields):
        """Such as "Pause", for a PauseActivityExecutionRequest."""
        kind = getattr(api, f"{action}ActivityExecutionRequest")
        return kind(namespace=self.namespace, activity_id=self.id, run_id=self.run_id, **fields)

    def do(self, action, **fields):
        return self.driver.call(self.request(action, **fields))

    def describe(self):
        parts = ("input", "outcome", "heartbeat_details", "last_failure")
        return self.do("Describe", **{f"include_{part}": True for part in parts})

    @property
    def state(self):
        """The run state while it is open, such as "SCHEDULED", and then the status."""
        info = self.describe().info
        if info.HasField("close_time"):
            return ActivityExecutionStatus.Name(info.status).partition("STATUS_")[2]
        return PendingActivityState.Name(info.run_state).partition("STATE_")[2]

    def result(self):
        assert self.state == "COMPLETED"
        return value_of(self.describe().outcome.result)

    def attempts(self):
        return self.driver.call(messages.GetAttempts(self.namespace, self.id, self.run_id)).entries


class Task:
    """An attempt, as a worker on one of Temporal's SDKs sees it."""

    def __init__(self, driver, reply):
        self.driver, self.reply = driver, reply
        self.id, self.attempt, self.token = reply.activity_id, reply.attempt, reply.task_token
        self.input, self.progress = value_of(reply.input), value_of(reply.heartbeat_details)

    def _report(self, kind, **fields):
        namespace = self.reply.workflow_namespace
        return self.driver.call(kind(namespace=namespace, task_token=self.token, **fields))

    def heartbeat(self, details=None):
        return self._report(api.RecordActivityTaskHeartbeatRequest, details=payloads(details))

    def complete(self, result=None):
        kind = api.RespondActivityTaskCompletedRequest
        return self._report(kind, result=payloads(result), identity="worker")

    def fail(self, message="boom", **info):
        kind = api.RespondActivityTaskFailedRequest
        return self._report(kind, failure=failure(message, **info), identity="worker")

    def confirm_cancel(self, details=None):
        return self._report(api.RespondActivityTaskCanceledRequest, details=payloads(details))


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def open_engine(database, clock):
    """Each call opens another engine on the same database."""
    seeds = itertools.count()
    yield lambda: Driver(database.open(), clock, next(seeds))
    for driver in list(clock.engines):
        driver.close()


@pytest.fixture
def engine(open_engine):
    return open_engine()
