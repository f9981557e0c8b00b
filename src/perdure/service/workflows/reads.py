"""Describing a workflow, reading its history, and waiting for its end."""

from contextlib import suppress
from typing import Any, cast

from temporalio.api.enums.v1 import HistoryEventFilterType
from temporalio.api.workflowservice import v1 as api

from perdure.core import failures
from perdure.core.errors import InvalidArgument, NotFound
from perdure.core.time import SECOND
from perdure.core.workflow import chains, events, history
from perdure.core.workflow.slices import Sliced, Staging
from perdure.core.workflow.state import STATUS_NAMES, Status, Workflow
from perdure.engine import Batch, Operation, Step, Watch
from perdure.protocol import messages
from perdure.service import diagnosis, lookup
from perdure.service.callers import is_native
from perdure.service.lookup import RunAddress
from perdure.service.workflows import views
from perdure.service.workflows.history_pages import Cursor
from perdure.service.workflows.slicing import InSlices

_HISTORY_WAIT = 20 * SECOND
_MOST_EVENTS = 1000
_CLOSE_ONLY = HistoryEventFilterType.HISTORY_EVENT_FILTER_TYPE_CLOSE_EVENT


def describe_workflow(request: api.DescribeWorkflowExecutionRequest) -> Operation:
    address = RunAddress.of(request.namespace, request.execution)

    def work(staging: Staging) -> Sliced[Step]:
        batch = cast(Batch, staging)
        reply = yield from views.description(batch, address.find(batch))
        return lambda _: reply

    return Operation(InSlices(work), address.target)


def get_notes(request: messages.GetNotes) -> Operation:
    address = RunAddress(request.namespace, request.id, request.run_id)

    def step(batch: Batch) -> messages.Notes:
        workflow = address.find(batch)
        is_blocked = workflow.is_held or (workflow.task and workflow.task_attempt > 1)
        wait = diagnosis.in_batch(batch).of_workflow(workflow) if is_blocked else None
        return diagnosis.notes(workflow, wait)

    return Operation(step, address.target)


def _page_request(request: Any) -> tuple[RunAddress, Cursor | None, int]:
    cursor = Cursor.read(request.next_page_token) if request.next_page_token else None
    run_id = request.execution.run_id
    if cursor is not None and run_id.lower() not in ("", cursor.run_id):
        raise InvalidArgument("this page token is from another run")
    address = RunAddress(
        request.namespace, request.execution.workflow_id, cursor.run_id if cursor else run_id
    )
    size = request.maximum_page_size
    return address, cursor, min(size, _MOST_EVENTS) if size > 0 else history.PAGE_EVENTS


def get_history(request: api.GetWorkflowExecutionHistoryRequest) -> Operation:
    address, given, size = _page_request(request)
    whole = is_native.get()
    follow, close_only = request.wait_new_event, request.history_event_filter_type == _CLOSE_ONLY

    def step(batch: Batch) -> Any:
        workflow = address.find(batch)
        key, cursor = workflow.key, given or Cursor(workflow.run_id, 1)

        def page(batch: Batch) -> api.GetWorkflowExecutionHistoryResponse:
            workflow, reply = _still_there(batch, key), api.GetWorkflowExecutionHistoryResponse()
            if not close_only:
                reply.next_page_token = cursor.fill(
                    batch, workflow, reply.history, size, follow, whole
                )
            elif workflow.closed_at or (workflow.pause and not follow):  # Temporal's CLI needs one
                reply.history.events.append(history.last_event(batch, workflow))
            else:
                reply.history.SetInParent()
                reply.next_page_token = cursor.token() if follow else b""
            return reply

        def once_there_is_news(batch: Batch) -> api.GetWorkflowExecutionHistoryResponse | None:
            workflow = _still_there(batch, key)
            has_events = not close_only and cursor.next_id < workflow.next_event_id
            return page(batch) if workflow.closed_at or has_events or not follow else None

        return once_there_is_news(batch) or Watch(
            Workflow, key, once_there_is_news, page, _HISTORY_WAIT
        )

    return Operation(step, address.target)


