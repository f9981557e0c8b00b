"""Nexus operations and callbacks, within one database."""

import pytest
from temporalio.api.operatorservice import v1 as operator
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import InvalidArgument, NotFound, WrongState
from perdure.protocol.insight import InspectWorkflow
from tests.engine.workflows import Flow, command, finish, give_up
from tests.harness import NAMESPACE, failure, payload, seconds

CALL = {"endpoint": "billing", "service": "cards", "operation": "charge"}


def call(**fields):
    return command("schedule_nexus_operation", input=payload(5), **CALL | fields)


class Handler:
    def __init__(self, engine, queue="handlers"):
        self.engine, self.queue = engine, queue

    def take(self):
        request = api.PollNexusTaskQueueRequest(
            namespace=NAMESPACE, task_queue={"name": self.queue}
        )
        pending = self.engine.send(request)
        return pending.reply if pending.done else pending.abandon()

    def answer(self, task, **started):
        response = {"start_operation": started} if started else {"cancel_operation": {}}
        self.engine.call(
            api.RespondNexusTaskCompletedRequest(
                namespace=NAMESPACE, task_token=task.task_token, response=response
            )
        )

    def refuse(self, task, type):
        cause = {"message": "no", "nexus_handler_failure_info": {"type": type}}
        self.engine.call(
            api.RespondNexusTaskFailedRequest(
                namespace=NAMESPACE, task_token=task.task_token, failure=cause
            )
        )

    def start_work(self, task, **fields):
        """As an SDK does for an operation that runs a workflow."""
        asked = task.request.start_operation
        callback = {"nexus": {"url": asked.callback, "header": asked.callback_header}}
        Flow(self.engine, "work").start(
            completion_callbacks=[callback], request_id=asked.request_id, **fields
        )
        return Flow(self.engine, "work")


@pytest.fixture
def endpoint(engine):
    target = {"worker": {"namespace": NAMESPACE, "task_queue": "handlers"}}
    request = operator.CreateNexusEndpointRequest(spec={"name": "billing", "target": target})
    return engine.call(request).endpoint


@pytest.fixture
def handler(engine, endpoint):
    return Handler(engine)


@pytest.fixture
def caller(engine):
    Flow(engine).start()
    return Flow(engine)


def test_a_call_waits_for_a_handler_and_is_retried_until_it_is_answered(caller, handler, clock):
    caller.step(call())
    clock.jump(3600)
    [waiting] = caller.describe().pending_nexus_operations
    assert "no worker with Nexus services" in waiting.blocked_reason

    handler.refuse(first := handler.take(), "UNAVAILABLE")
    assert handler.take() is None
    clock.advance(1)
    lost = handler.take()
    clock.advance(12)
    last = handler.take()
    with pytest.raises(NotFound):
        handler.answer(lost, sync_success={"payload": payload("stale")})
    handler.answer(last, sync_success={"payload": payload("paid")})

    assert first.request.start_operation == last.request.start_operation
    assert caller.last("nexus_operation_completed").result == payload("paid")


def test_a_bad_request_is_not_retried(caller, handler):
    caller.step(call())
    handler.refuse(handler.take(), "BAD_REQUEST")

    failed = caller.last("nexus_operation_failed").failure
    assert failed.nexus_operation_execution_failure_info.endpoint == "billing"
    assert failed.cause.nexus_handler_failure_info.type == "BAD_REQUEST"


def test_only_an_operators_endpoint_can_be_called(caller):
    with pytest.raises(InvalidArgument, match="perdure endpoint create"):
        caller.step(call())


def test_work_that_ends_before_its_start_is_reported_is_recorded_once(caller, handler):
    caller.step(call())
    handler.start_work(task := handler.take()).step(finish("paid"))
    handler.answer(task, async_success={"operation_token": "work"})

    names = [name for name in caller.outline() if name.startswith("nexus")]
    assert names == [f"nexus_operation_{what}" for what in ("scheduled", "started", "completed")]


def test_a_callback_follows_its_workflow_through_a_retry_and_continue_as_new(
    caller, handler, clock
):
    caller.step(call())
    work = handler.start_work(task := handler.take(), retry_policy={"maximum_attempts": 2})
    handler.answer(task, async_success={"operation_token": "work"})
    work.step(command("continue_as_new_workflow_execution"))
    clock.advance(1)
    assert "nexus_operation_failed" not in caller.outline()

    work.step(give_up(failure("declined", non_retryable=True)))

    assert caller.last("nexus_operation_failed").failure.cause.message == "declined"


