"""Batch operations, step by step on the manual clock."""

import pytest
from temporalio.api.enums.v1 import BatchOperationState, WorkflowExecutionStatus
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import AlreadyExists, InvalidArgument, NotFound
from perdure.service.batches import steps
from tests.harness import NAMESPACE, QUEUE, payloads, start_request

ALL = f"TaskQueue = '{QUEUE}'"


def begin(engine, query=ALL, job_id="job", **fields):
    fields = {"namespace": NAMESPACE, "reason": "cleanup", **fields}
    engine.call(api.StartBatchOperationRequest(visibility_query=query, job_id=job_id, **fields))


def progress(engine, job_id="job"):
    job = engine.call(api.DescribeBatchOperationRequest(namespace=NAMESPACE, job_id=job_id))
    state = BatchOperationState.Name(job.state).rpartition("_")[2]
    counts = job.complete_operation_count, job.failure_operation_count, job.total_operation_count
    return state, *counts


def start_workflows(engine, *ids):
    for id in ids:
        fields = {"workflow_type": {"name": "order"}, "task_queue": {"name": QUEUE}}
        engine.call(
            api.StartWorkflowExecutionRequest(namespace=NAMESPACE, workflow_id=id, **fields)
        )


def statuses(engine):
    runs = engine.call(api.ListWorkflowExecutionsRequest(namespace=NAMESPACE)).executions
    name = WorkflowExecutionStatus.Name
    return sorted((run.execution.workflow_id, name(run.status).rpartition("_")[2]) for run in runs)


def events(engine, id, kind):
    request = api.GetWorkflowExecutionHistoryRequest(
        namespace=NAMESPACE, execution={"workflow_id": id}
    )
    field = f"workflow_execution_{kind}_event_attributes"
    return [getattr(e, field) for e in engine.call(request).history.events if e.HasField(field)]


@pytest.mark.parametrize(
    ("operation", "state"), [("terminate", "TERMINATED"), ("cancel", "CANCELED")]
)
def test_only_open_activities_that_match_are_stopped(engine, operation, state):
    done = engine.start("done")
    engine.poll().complete()
    chosen, other = engine.start("chosen"), engine.start("other", queue="elsewhere")
    begin(engine, **{f"{operation}_activities_operation": {}})
    assert (done.state, chosen.state, other.state) == ("COMPLETED", state, "SCHEDULED")
    assert progress(engine) == ("COMPLETED", 1, 0, 1)


def test_the_rate_is_kept_and_later_starts_are_left_alone(engine, clock):
    for n in range(5):
        engine.start(f"old-{n}")
    begin(engine, max_operations_per_second=1, delete_activities_operation={})
    clock.advance(2)
    engine.start("new").do("Terminate")
    assert progress(engine) == ("RUNNING", 3, 0, 5)
    clock.advance(3)
    assert progress(engine) == ("COMPLETED", 5, 0, 5)
    assert engine.list() == ["new"]


def test_each_is_signalled_once_across_a_crash_and_two_engines(open_engine, clock):
    first, ids = open_engine(), [f"w{n}" for n in range(6)]
    start_workflows(first, *ids)
    signal = {"signal": "go", "input": payloads(7), "identity": "ann"}
    begin(first, max_operations_per_second=1, signal_operation=signal)
    clock.advance(1)
    first.close()
    second, _ = open_engine(), open_engine()
    clock.advance(10)
    assert progress(second) == ("COMPLETED", 6, 0, 6)
    for id in ids:
        [event] = events(second, id, "signaled")
        assert (event.signal_name, event.input, event.identity) == ("go", payloads(7), "ann")


def test_a_sparse_filter_searches_a_window_at_a_time(engine, clock, monkeypatch):
    monkeypatch.setattr(steps, "_ROWS_SCANNED", 4)
    for n in range(30):
        engine.enqueue(start_request(f"a{n}", queue=QUEUE if n in (0, 24, 25, 26) else "other"))
    begin(engine, delete_activities_operation={})
    assert progress(engine)[:2] == ("RUNNING", 3)
    clock.advance(10)
    assert progress(engine) == ("COMPLETED", 4, 0, 4)
    assert (engine.list(ALL), len(engine.list())) == ([], 26)


def test_a_job_gives_way_when_the_engine_runs_late(engine, clock):
    for n in range(160):
        engine.enqueue(start_request(f"a{n}"))
    begin(engine, terminate_activities_operation={})
    clock.jump(0.25)
    clock.jump(0.25)
    assert progress(engine)[:2] == ("RUNNING", 100)
    clock.advance(3)
    assert progress(engine) == ("COMPLETED", 160, 0, 160)


