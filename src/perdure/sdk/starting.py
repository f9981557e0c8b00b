"""The request that starts an activity."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from temporalio.api.enums.v1 import ActivityIdConflictPolicy as Conflict
from temporalio.api.enums.v1 import ActivityIdReusePolicy as Reuse
from temporalio.api.workflowservice.v1 import StartActivityExecutionRequest

from perdure.core.options import Options
from perdure.sdk.connection import unique_id
from perdure.sdk.functions import Function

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


def activity_start(
    namespace: str, function: Function[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> StartActivityExecutionRequest:
    given = function.given
    shared = _shared(namespace, function.name, function.scheduling, given.get("if_exists", "fail"))
    request = StartActivityExecutionRequest.FromString(shared)
    request.request_id = unique = unique_id()
    request.activity_id = given.get("id") or unique
    function.signature.encode(request.input, args, kwargs)
    return request


@functools.lru_cache(maxsize=2048)
def _shared(namespace: str, name: str, options: Options, if_exists: str) -> bytes:
    conflict, reuse = _POLICIES[if_exists]
    request = StartActivityExecutionRequest(
        namespace=namespace,
        id_conflict_policy=conflict,
        id_reuse_policy=reuse,
        **{field.name: value for field, value in options.to_proto().ListFields()},
    )
    request.activity_type.name = name
    return request.SerializeToString()
