"""The requests that start an activity or a workflow."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from temporalio.api.enums.v1 import ActivityIdConflictPolicy as Conflict
from temporalio.api.enums.v1 import ActivityIdReusePolicy as Reuse
from temporalio.api.enums.v1 import WorkflowIdConflictPolicy, WorkflowIdReusePolicy
from temporalio.api.workflowservice.v1 import (
    SignalWithStartWorkflowExecutionRequest,
    StartActivityExecutionRequest,
    StartWorkflowExecutionRequest,
)

from perdure.core.errors import InvalidArgument
from perdure.core.options import Options
from perdure.core.time import duration
from perdure.sdk.client.connection import Connection, unique_id
from perdure.sdk.definitions import call_headers, labels
from perdure.sdk.definitions.functions import Function
from perdure.sdk.definitions.options import add_summary, check_debounce, workflow_fields

_ATTACH = Conflict.ACTIVITY_ID_CONFLICT_POLICY_USE_EXISTING
_POLICIES = {
    "fail": (
        Conflict.ACTIVITY_ID_CONFLICT_POLICY_FAIL,
        Reuse.ACTIVITY_ID_REUSE_POLICY_ALLOW_DUPLICATE,
    ),
    "attach": (_ATTACH, Reuse.ACTIVITY_ID_REUSE_POLICY_ALLOW_DUPLICATE),
    "reuse": (_ATTACH, Reuse.ACTIVITY_ID_REUSE_POLICY_REJECT_DUPLICATE),
    "reuse_unless_failed": (_ATTACH, Reuse.ACTIVITY_ID_REUSE_POLICY_ALLOW_DUPLICATE_FAILED_ONLY),
}
_WORKFLOW_POLICIES: dict[str, dict[str, Any]] = {
    name: {
        "workflow_id_conflict_policy": WorkflowIdConflictPolicy.Value(
            f"WORKFLOW_ID_CONFLICT_POLICY_{conflict}"
        ),
        "workflow_id_reuse_policy": WorkflowIdReusePolicy.Value(
            f"WORKFLOW_ID_REUSE_POLICY_{reuse}"
        ),
    }
    for name, (conflict, reuse) in {
        "fail": ("FAIL", "ALLOW_DUPLICATE"),
        "attach": ("USE_EXISTING", "ALLOW_DUPLICATE"),
        "reuse": ("USE_EXISTING", "REJECT_DUPLICATE"),
        "reuse_unless_failed": ("USE_EXISTING", "ALLOW_DUPLICATE_FAILED_ONLY"),
        "replace": ("TERMINATE_EXISTING", "ALLOW_DUPLICATE"),
    }.items()
}


def request_for(
    connection: Connection,
    function: Function[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> tuple[Any, str]:
    """With the id."""
    if function.given.get("debounce") is not None:
        check_debounce(function.given)
    if function.kind == "workflow":
        request = workflow_start(connection, function, args, kwargs)
        return request, request.workflow_id
    start = activity_start(connection.namespace, function, args, kwargs)
    return start, start.activity_id


def workflow_start(
    connection: Connection,
    function: Function[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> StartWorkflowExecutionRequest | SignalWithStartWorkflowExecutionRequest:
    given, unique = function.given, unique_id()
    fields: dict[str, Any] = (
        workflow_fields(given)
        | call_headers.field(function.shared_header())
        | {
            "namespace": connection.namespace,
            "identity": connection.identity,
            "request_id": unique,
            "workflow_id": given.get("id") or unique,
        }
    )
    if delay := function.scheduling.start_delay:
        fields["workflow_start_delay"] = duration(delay)
    request: StartWorkflowExecutionRequest | SignalWithStartWorkflowExecutionRequest
    if "signal" in given:
        if (if_exists := given.get("if_exists", "attach")) == "fail":
            raise InvalidArgument(
                'with_signal() signals an open run, so if_exists cannot be "fail"'
            )
        fields["signal_name"], fields["signal_input"] = given["signal"]
        request = SignalWithStartWorkflowExecutionRequest(**fields | _WORKFLOW_POLICIES[if_exists])
    else:
        policies = _WORKFLOW_POLICIES[given.get("if_exists", "fail")]
        request = StartWorkflowExecutionRequest(**fields | policies)
    add_summary(request, given)
    function.signature.encode(request.input, args, kwargs)
    return request


def activity_start(
    namespace: str, function: Function[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> StartActivityExecutionRequest:
    request = activity_shape(namespace, function)
    request.request_id = unique = unique_id()
    request.activity_id = function.given.get("id") or unique
    function.signature.encode(request.input, args, kwargs)
    function.add_limits(request, args, kwargs)
    return request


def activity_shape(namespace: str, function: Function[..., Any]) -> StartActivityExecutionRequest:
    """All but what differs from call to call."""
    given = function.given
    about = function.name, function.scheduling, given.get("if_exists", "fail")
    request = StartActivityExecutionRequest.FromString(
        shared(namespace, *about, function.shared_header())
    )
    if "search_attributes" in given:
        request.MergeFrom(StartActivityExecutionRequest(**labels.fields(given)))
    add_summary(request, given)
    return request


@functools.lru_cache(maxsize=2048)
def shared(
    namespace: str, name: str, options: Options, if_exists: str, header: bytes = b""
) -> bytes:
    """The part of an activity's start that all its calls have in common."""
    conflict, reuse = _POLICIES[if_exists]
    request = StartActivityExecutionRequest(
        namespace=namespace,
        id_conflict_policy=conflict,
        id_reuse_policy=reuse,
        **call_headers.field(header),
        **{field.name: value for field, value in options.to_proto().ListFields()},
    )
    request.activity_type.name = name
    return request.SerializeToString()
