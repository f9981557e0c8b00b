"""What this server is, and what it can do."""

from temporalio.api.namespace.v1 import NamespaceInfo
from temporalio.api.workflowservice import v1 as api

from perdure.core.namespace import DEFAULT_NAMESPACE
from perdure.engine import Batch, Operation
from perdure.service import lookup

# The release of Temporal's server whose behaviour Perdure follows.
PROTOCOL_VERSION = "1.32.0"
CLUSTER_NAME = "active"
NAMESPACE_CAPABILITIES = NamespaceInfo.Capabilities(
    eager_workflow_start=True,
    sync_update=True,
    async_update=True,
    standalone_activities=True,
    standalone_activity_start_delay=True,
    standalone_activity_batch_operations=True,
    standalone_activity_operator_commands=True,
    worker_heartbeats=True,
    workflow_pause=True,
    poller_autoscaling=True,
    reported_problems_search_attribute=True,
    standalone_nexus_operation=True,
    standalone_nexus_operation_batch_operations=True,
    workflow_update_callbacks=True,
    worker_poll_complete_on_shutdown=True,
)
_CAPABILITIES = api.GetSystemInfoResponse.Capabilities(
    sdk_metadata=True,
    nexus=True,
    supports_schedules=True,
    signal_and_query_header=True,
    upsert_memo=True,
    eager_workflow_start=True,
    internal_error_differentiation=True,
    activity_failure_include_heartbeat=True,
    encoded_failure_attributes=True,
    count_group_by_execution_status=True,
)


def get_system_info(_: api.GetSystemInfoRequest) -> Operation:
    reply = api.GetSystemInfoResponse(server_version=PROTOCOL_VERSION, capabilities=_CAPABILITIES)
    return Operation(lambda _: reply)


def get_cluster_info(_: api.GetClusterInfoRequest) -> Operation:
    def step(batch: Batch) -> api.GetClusterInfoResponse:
        return api.GetClusterInfoResponse(
            server_version=PROTOCOL_VERSION,
            cluster_id=lookup.namespace(batch, DEFAULT_NAMESPACE).id,
            cluster_name=CLUSTER_NAME,
            persistence_store=batch.store.database.name,
            visibility_store=batch.store.database.name,
        )

    return Operation(step)