def test_callers_that_share_a_workflow_each_hear_of_its_end(engine, handler):
    callers = [Flow(engine, id).start() for id in "ab"]
    for caller in callers:
        caller.step(call())
        shared = {
            "workflow_id_conflict_policy": "WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING",
            "on_conflict_options": {"attach_request_id": True, "attach_completion_callbacks": True},
        }
        work = handler.start_work(task := handler.take(), **shared)
        handler.answer(task, async_success={"operation_token": "work"})
    work.step(finish("paid"))

    for caller in callers:
        assert caller.last("nexus_operation_completed").result == payload("paid")


def test_a_cancellation_waits_until_the_work_has_started(caller, handler):
    caller.step(call())
    task = handler.take()
    caller.signal()
    caller.step(command("request_cancel_nexus_operation", scheduled_event_id=5))
    assert handler.take() is None

    handler.answer(task, async_success={"operation_token": "work"})
    handler.answer(told := handler.take())

    assert told.request.cancel_operation.operation_token == "work"
    assert "nexus_operation_cancel_request_completed" in caller.outline()


@pytest.mark.parametrize("timeout", ["schedule_to_close", "schedule_to_start", "start_to_close"])
def test_timeouts(caller, handler, clock, timeout):
    caller.step(call(**{f"{timeout}_timeout": seconds(5)}))
    if timeout != "schedule_to_start":
        handler.answer(handler.take(), async_success={"operation_token": "work"})
    clock.advance(5)

    cause = caller.last("nexus_operation_timed_out").failure.cause
    assert timeout.upper() in str(cause.timeout_failure_info)


def test_waiting_calls_follow_a_changed_endpoint(engine, caller, endpoint, clock):
    caller.step(call())
    endpoint.spec.target.worker.task_queue = "others"
    change = {"id": endpoint.id, "version": endpoint.version, "spec": endpoint.spec}
    engine.call(operator.UpdateNexusEndpointRequest(**change))
    with pytest.raises(WrongState):
        engine.call(operator.UpdateNexusEndpointRequest(**change))
    clock.advance(3)

    assert Handler(engine, "others").take().request.start_operation.payload == payload(5)


def test_a_reset_run_takes_over_work_that_is_under_way(caller, handler):
    caller.step(call())
    work = handler.start_work(task := handler.take())
    handler.answer(task, async_success={"operation_token": "work"})
    caller.step()
    caller.do("Reset", workflow_task_finish_event_id=len(caller.history()), request_id="r")
    work.step(finish("paid"))

    assert handler.take() is None
    assert caller.last("nexus_operation_completed").result == payload("paid")


def test_a_forged_token_completes_nothing(engine, caller, handler):
    caller.step(call())
    task = handler.take()
    [name] = headers = task.request.start_operation.callback_header
    headers[name] = headers[name].partition(".")[0] + "." + "0" * 32
    handler.start_work(task).step(finish("forged"))

    assert "nexus_operation_completed" not in caller.outline()


def test_a_callback_to_a_host_that_nobody_allowed_is_refused(engine):
    with pytest.raises(InvalidArgument, match="--outbound-host"):
        Flow(engine).start(completion_callbacks=[{"nexus": {"url": "http://127.0.0.1:1/done"}}])


def test_a_standalone_operation_is_started_once_and_listed(engine, handler):
    names = {"namespace": NAMESPACE, "operation_id": "one"}
    start = api.StartNexusOperationExecutionRequest(request_id="r", **names, **CALL)
    assert engine.call(start).run_id == engine.call(start).run_id
    result = engine.send(api.PollNexusOperationExecutionRequest(**names))

    handler.answer(handler.take(), sync_success={"payload": payload("paid")})

    assert (handler.take(), result.reply.result) == (None, payload("paid"))
    query = "Endpoint = 'billing' AND ExecutionStatus = 'Completed'"
    listed = engine.call(api.ListNexusOperationExecutionsRequest(namespace=NAMESPACE, query=query))
    assert [one.operation_id for one in listed.operations] == ["one"]


def test_a_cancellation_that_was_refused_is_given_as_the_reason_for_waiting(
    engine, caller, handler
):
    caller.step(call())
    handler.answer(handler.take(), async_success={"operation_token": "work"})
    caller.step(command("request_cancel_nexus_operation", scheduled_event_id=5))
    handler.refuse(handler.take(), "NOT_FOUND")
    caller.step()

    run_id = caller.describe().workflow_execution_info.execution.run_id
    assert (
        "could not be told to cancel" in engine.call(InspectWorkflow(NAMESPACE, run_id)).wait.text
    )
