"""What each kind of history event does to a run, workflow tasks aside."""

from collections.abc import Callable
from typing import Any

from temporalio.api.common.v1 import Payloads
from temporalio.api.enums.v1 import EventType, WorkflowTaskFailedCause
from temporalio.api.failure.v1 import Failure

from perdure.core import failures as engine_failures
from perdure.core.workflow.compact import (
    ActivityCompleted,
    ActivityStarted,
    Event,
    attributes_of,
    to_proto,
)
from perdure.sdk.converter import failures
from perdure.sdk.errors import Fail
from perdure.sdk.workflow import markers
from perdure.sdk.workflow.run import Run

Handler = Callable[[Run, Any], None]
HANDLERS: dict[int, Handler] = {}
COMMAND_EVENTS = frozenset(
    EventType.Value(f"EVENT_TYPE_{name}")
    for name in (
        "ACTIVITY_TASK_SCHEDULED",
        "ACTIVITY_TASK_CANCEL_REQUESTED",
        "NEXUS_OPERATION_SCHEDULED",
        "NEXUS_OPERATION_CANCEL_REQUESTED",
        "TIMER_STARTED",
        "TIMER_CANCELED",
        "MARKER_RECORDED",
        "UPSERT_WORKFLOW_SEARCH_ATTRIBUTES",
        "WORKFLOW_PROPERTIES_MODIFIED",
        "START_CHILD_WORKFLOW_EXECUTION_INITIATED",
        "SIGNAL_EXTERNAL_WORKFLOW_EXECUTION_INITIATED",
        "REQUEST_CANCEL_EXTERNAL_WORKFLOW_EXECUTION_INITIATED",
        "WORKFLOW_EXECUTION_UPDATE_ACCEPTED",
        "WORKFLOW_EXECUTION_UPDATE_COMPLETED",
        "WORKFLOW_EXECUTION_COMPLETED",
        "WORKFLOW_EXECUTION_FAILED",
        "WORKFLOW_EXECUTION_CANCELED",
        "WORKFLOW_EXECUTION_CONTINUED_AS_NEW",
    )
)


def _on(name: str, action: Callable[[Run, Any], object]) -> None:
    def handler(run: Run, event: Event) -> None:
        action(run, attributes_of(event))

    HANDLERS[EventType.Value(f"EVENT_TYPE_{name.upper()}")] = handler


def _on_step(name: str, link: str, action: Callable[[Any, Any], object]) -> None:
    """For an event whose field `link` holds the id of the event that began a step."""

    def handler(run: Run, event: Event) -> None:
        attributes = attributes_of(event)
        action(run.outbox.open[getattr(attributes, link)], attributes)

    HANDLERS[EventType.Value(f"EVENT_TYPE_{name.upper()}")] = handler


def _match(run: Run, event: Event) -> None:
    run.outbox.match(event, not run.is_replaying)


def _match_marker(run: Run, event: Event) -> None:
    if attributes_of(event).marker_name != markers.PATCH:
        _match(run, event)


def _timer_canceled(run: Run, event: Event) -> None:
    _match(run, event)
    if timer := run.outbox.open.get(attributes_of(event).started_event_id):
        timer.end()


def _activity_started(run: Run, event: ActivityStarted) -> None:
    call: Any = run.outbox.open[event.scheduled_id]
    call.attempt = event.attempt


def _activity_completed(run: Run, event: ActivityCompleted) -> None:
    run.outbox.open[event.scheduled_id].end(Payloads.FromString(event.result))


def _task_failed(run: Run, failed: Any) -> None:
    if failed.cause == WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_RESET_WORKFLOW:
        run.reseed(failed.new_run_id)


def _admitted(run: Run, admitted: Any) -> None:
    run.inbox.admit(admitted.request)


def _notice_answered(name: str, *, failed: bool) -> None:
    def action(run: Run, attributes: Any) -> None:
        # A child's cancellation is answered too, but nothing waits for that.
        if step := run.outbox.open.get(attributes.initiated_event_id):
            id, error = attributes.workflow_execution.workflow_id, None
            if failed:
                error = failures.to_error(_refusal(f"{id} is not open", "NotFound"), id, id, 1, 0)
            step.end(error=error)

    _on(name, action)