def get_history_reversed(request: api.GetWorkflowExecutionHistoryReverseRequest) -> Operation:
    address, cursor, size = _page_request(request)

    def step(batch: Batch) -> api.GetWorkflowExecutionHistoryReverseResponse:
        workflow, reply = address.find(batch), api.GetWorkflowExecutionHistoryReverseResponse()
        until_id = min(cursor.next_id if cursor else workflow.next_event_id, workflow.next_event_id)
        from_id = max(1, until_id - size)
        # A page that is cut short by its size lacks the latest events, so begin later.
        while (
            end := history.read(
                batch, workflow, reply.history, from_id, until_id, size, whole=False
            )
        ) < until_id:
            reply.history.Clear()
            from_id = end
        reply.history.events.reverse()
        if from_id > 1:
            reply.next_page_token = Cursor(workflow.run_id, from_id).token()
        return reply

    return Operation(step, address.target)


def _still_there(batch: Batch, key: int) -> Workflow:
    workflow = batch.get(Workflow, key)
    if workflow is None:
        raise NotFound("workflow not found: it was deleted")
    return workflow


def await_workflow(request: messages.AwaitWorkflow) -> Operation:
    address = RunAddress(request.namespace, request.id, request.run_id)

    def step(batch: Batch) -> messages.Outcome | Watch:
        return outcome(batch, address.in_chain(batch))

    return Operation(
        lookup.once_started(step, lookup.not_yet_started(request.run_id)), address.target
    )


def outcome(batch: Batch, workflow: Workflow) -> messages.Outcome | Watch:
    if workflow.reset_run_id or workflow.next_run_id:
        last = chains.last(batch, workflow)
        workflow = _still_there(batch, last.key if last else 0)
    if workflow.closed_at:
        return _closed_outcome(batch, workflow)
    key = workflow.key

    def once_closed(batch: Batch) -> messages.Outcome | Watch | None:
        workflow = _still_there(batch, key)
        return outcome(batch, workflow) if workflow.closed_at else None

    def why_still_open(batch: Batch) -> messages.Outcome:
        workflow = _still_there(batch, key)
        wait = diagnosis.in_batch(batch).of_workflow(workflow)
        return messages.Outcome(workflow.run_id, workflow.type, 1, "Running", wait=wait)

    return Watch(Workflow, key, once_closed, why_still_open, is_for_close=True)


def _closed_outcome(batch: Batch, workflow: Workflow) -> messages.Outcome:
    about = events.attributes_of(history.last_event(batch, workflow))
    match workflow.status:
        case Status.COMPLETED:
            value = about.result
        case Status.FAILED:
            value = about.failure
        case Status.CANCELED:
            value = failures.canceled(about.details.SerializeToString(), "")
            value.message = "Workflow canceled"
        case Status.TERMINATED:
            value = failures.terminated(about.reason, about.identity)
        case _:
            is_overall = 0 < workflow.execution_deadline <= workflow.closed_at
            kind = failures.SCHEDULE_TO_CLOSE if is_overall else failures.START_TO_CLOSE
            value = failures.timeout(kind, "workflow timeout")
    return messages.Outcome(
        workflow.run_id,
        workflow.type,
        history.start_of(batch, workflow).attempt if workflow.may_repeat else 1,
        STATUS_NAMES[workflow.status],
        value.SerializeToString(),
        getattr(about, "retry_state", 0),
    )


def find_execution(request: messages.FindExecution) -> Operation:
    name = request.namespace, request.id, request.run_id
    addresses: dict[messages.Kind, Any] = {
        "activity": lookup.ById(*name),
        "workflow": RunAddress(*name),
    }

    def step(batch: Batch) -> messages.Found:
        lookup.namespace(batch, request.namespace)
        kinds = []
        for kind, address in addresses.items():
            with suppress(NotFound):
                address.find(batch)
                kinds.append(kind)
        if not kinds:
            raise NotFound(f"no activity or workflow has the id {request.id!r}")
        return messages.Found(kinds)

    return Operation(step)
