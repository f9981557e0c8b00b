"""Each bad request gets its own clear refusal, and harms no other call."""

import math
import random

import pytest
from grpc import StatusCode
from temporalio.api.errordetails.v1 import NamespaceNotFoundFailure
from temporalio.api.failure.v1 import Failure
from temporalio.api.workflowservice import v1 as api

from perdure.core import ids
from perdure.core.errors import InvalidArgument, NotFound, Refusal
from perdure.core.limits import PAYLOAD_BYTES
from perdure.protocol import messages
from tests.harness import (
    NAMESPACE,
    Job,
    every,
    failure,
    payload,
    payloads,
    poll_request,
    seconds,
    start_request,
)

HUGE = "x" * PAYLOAD_BYTES
JOB = Job(None, NAMESPACE, "job", "")
UNKNOWN_RUN = ids.make_run_id(1, 1, random.Random(1))  # has the key of a run that exists


def complete(token):
    return api.RespondActivityTaskCompletedRequest(namespace=NAMESPACE, task_token=token)


def update(**fields):
    return api.UpdateActivityExecutionOptionsRequest(
        namespace=NAMESPACE, activity_id="job", **fields
    )


def listing(query="", namespace=NAMESPACE, **fields):
    return api.ListActivityExecutionsRequest(namespace=namespace, query=query, **fields)


INVALID = {
    "activity id is required": start_request(""),
    "activity id exceeds size limit": start_request("é" * 501),
    "activity id cannot contain a NUL": start_request("a\0"),
    "activity id is not valid Unicode": messages.AwaitActivity(NAMESPACE, "\ud800"),
    "activity type is required": start_request(activity_type={}),
    "namespace is required": start_request(namespace=""),
    "task queue is required": start_request(queue=""),
    "cannot start with": start_request(queue="/_sys/x"),
    "request id exceeds": start_request(request_id="x" * 1001),
    "identity exceeds": poll_request(identity="x" * 1001),
    "input exceeds size limit": start_request(input=HUGE),
    "header exceeds": start_request(header={"fields": {"a": payload(HUGE)}}),
    "summary exceeds": start_request(user_metadata={"summary": payload("x" * 400)}),
    "needs a start-to-close": start_request(start_to_close=0),
    "heartbeat timeout cannot be negative": start_request(heartbeat=-0.5),
    "start delay cannot be negative": start_request(delay=-1),
    "less than 1": start_request(retry={"backoff_coefficient": 0.5}),
    "coefficient must be a finite": start_request(retry={"backoff_coefficient": math.nan}),
    "less than the initial": start_request(retry=every(9, maximum_interval=seconds(1))),
    "attempts cannot be negative": start_request(retry={"maximum_attempts": -1}),
    "not a type of timeout": start_request(
        retry={"non_retryable_error_types": ["TemporalTimeout:Soon"]}
    ),
    "priority key": start_request(priority={"priority_key": -1}),
    "fairness weight": start_request(priority={"fairness_weight": math.inf}),
    "fairness key": start_request(priority={"fairness_key": "x" * 65}),
    "unknown id reuse policy": start_request(id_reuse_policy=99),
    "outbound-host": start_request(completion_callbacks=[{"nexus": {"url": "http://127.0.0.1:1"}}]),
    "at most 10 links": start_request(links=[{}] * 11),
    "rate limit": poll_request(task_queue_metadata={"max_tasks_per_second": {"value": -1}}),
    "task token is required": complete(b""),
    "malformed task token": complete(b"\xff" * 100_000),
    "malformed task": complete(ids.task_token(UNKNOWN_RUN, 0)),
    "must be a UUID": Job(None, NAMESPACE, "job", "latest").request("Describe"),
    "reason exceeds": JOB.request("Terminate", reason=HUGE + "x"),
    "jitter cannot be negative": JOB.request("Reset", jitter=seconds(-1)),
    "options and their mask": update(),
    "or restore_original": update(update_mask={"paths": ["priority"]}, restore_original=True),
    "cannot be updated": update(update_mask={"paths": ["input"]}),
    "invalid query: the filter ends": listing("TaskQueue ="),
    "unknown field 'ScheduleTime'": listing("ScheduleTime > 0"),
    "GROUP BY applies to counts": listing("GROUP BY ExecutionStatus"),
    "only by ExecutionStatus": api.CountActivityExecutionsRequest(
        namespace=NAMESPACE, query="GROUP BY TaskQueue"
    ),
    "page token": listing(next_page_token=b"junk"),
    "negative 64-bit": messages.EndLease(NAMESPACE, 1, []),
    "at least one task": messages.PollTasks(NAMESPACE, "jobs", "", -1, 0, 0),
}
CASES = [
    *((StatusCode.INVALID_ARGUMENT, message, request) for message, request in INVALID.items()),
    (StatusCode.NOT_FOUND, "no activity has this token", complete(ids.task_token(UNKNOWN_RUN, 1))),
    (StatusCode.NOT_FOUND, "not found", Job(None, NAMESPACE, "job", UNKNOWN_RUN).request("Delete")),
    (StatusCode.NOT_FOUND, "for ID: nobody", Job(None, NAMESPACE, "nobody", "").request("Poll")),
    (StatusCode.ALREADY_EXISTS, "already started", start_request()),
    (StatusCode.FAILED_PRECONDITION, "it is scheduled", JOB.request("Unpause")),
    (StatusCode.UNIMPLEMENTED, "does not implement", api.ListWorkflowRulesRequest()),
]


