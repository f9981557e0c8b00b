"""What a key may do. A method that no list here names is a write, and stays in its namespace."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from google.protobuf.message import Message as Proto
from msgspec import Struct
from temporalio.api.common.v1 import Link
from temporalio.api.failure.v1 import Failure
from temporalio.api.workflowservice import v1 as api

from perdure.core.errors import PermissionDenied
from perdure.protocol import shapes

# By the name of the request's type. These say nothing of any namespace.
_FOR_ANY_KEY = {"GetClusterInfoRequest", "GetSearchAttributesRequest", "GetSystemInfoRequest"}
READS = {
    *_FOR_ANY_KEY,
    "AwaitActivity",
    "AwaitBatch",
    "AwaitWorkflow",
    "CheckFlow",
    "CheckResult",
    "CountActivityExecutionsRequest",
    "CountExecutions",
    "CountNexusOperationExecutionsRequest",
    "CountSchedulesRequest",
    "CountWorkersRequest",
    "CountWorkflowExecutionsRequest",
    "DescribeActivityExecutionRequest",
    "DescribeBatchOperationRequest",
    "DescribeNamespaceRequest",
    "DescribeNexusOperationExecutionRequest",
    "DescribeScheduleRequest",
    "DescribeTaskQueueRequest",
    "DescribeWorkerDeploymentRequest",
    "DescribeWorkerDeploymentVersionRequest",
    "DescribeWorkerRequest",
    "DescribeWorkflowExecutionRequest",
    "FindExecution",
    "FindInbox",
    "GetAttempts",
    "GetHealth",
    "GetTrends",
    "GetCatalogue",
    "GetDeclaredOptions",
    "GetEvents",
    "GetFlow",
    "GetNexusEndpointRequest",
    "GetNotes",
    "GetOutline",
    "GetStorage",
    "GetWholeHistory",
    "GetWorkers",
    "GetWorkflowExecutionHistoryRequest",
    "GetWorkflowExecutionHistoryReverseRequest",
    "InspectActivity",
    "InspectWorkflow",
    "ListActivityExecutionsRequest",
    "ListBacklogs",
    "ListBatchOperationsRequest",
    "ListBuilds",
    "ListHeldRuns",
    "ListClosedWorkflowExecutionsRequest",
    "ListDamaged",
    "ListExecutions",
    "ListLimits",
    "ListInbox",
    "ListFlows",
    "ListNamespacesRequest",
    "ListNexusEndpointsRequest",
    "ListNexusOperationExecutionsRequest",
    "ListOpenWorkflowExecutionsRequest",
    "ListScheduleMatchingTimesRequest",
    "ListSchedulesRequest",
    "ListSearchAttributesRequest",
    "ListTaskQueuePartitionsRequest",
    "ListWorkerDeploymentsRequest",
    "ListWorkersRequest",
    "ListWorkflowExecutionsRequest",
    "PollActivityExecutionRequest",
    "PollNexusOperationExecutionRequest",
    "PollWorkflowExecutionUpdateRequest",
    "QueryWorkflowRequest",
    "ReadStreams",
    "ScanWorkflowExecutionsRequest",
}
# These name a namespace, but whether it exists, or who reaches it, is not for its keys to decide.
_FOR_ALL_NAMESPACES = {
    "CreateNexusEndpointRequest",
    "UpdateNexusEndpointRequest",
    "DeleteNamespaceRequest",
    "DeprecateNamespaceRequest",
    "RegisterNamespaceRequest",
    "RestoreNamespaceRequest",
    "SoftDeleteNamespaceRequest",
}
# These tell of something in a namespace, and do nothing to it.
_DESCRIPTIONS = {Failure.DESCRIPTOR, Link.DESCRIPTOR}
_CONTAINERS = (Proto, Struct, list, tuple, dict)


class Grant(NamedTuple):
    namespace: str = ""  # empty for all of them
    read_only: bool = False

    def permit(self, request: Any) -> Any:
        """The request to carry out. If that is another one, its reply goes through `listing`."""
        name = type(request).__name__
        if self.read_only and name not in READS:
            raise PermissionDenied(f"this key is read-only, so it cannot call {method_name(name)}")
        if not self.namespace or name in _FOR_ANY_KEY:
            return request
        if isinstance(request, api.ListNamespacesRequest):
            return api.DescribeNamespaceRequest(namespace=self.namespace)
        named = list(_namespaces(request, self.namespace, is_outermost=True))
        if not named or name in _FOR_ALL_NAMESPACES:
            raise PermissionDenied(f"{method_name(name)} needs a key for all namespaces")
        for other in named:
            if other != self.namespace:
                raise PermissionDenied(
                    f"this key is for the namespace {self.namespace!r}, "
                    f"and the call names {repr(other[:100]) if other else 'none'}"
                )
        return request


EVERYTHING = Grant()


def listing(reply: Any) -> Any:
    """To a key for one namespace, that is the only one there is."""
    if isinstance(reply, api.DescribeNamespaceResponse):
        return api.ListNamespacesResponse(namespaces=[reply])
    return reply


def method_name(type_name: str) -> str:
    return type_name.removesuffix("Request")


def _namespaces(value: Any, own: str, is_outermost: bool) -> Iterator[str]:
    """Each namespace that a call names, at any depth.

    The outermost counts even if it is empty, since a task token would then work anywhere.
    Further in, as in a command, empty means the caller's own.
    """
    if isinstance(value, Proto):
        has_namespace, inner = _proto_fields(value.DESCRIPTOR)
        parts = [part for field in inner for part in _held_in(value, field)]
    elif isinstance(value, Struct):
        has_namespace = "namespace" in value.__struct_fields__
        parts = [getattr(value, name) for name in value.__struct_fields__]
    else:
        has_namespace, parts = False, list(value.values() if isinstance(value, dict) else value)
    if has_namespace:
        holder: Any = value
        if holder.namespace or is_outermost:
            yield holder.namespace
        elif type(value).__name__.endswith("Request"):
            holder.namespace = own
        if getattr(value, "namespace_id", ""):
            yield holder.namespace_id
    for part in parts:
        if isinstance(part, _CONTAINERS):
            yield from _namespaces(part, own, is_outermost and not has_namespace)


def _held_in(message: Proto, field: Any) -> Any:
    held = getattr(message, field.name)
    if field.is_repeated:
        return held.values() if shapes.is_map(field) else held
    return [held] if message.HasField(field.name) else []


@functools.cache
def _proto_fields(kind: Any) -> tuple[bool, list[Any]]:
    """Whether it has a namespace, and the fields that can lead to one."""
    inner = [
        field
        for field in kind.fields
        if any(
            "namespace" in nested.fields_by_name
            for nested in shapes.reachable(field.message_type, _DESCRIPTIONS)
        )
    ]
    return "namespace" in kind.fields_by_name, inner