def test_a_list_counts_its_failures_and_carries_on(engine):
    start_workflows(engine, "a", "b", "c")
    listed = [{"workflow_id": id} for id in ("a", "missing", "c", "a")]
    begin(engine, "", executions=listed, termination_operation={"identity": "ann"})
    assert statuses(engine) == [("a", "TERMINATED"), ("b", "RUNNING"), ("c", "TERMINATED")]
    assert progress(engine) == ("COMPLETED", 2, 1, 3)
    assert events(engine, "a", "terminated")[0].reason == "cleanup"


def test_a_reset_happens_once_for_each_workflow(engine, clock):
    start_workflows(engine, "a", "b")
    begin(engine, reset_operation={"options": {"last_workflow_task": {}}})
    clock.advance(2)
    assert statuses(engine) == [(id, s) for id in "ab" for s in ("RUNNING", "TERMINATED")]
    assert progress(engine) == ("COMPLETED", 2, 0, 4)  # it passed over the ids' other runs
    begin(engine, job_id="delete", deletion_operation={})
    assert statuses(engine) == []


def test_workflows_activities_are_steered(engine):
    start_workflows(engine, "a", "idle")
    where = {"namespace": NAMESPACE, "task_queue": {"name": QUEUE}}
    task = engine.call(api.PollWorkflowTaskQueueRequest(**where))
    step = {"activity_id": "1", "activity_type": {"name": "pay"}, "task_queue": {"name": QUEUE}}
    step["start_to_close_timeout"] = {"seconds": 60}
    command = {"command_type": 1, "schedule_activity_task_command_attributes": step}
    engine.call(
        api.RespondWorkflowTaskCompletedRequest(
            namespace=NAMESPACE, task_token=task.task_token, commands=[command]
        )
    )
    execution = task.workflow_execution
    engine.call(api.PauseActivityRequest(namespace=NAMESPACE, execution=execution, id="1"))
    move = {"activity_options": {"task_queue": {"name": "new"}}, "type": "pay"}
    move["update_mask"] = {"paths": ["task_queue.name"]}
    begin(engine, job_id="move", update_activity_options_operation=move)
    begin(engine, job_id="reset", reset_activities_operation={"type": "pay", "keep_paused": True})
    assert engine.drain("new") == []
    begin(engine, unpause_activities_operation={"match_all": True})
    assert engine.drain("new") == ["1"]
    assert progress(engine) == ("COMPLETED", 1, 0, 2)  # one has no such activity


def test_stopping_listing_and_forgetting(engine, clock):
    start_workflows(engine, "a", "b", "c")
    for _ in range(2):  # the second is a retry
        begin(engine, max_operations_per_second=0.5, cancellation_operation={})
    engine.call(api.StopBatchOperationRequest(namespace=NAMESPACE, job_id="job", reason="oops"))
    clock.advance(10)
    assert progress(engine)[:2] == ("FAILED", 1)
    with pytest.raises(AlreadyExists):
        begin(engine, termination_operation={})
    begin(engine, job_id="later", termination_operation={})
    request = api.ListBatchOperationsRequest(namespace=NAMESPACE, page_size=1)
    first = engine.call(request)
    request.next_page_token = first.next_page_token
    second = engine.call(request)
    assert [page.operation_info[0].job_id for page in (first, second)] == ["later", "job"]
    assert not second.next_page_token
    clock.jump(31 * 86400)
    with pytest.raises(NotFound):
        progress(engine)


@pytest.mark.parametrize(
    ("fields", "error", "words"),
    [
        ({}, InvalidArgument, "needs an operation"),
        ({"query": " ", "deletion_operation": {}}, InvalidArgument, "either a query"),
        ({"query": "Nope = 1", "deletion_operation": {}}, InvalidArgument, "Nope"),
        ({"reason": "", "deletion_operation": {}}, InvalidArgument, "reason"),
        ({"signal_operation": {}}, InvalidArgument, "signal name"),
        ({"reset_operation": {}}, InvalidArgument, "go back to"),
        ({"max_operations_per_second": float("nan")}, InvalidArgument, "per second"),
    ],
)
def test_a_bad_order_is_refused_at_once(engine, fields, error, words):
    with pytest.raises(error, match=words):
        begin(engine, **fields)