@pytest.mark.parametrize(("code", "message", "bad"), CASES, ids=[case[1] for case in CASES])
def test_refusal(engine, code, message, bad):
    job = engine.start()
    before = job.describe()
    neighbour = engine.enqueue(start_request("neighbour"))
    with pytest.raises(Refusal, match=message) as refusal:
        engine.call(bad)
    assert refusal.value.code == code.value[0]
    assert neighbour.reply.started
    assert job.describe() == before


@pytest.mark.parametrize(
    "bad",
    [
        start_request(namespace="nowhere"),
        poll_request(namespace="nowhere"),
        listing(namespace="nowhere"),
        Job(None, "nowhere", "job", "").request("Describe"),
        messages.RenewLease("nowhere", -1, "", {}, [], {}, [], 0),
    ],
    ids=lambda request: type(request).__name__,
)
def test_an_unknown_namespace_has_the_detail_that_sdks_look_for(engine, bad):
    with pytest.raises(NotFound) as refusal:
        engine.call(bad)
    assert refusal.value.detail == NamespaceNotFoundFailure(namespace="nowhere")


@pytest.mark.parametrize(
    ("report", "what"),
    [
        ("complete", "Complete result"),
        ("heartbeat", "Heartbeat details"),
        ("confirm_cancel", "Cancel details"),
        ("fail", "Failure"),
    ],
)
def test_an_oversized_report_is_accepted_and_fails_the_activity_for_good(engine, report, what):
    job = engine.start()
    getattr(engine.poll(), report)(HUGE)
    error = job.describe().outcome.failure
    assert (job.state, error.message) == ("FAILED", f"{what} exceeds size limit.")


def report_failure(engine, task, error, **fields):
    return engine.call(
        api.RespondActivityTaskFailedRequest(
            namespace=NAMESPACE, task_token=task.token, failure=error, **fields
        )
    )


def test_oversized_last_heartbeat_details_are_only_dropped(engine):
    job = engine.start()
    reply = report_failure(engine, engine.poll(), failure(), last_heartbeat_details=payloads(HUGE))
    assert (len(reply.failures), job.state) == (1, "SCHEDULED")


def test_a_workers_failure_must_be_an_applications(engine):
    engine.start()
    with pytest.raises(InvalidArgument, match="application failure"):
        report_failure(engine, engine.poll(), Failure(message="bare"))


@pytest.mark.parametrize("is_final", [False, True])
def test_the_longest_chain_of_causes_that_a_request_holds_can_be_read_back(engine, clock, is_final):
    error = link = failure(non_retryable=is_final)
    for _ in range(99):
        link = link.cause
        link.SetInParent()
    job = engine.start(schedule_to_start=1)
    report_failure(engine, engine.poll(), error)
    clock.advance(2)
    reply = job.describe()
    assert type(reply).FromString(reply.SerializeToString()).outcome.HasField("failure")
