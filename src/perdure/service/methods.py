"""The table of methods, by the type of their request."""

from typing import Any

from temporalio.api.operatorservice import v1 as operator
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import Unimplemented
from perdure.engine import Operation, Read
from perdure.protocol import backlogs as backlog_api
from perdure.protocol import builds, insight, messages, schedules
from perdure.protocol import by_hand as by_hand_api
from perdure.protocol import flows as flow_api
from perdure.protocol import inbox as inbox_api
from perdure.protocol import keys as key_api
from perdure.protocol import limits as limit_api
from perdure.protocol import nexus as nexus_api
from perdure.protocol.resuming import AwaitBatch, ResumeAll
from perdure.service import declarations, executions, flows, inbox, limits
from perdure.service.batches import jobs as batch_jobs
from perdure.service.builds import choices, deployment_views, deployments, trials
from perdure.service.insight import by_hand, health, inspection, storage, trends, visibility
from perdure.service.namespaces import deletion, keys, registry, system
from perdure.service.nexus import endpoints, relays
from perdure.service.nexus import tasks as nexus_tasks
from perdure.service.schedules import edits as schedule_edits
from perdure.service.schedules import reads as schedule_reads
from perdure.service.workers import (
    backlogs,
    catalogue,
    leases,
    presence,
    queue_config,
    queue_views,
    queues,
)

