"""The requests that answer a query task, or tell why a task could not be served."""

from typing import Any

from temporalio.api.enums.v1 import WorkflowTaskFailedCause as Cause
from temporalio.api.query.v1 import WorkflowQueryResult
from temporalio.api.workflowservice import v1 as api

from perdure.protocol.workflows import WorkflowTask
from perdure.sdk.converter import failures
from perdure.sdk.errors import NonDeterministic
from perdure.sdk.workflow.inbox import failed_query


def answer(namespace: str, task: WorkflowTask, result: WorkflowQueryResult) -> Any:
    return api.RespondQueryTaskCompletedRequest(
        namespace=namespace,
        task_token=task.token,
        completed_type=result.result_type,
        query_result=result.answer,
        error_message=result.error_message,
        failure=result.failure if result.HasField("failure") else None,
    )


def failure(namespace: str, identity: str, task: WorkflowTask, error: Exception) -> Any:
    if task.query is not None:
        return answer(namespace, task, failed_query(error))
    cause = Cause.WORKFLOW_TASK_FAILED_CAUSE_WORKFLOW_WORKER_UNHANDLED_FAILURE
    if isinstance(error, NonDeterministic):
        cause = Cause.WORKFLOW_TASK_FAILED_CAUSE_NON_DETERMINISTIC_ERROR
    return api.RespondWorkflowTaskFailedRequest(
        namespace=namespace,
        identity=identity,
        task_token=task.token,
        cause=cause,
        failure=failures.to_failure(error),
    )
