"""Asking a workflow a question, and a worker's answer."""

from typing import Any

from temporalio.api.enums.v1 import QueryRejectCondition, QueryResultType
from temporalio.api.errordetails.v1 import QueryFailedFailure
from temporalio.api.query.v1 import WorkflowQueryResult
from temporalio.api.workflowservice import v1 as api

from perdure.core import ids, limits
from perdure.core.errors import InvalidArgument, NotFound, Refusal, Unanswered, WrongState
from perdure.core.queue import Queue
from perdure.core.record import WORKFLOW_QUEUE
from perdure.core.time import SECOND
from perdure.core.workflow import events, queries
from perdure.core.workflow.run import Run
from perdure.core.workflow.state import Query, Status, Workflow
from perdure.engine import Batch, Operation, Watch
from perdure.service import diagnosis
from perdure.service.callers import is_native
from perdure.service.lookup import RunAddress

_LONGEST_WAIT = 30 * SECOND


def query_workflow(request: api.QueryWorkflowRequest) -> Operation:
    address = RunAddress.of(request.namespace, request.execution)
    limits.check_name("query type", request.query.query_type)
    query = request.query.SerializeToString()
    limits.check_size("the query", len(query))

    is_foreign = not is_native.get()

    def step(batch: Batch) -> Any:
        workflow = address.find(batch)
        if _is_rejected(workflow, request.query_reject_condition) or (
            workflow.pause and is_foreign
        ):
            reply = api.QueryWorkflowResponse()
            reply.query_rejected.status = workflow.status.proto
            return reply
        run = Run(batch, workflow)
        key = queries.ask(run, query, run.now + _LONGEST_WAIT)
        if run.state.queries != workflow.queries:
            batch.put(run.state)
        return _watch(key, workflow.key)

    return Operation(step, address.target, len(query))


def _is_rejected(workflow: Workflow, condition: int) -> bool:
    if condition == QueryRejectCondition.QUERY_REJECT_CONDITION_NOT_OPEN:
        return bool(workflow.closed_at)
    is_clean = workflow.status in (Status.RUNNING, Status.COMPLETED)
    return condition == QueryRejectCondition.QUERY_REJECT_CONDITION_NOT_COMPLETED_CLEANLY and (
        not is_clean
    )


def _watch(key: int, workflow_key: int) -> Watch:
    def once_answered(batch: Batch) -> Any:
        query = batch.get(Query, key)
        if query is None:
            workflow = batch.get(Workflow, workflow_key)
            return (
                queries.closed_unstarted()
                if workflow and queries.has_no_state(workflow)
                else unanswered(batch)
            )
        if query.answer is None:
            return None
        batch.remove(query)
        result = WorkflowQueryResult.FromString(query.answer)
        if result.result_type == QueryResultType.QUERY_RESULT_TYPE_ANSWERED:
            return api.QueryWorkflowResponse(query_result=result.answer)
        return InvalidArgument(
            result.error_message, QueryFailedFailure(**events.pick(result, "failure"))
        )

    def unanswered(batch: Batch) -> Refusal:
        if query := batch.get(Query, key):
            batch.remove(query)
        workflow = batch.get(Workflow, workflow_key)
        wait = workflow and diagnosis.in_batch(batch).of_workflow(workflow)
        why = wait.text if wait else "no poller seen for task queue recently, worker may be down"
        queue = workflow and batch.get(Queue, (workflow.namespace, workflow.queue, WORKFLOW_QUEUE))
        refusal = Unanswered if queue else WrongState
        return refusal(f"no worker answered the query in time: {why}")

    return Watch(Query, key, once_answered, unanswered, _LONGEST_WAIT)


def respond_query(request: api.RespondQueryTaskCompletedRequest) -> Operation:
    key = ids.key_of(ids.read_task_token(request.task_token, b"q")[0])
    result = WorkflowQueryResult(
        result_type=request.completed_type,
        answer=request.query_result,
        **events.pick(request, "error_message", "failure"),
    )

    def step(batch: Batch) -> api.RespondQueryTaskCompletedResponse:
        query = batch.get(Query, key)
        workflow = query and batch.get(Workflow, query.workflow)
        if not query or not workflow or query.token != request.task_token:
            raise NotFound("query task not found, or already expired")
        if request.namespace not in ("", workflow.namespace):
            raise InvalidArgument("this task token is from another namespace")
        queries.answer(batch, query, result)
        return api.RespondQueryTaskCompletedResponse()

    return Operation(step, (Query, key), request.ByteSize(), ends_work=True)