METHODS: dict[type, executions.Method] = {
    **executions.METHODS,
    # Schedules
    api.CreateScheduleRequest: schedule_edits.create_schedule,
    api.UpdateScheduleRequest: schedule_edits.update_schedule,
    schedules.DefineSchedule: schedule_edits.define_schedule,
    api.PatchScheduleRequest: schedule_edits.patch_schedule,
    schedules.TriggerSchedule: schedule_edits.trigger_schedule,
    api.DeleteScheduleRequest: schedule_edits.delete_schedule,
    api.DescribeScheduleRequest: schedule_reads.describe_schedule,
    api.ListScheduleMatchingTimesRequest: schedule_reads.list_matching_times,
    api.ListSchedulesRequest: schedule_reads.list_schedules,
    api.CountSchedulesRequest: schedule_reads.count_schedules,
    # Batches
    api.StartBatchOperationRequest: batch_jobs.start_batch,
    AwaitBatch: batch_jobs.await_batch,
    ResumeAll: batch_jobs.resume_all,
    api.StopBatchOperationRequest: batch_jobs.stop_batch,
    api.DescribeBatchOperationRequest: batch_jobs.describe_batch,
    api.ListBatchOperationsRequest: batch_jobs.list_batches,
    # Nexus
    operator.CreateNexusEndpointRequest: endpoints.create_endpoint,
    operator.UpdateNexusEndpointRequest: endpoints.update_endpoint,
    operator.DeleteNexusEndpointRequest: endpoints.delete_endpoint,
    operator.GetNexusEndpointRequest: endpoints.get_endpoint,
    operator.ListNexusEndpointsRequest: endpoints.list_endpoints,
    api.PollNexusTaskQueueRequest: nexus_tasks.poll_nexus_task,
    api.RespondNexusTaskCompletedRequest: nexus_tasks.respond_completed,
    api.RespondNexusTaskFailedRequest: nexus_tasks.respond_failed,
    nexus_api.PollOutbound: nexus_tasks.poll_outbound,
    nexus_api.CompleteOperation: relays.complete_operation,
    nexus_api.RelayRequest: relays.relay_request,
    # Limits
    limit_api.SetLimit: limits.set_limit,
    limit_api.ListLimits: limits.list_limits,
    # Workers
    backlog_api.ListBacklogs: backlogs.list_backlogs,
    flow_api.RegisterActivities: catalogue.register_activities,
    flow_api.GetCatalogue: catalogue.get_catalogue,
    messages.PollTasks: leases.poll_tasks,
    messages.RenewLease: declarations.renew_lease,
    messages.LetGo: leases.let_go,
    messages.EndLease: leases.end_lease,
    api.ShutdownWorkerRequest: queues.shut_down_worker,
    api.UpdateTaskQueueConfigRequest: queue_config.update_queue_config,
    api.DescribeTaskQueueRequest: queue_views.describe_queue,
    builds.GetWorkers: presence.get_workers,
    api.RecordWorkerHeartbeatRequest: presence.record_heartbeats,
    api.ListWorkersRequest: presence.list_workers,
    api.CountWorkersRequest: presence.count_workers,
    api.DescribeWorkerRequest: presence.describe_worker,
    # Builds
    builds.ListBuilds: choices.list_builds,
    builds.ListHeldRuns: choices.list_held_runs,
    builds.PromoteBuild: choices.promote_build,
    builds.RetireBuild: choices.retire_build,
    builds.MoveWorkflow: choices.move_workflow,
    builds.Decline: trials.decline,
    builds.FindUntried: trials.find_untried,
    builds.ReportTrial: trials.report_trial,
    api.DescribeWorkerDeploymentRequest: deployment_views.describe_deployment,
    api.ListWorkerDeploymentsRequest: deployment_views.list_deployments,
    api.DescribeWorkerDeploymentVersionRequest: deployment_views.describe_version,
    api.CreateWorkerDeploymentRequest: deployments.create_deployment,
    api.CreateWorkerDeploymentVersionRequest: deployments.create_version,
    api.SetWorkerDeploymentCurrentVersionRequest: deployments.set_current,
    api.SetWorkerDeploymentRampingVersionRequest: deployments.set_ramping,
    api.SetWorkerDeploymentManagerRequest: deployments.set_manager,
    api.UpdateWorkerDeploymentVersionMetadataRequest: deployments.update_metadata,
    api.DeleteWorkerDeploymentVersionRequest: deployments.delete_version,
    api.DeleteWorkerDeploymentRequest: deployments.delete_deployment,
    # Flows
    flow_api.ListFlows: flows.list_flows,
    flow_api.GetFlow: flows.get_flow,
    flow_api.CheckFlow: flows.check_flow,
    flow_api.SaveFlow: flows.save_flow,
    flow_api.PublishFlow: flows.publish_flow,
    flow_api.DeleteFlow: flows.delete_flow,
    flow_api.StartFlow: flows.start_flow,
    # Inbox
    inbox_api.FindInbox: inbox.find_inbox,
    inbox_api.ListInbox: inbox.list_inbox,
    inbox_api.ResolveInbox: inbox.resolve_inbox,
    # Insight
    by_hand_api.RunAgain: by_hand.run_again,
    by_hand_api.EditInput: by_hand.edit_input,
    by_hand_api.CheckResult: by_hand.check_result,
    by_hand_api.DeclareOptions: by_hand.declare_options,
    by_hand_api.GetDeclaredOptions: by_hand.get_declared_options,
    by_hand_api.GetWholeHistory: by_hand.get_whole_history,
    insight.GetHealth: health.get_health,
    insight.ListDamaged: health.list_damaged,
    insight.RetryActivity: inspection.retry_activity,
    insight.InspectActivity: inspection.inspect_activity,
    insight.InspectWorkflow: inspection.inspect_workflow,
    insight.GetStorage: storage.get_storage,
    insight.GetTrends: trends.get_trends,
    api.ListActivityExecutionsRequest: visibility.list_activities,
    api.ListWorkflowExecutionsRequest: visibility.list_workflows,
    api.ListNexusOperationExecutionsRequest: visibility.list_operations,
    api.CountNexusOperationExecutionsRequest: visibility.count_operations,
    api.ListOpenWorkflowExecutionsRequest: visibility.list_open_or_closed,
    api.ListClosedWorkflowExecutionsRequest: visibility.list_open_or_closed,
    messages.ListExecutions: visibility.list_executions,
    messages.CountExecutions: visibility.count_executions,
    api.CountActivityExecutionsRequest: visibility.count_activities,
    api.CountWorkflowExecutionsRequest: visibility.count_workflows,
    api.GetSearchAttributesRequest: visibility.get_search_attributes,
    # Namespaces
    key_api.CreateKey: keys.create_key,
    key_api.RevokeKey: keys.revoke_key,
    key_api.ListKeys: keys.list_keys,
    api.RegisterNamespaceRequest: registry.register_namespace,
    api.DescribeNamespaceRequest: registry.describe_namespace,
    api.ListNamespacesRequest: registry.list_namespaces,
    api.UpdateNamespaceRequest: registry.update_namespace,
    api.DeprecateNamespaceRequest: registry.deprecate_namespace,
    operator.DeleteNamespaceRequest: deletion.delete_namespace,
    operator.AddSearchAttributesRequest: registry.add_search_attributes,
    operator.RemoveSearchAttributesRequest: registry.remove_search_attributes,
    operator.ListSearchAttributesRequest: registry.list_search_attributes,
    api.GetSystemInfoRequest: system.get_system_info,
    api.GetClusterInfoRequest: system.get_cluster_info,
}


def plan(request: Any) -> Operation | Read:
    """Check the request. This runs on the caller's thread, outside any transaction."""
    method = METHODS.get(type(request))
    if method is None:
        name = type(request).__name__.removesuffix("Request")
        raise Unimplemented(f"Perdure does not implement {name}")
    return method(request)
