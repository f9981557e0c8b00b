"""The table's methods for activities and workflows. Schedules and batches call them too."""

from collections.abc import Callable
from typing import Any, TypeAlias

from temporalio.api.workflowservice import v1 as api

from perdure.engine import Operation, Read
from perdure.protocol import insight, messages, resuming, workflows
from perdure.protocol.streams import ReadStreams, ReportAttempt
from perdure.service import debouncing, streams
from perdure.service.activities import controls as activity_controls
from perdure.service.activities import reads as activity_reads
from perdure.service.activities import reports
from perdure.service.activities import start as activity_start
from perdure.service.activities import tasks as activity_tasks
from perdure.service.nexus import standalone
from perdure.service.workflows import advance as workflow_advance
from perdure.service.workflows import controls as workflow_controls
from perdure.service.workflows import outline
from perdure.service.workflows import queries as workflow_queries
from perdure.service.workflows import reads as workflow_reads
from perdure.service.workflows import resume as workflow_resume
from perdure.service.workflows import start as workflow_start
from perdure.service.workflows import steps as workflow_steps
from perdure.service.workflows import tasks as workflow_tasks
from perdure.service.workflows import updates as workflow_updates

Method: TypeAlias = Callable[[Any], Operation | Read]

METHODS: dict[type, Method] = {
    # Activities
    api.RequestCancelActivityExecutionRequest: activity_controls.cancel_activity,
    api.TerminateActivityExecutionRequest: activity_controls.terminate_activity,
    api.PauseActivityExecutionRequest: activity_controls.pause_activity,
    api.UnpauseActivityExecutionRequest: activity_controls.unpause_activity,
    api.ResetActivityExecutionRequest: activity_controls.reset_activity,
    api.UpdateActivityExecutionOptionsRequest: activity_controls.update_activity_options,
    api.DeleteActivityExecutionRequest: activity_controls.delete_activity,
    api.DescribeActivityExecutionRequest: activity_reads.describe_activity,
    api.PollActivityExecutionRequest: activity_reads.poll_activity,
    messages.AwaitActivity: activity_reads.await_activity,
    messages.GetAttempts: activity_reads.get_attempts,
    api.StartActivityExecutionRequest: debouncing.or_else(activity_start.start_activity),
    messages.StartActivities: activity_start.start_activities,
    resuming.ResumeActivity: activity_controls.resume_activity,
    ReportAttempt: reports.report_attempt,
    messages.RunActivity: activity_start.run_activity,
    api.PollActivityTaskQueueRequest: activity_tasks.poll_activity_task,
    messages.HandBack: activity_tasks.hand_back,
    messages.LeaveLease: activity_tasks.leave_lease,
    api.RecordActivityTaskHeartbeatRequest: activity_tasks.record_heartbeat,
    api.RecordActivityTaskHeartbeatByIdRequest: activity_tasks.record_heartbeat,
    api.RespondActivityTaskCompletedRequest: activity_tasks.respond_completed,
    api.RespondActivityTaskCompletedByIdRequest: activity_tasks.respond_completed,
    api.RespondActivityTaskFailedRequest: activity_tasks.respond_failed,
    api.RespondActivityTaskFailedByIdRequest: activity_tasks.respond_failed,
    api.RespondActivityTaskCanceledRequest: activity_tasks.respond_canceled,
    api.RespondActivityTaskCanceledByIdRequest: activity_tasks.respond_canceled,
    # Nexus operations
    api.StartNexusOperationExecutionRequest: standalone.start_operation,
    api.DescribeNexusOperationExecutionRequest: standalone.describe_operation,
    api.PollNexusOperationExecutionRequest: standalone.poll_operation,
    api.RequestCancelNexusOperationExecutionRequest: standalone.cancel_operation,
    api.TerminateNexusOperationExecutionRequest: standalone.terminate_operation,
    api.DeleteNexusOperationExecutionRequest: standalone.delete_operation,
    # Workflows
    workflows.PollWorkflows: workflow_advance.poll_workflows,
    workflows.GetEvents: workflow_advance.get_events,
    workflows.Advance: workflow_advance.advance_workflow,
    api.SignalWorkflowExecutionRequest: workflow_controls.signal_workflow,
    api.RequestCancelWorkflowExecutionRequest: workflow_controls.cancel_workflow,
    api.TerminateWorkflowExecutionRequest: workflow_controls.terminate_workflow,
    api.PauseWorkflowExecutionRequest: workflow_controls.pause_workflow,
    api.UnpauseWorkflowExecutionRequest: workflow_controls.unpause_workflow,
    api.UpdateWorkflowExecutionOptionsRequest: workflow_controls.update_options,
    api.ResetStickyTaskQueueRequest: workflow_controls.reset_sticky_queue,
    api.ResetWorkflowExecutionRequest: workflow_controls.reset_workflow,
    api.DeleteWorkflowExecutionRequest: workflow_controls.delete_workflow,
    api.QueryWorkflowRequest: workflow_queries.query_workflow,
    api.RespondQueryTaskCompletedRequest: workflow_queries.respond_query,
    api.DescribeWorkflowExecutionRequest: workflow_reads.describe_workflow,
    messages.GetNotes: workflow_reads.get_notes,
    api.GetWorkflowExecutionHistoryRequest: workflow_reads.get_history,
    api.GetWorkflowExecutionHistoryReverseRequest: workflow_reads.get_history_reversed,
    messages.AwaitWorkflow: workflow_reads.await_workflow,
    messages.FindExecution: workflow_reads.find_execution,
    resuming.ResumeWorkflow: workflow_resume.resume_workflow,
    api.StartWorkflowExecutionRequest: debouncing.or_else(workflow_start.start_workflow),
    insight.GetOutline: outline.get_outline,
    ReadStreams: streams.read_streams,
    messages.RunWorkflow: workflow_start.run_workflow,
    api.SignalWithStartWorkflowExecutionRequest: workflow_start.signal_with_start,
    api.PauseActivityRequest: workflow_steps.pause_activities,
    api.UnpauseActivityRequest: workflow_steps.unpause_activities,
    api.ResetActivityRequest: workflow_steps.reset_activities,
    api.UpdateActivityOptionsRequest: workflow_steps.update_activities,
    api.PollWorkflowTaskQueueRequest: workflow_tasks.poll_workflow_task,
    api.RespondWorkflowTaskCompletedRequest: workflow_tasks.respond_completed,
    api.RespondWorkflowTaskFailedRequest: workflow_tasks.respond_failed,
    api.UpdateWorkflowExecutionRequest: workflow_updates.update_workflow,
    api.PollWorkflowExecutionUpdateRequest: workflow_updates.poll_update,
    api.ExecuteMultiOperationRequest: workflow_updates.update_with_start,
}


def plan(request: Any) -> Operation | Read:
    return METHODS[type(request)](request)