def _refusal(message: str, type: str) -> Failure:
    return failures.to_failure(Fail(message, type=type))


def _canceled(step: Any, canceled: Any) -> None:
    failure = engine_failures.canceled(canceled.details.SerializeToString(), "")
    failure.message = f"the {step.lane} was cancelled"
    step.fail(failure)


def _failed(step: Any, failed: Any) -> None:
    step.fail(failed.failure, failed.retry_state)


def _operation_completed(step: Any, completed: Any) -> None:
    step.end(Payloads(payloads=[completed.result] * completed.HasField("result")))


def _child_not_started(step: Any, failed: Any) -> None:
    step.fail(_refusal(f"a workflow with the id {failed.workflow_id} is open", "AlreadyExists"))


def _child_timed_out(step: Any, timed_out: Any) -> None:
    is_overall = "start_to_close" not in step.function.given
    kind = engine_failures.SCHEDULE_TO_CLOSE if is_overall else engine_failures.START_TO_CLOSE
    step.fail(engine_failures.timeout(kind, "the workflow timed out"), timed_out.retry_state)


HANDLERS.update(dict.fromkeys(COMMAND_EVENTS, _match))
del HANDLERS[EventType.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED]
del HANDLERS[EventType.EVENT_TYPE_UPSERT_WORKFLOW_SEARCH_ATTRIBUTES]
del HANDLERS[EventType.EVENT_TYPE_WORKFLOW_PROPERTIES_MODIFIED]
HANDLERS[EventType.EVENT_TYPE_MARKER_RECORDED] = _match_marker
HANDLERS[EventType.EVENT_TYPE_TIMER_CANCELED] = _timer_canceled
HANDLERS[EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED] = lambda run, e: run.begin(to_proto(e))
HANDLERS[EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED] = lambda run, e: run.inbox.signal(
    to_proto(e)
)

_on("workflow_execution_cancel_requested", lambda run, e: run.request_cancel())
_on("workflow_execution_update_admitted", _admitted)
_on("workflow_task_failed", _task_failed)
_on_step("timer_fired", "started_event_id", lambda timer, e: timer.fire())

_ACTIVITY, _CHILD = "scheduled_event_id", "initiated_event_id"
HANDLERS[ActivityStarted.kind] = _activity_started
HANDLERS[ActivityCompleted.kind] = _activity_completed
_on_step("activity_task_failed", _ACTIVITY, _failed)
_on_step("activity_task_timed_out", _ACTIVITY, _failed)
_on_step("activity_task_canceled", _ACTIVITY, _canceled)

_on_step("nexus_operation_completed", _ACTIVITY, _operation_completed)
for _how in ("failed", "timed_out", "canceled"):
    _on_step(f"nexus_operation_{_how}", _ACTIVITY, lambda step, e: step.fail(e.failure))
_on_step("start_child_workflow_execution_failed", _CHILD, _child_not_started)
_on_step(
    "child_workflow_execution_started",
    _CHILD,
    lambda step, e: step.on_started(e.workflow_execution.run_id),
)
_on_step("child_workflow_execution_completed", _CHILD, lambda step, e: step.end(e.result))
_on_step("child_workflow_execution_failed", _CHILD, _failed)
_on_step("child_workflow_execution_canceled", _CHILD, _canceled)
_on_step("child_workflow_execution_timed_out", _CHILD, _child_timed_out)
_on_step(
    "child_workflow_execution_terminated",
    _CHILD,
    lambda step, e: step.fail(engine_failures.terminated("the workflow was terminated", "")),
)

_notice_answered("external_workflow_execution_signaled", failed=False)
_notice_answered("external_workflow_execution_cancel_requested", failed=False)
_notice_answered("signal_external_workflow_execution_failed", failed=True)
_notice_answered("request_cancel_external_workflow_execution_failed", failed=True)
